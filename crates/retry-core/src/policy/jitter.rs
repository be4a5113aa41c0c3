use core::fmt;
use core::str::FromStr;

use super::setting::UnknownName;
use crate::time::wide_mul;

/// How a wait is randomised, so that callers who failed together do not retry together.
///
/// The *ceiling* is the backoff's delay, cut to `max_delay` first. So jitter never breaks the cap,
/// and waits stay spread once they reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Jitter {
    /// Exactly the ceiling.
    None,
    /// Uniform over `[0, ceiling]`.
    Full,
    /// Uniform over `[ceiling / 2, ceiling)`.
    Equal,
    /// Uniform from the backoff's first delay up to three times the previous wait, or `max_delay`
    /// if that is less. This rule is its own growth curve and takes the place of the backoff's.
    Decorrelated,
    /// Uniform over the top third of the ceiling. That is gRPC's ±20% around five sixths of it.
    Narrow,
}

impl Jitter {
    const ALL: [Self; 5] = [Self::None, Self::Full, Self::Equal, Self::Decorrelated, Self::Narrow];
    const NAMES: [&str; 5] = ["none", "full", "equal", "decorrelated", "narrow"];
}

/// Reads `none`, `full`, `equal`, `decorrelated` or `narrow`, in any letter case.
impl FromStr for Jitter {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        Ok(Self::ALL[UnknownName::find("jitter", &Self::NAMES, text)?])
    }
}

impl fmt::Display for Jitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

/// The SplitMix64 generator of Steele, Lea and Flood. It is not for secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SplitMix64(u64);

impl SplitMix64 {
    /// Any seed is as good as any other, zero included.
    #[inline]
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// The next number of the sequence.
    #[inline]
    pub const fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        mix(self.0)
    }

    /// Uniform over `[0, max]`.
    #[inline]
    pub(crate) const fn up_to(&mut self, max: u64) -> u64 {
        let random = self.next_u64();
        match max.checked_add(1) {
            Some(values) => wide_mul(random, values).0,
            None => random,
        }
    }
}

/// SplitMix64's output function: a bijection that maps 0 to 0.
#[inline]
pub(crate) const fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}
