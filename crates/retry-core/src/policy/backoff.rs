use core::str::FromStr;
use core::time::Duration;

use super::setting::{InvalidSetting, UnknownName, invalid, valid};
use crate::time::{nanos, secs, wide_mul};

/// How the delay grows from one retry to the next, before jitter and `max_delay`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Backoff {
    pub(crate) first: u64,
    pub(crate) growth: Growth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Growth {
    /// In units of 2⁻³².
    Factor(u64),
    Step(u64),
    Fibonacci,
}

pub(crate) const FACTOR_ONE: u64 = 1 << 32;

impl Backoff {
    /// `first`, `first × factor`, `first × factor²` and so on.
    ///
    /// The factor becomes an integer ratio here, so a `const` backoff links no float code.
    ///
    /// # Panics
    /// Unless `factor` is from 1 to 10⁹.
    #[inline]
    #[track_caller]
    pub const fn exponential(first: Duration, factor: f64) -> Self {
        valid!(Self::try_exponential(first, factor))
    }

    /// [`exponential`](Self::exponential) for a factor known only at run time.
    #[inline]
    pub const fn try_exponential(first: Duration, factor: f64) -> Result<Self, InvalidSetting> {
        if !(factor >= 1.0 && factor <= 1e9) {
            return Err(invalid!("factor", factor, "from 1 to 1000000000"));
        }
        let growth = Growth::Factor((factor * FACTOR_ONE as f64) as u64);
        Ok(Self { first: nanos(first), growth })
    }

    /// The same delay every time.
    #[inline]
    pub const fn constant(delay: Duration) -> Self {
        Self::linear(delay, Duration::ZERO)
    }

    /// `first`, `first + step`, `first + 2 × step` and so on.
    #[inline]
    pub const fn linear(first: Duration, step: Duration) -> Self {
        Self { first: nanos(first), growth: Growth::Step(nanos(step)) }
    }

    /// `first` times 1, 1, 2, 3, 5, 8 and so on.
    #[inline]
    pub const fn fibonacci(first: Duration) -> Self {
        Self { first: nanos(first), growth: Growth::Fibonacci }
    }

    /// `exponential`, `constant`, `linear` or `fibonacci`.
    pub const fn name(&self) -> &'static str {
        match self.growth {
            Growth::Factor(_) => "exponential",
            Growth::Step(0) => "constant",
            Growth::Step(_) => "linear",
            Growth::Fibonacci => "fibonacci",
        }
    }

    /// The delay before the first retry.
    pub const fn get_first_delay(&self) -> Duration {
        Duration::from_nanos(self.first)
    }

    /// The factor, if the backoff is exponential.
    pub fn get_factor(&self) -> Option<f64> {
        let Growth::Factor(fixed) = self.growth else { return None };
        // The shortest decimal that is stored as `fixed`, so that 1.1 comes back as 1.1.
        let exact = fixed as f64 / FACTOR_ONE as f64;
        let scales = (0..10).map(|digits| 10u64.pow(digits) as f64);
        let mut rounded = scales.map(|scale| (exact * scale + 0.5) as u64 as f64 / scale);
        Some(rounded.find(|factor| (factor * FACTOR_ONE as f64) as u64 == fixed).unwrap_or(exact))
    }

    /// The step, if the backoff is linear.
    pub const fn get_step(&self) -> Option<Duration> {
        match self.growth {
            Growth::Step(step @ 1..) => Some(Duration::from_nanos(step)),
            _ => None,
        }
    }

    /// The delay before retry number `retry` (2 or more), given the one before it.
    #[inline]
    pub(crate) const fn after(&self, previous: u64, retry: u32) -> u64 {
        match self.growth {
            // The factor was rounded down and the product is rounded up, so 1.1 × 1 s is 1.1 s
            // and even a nanosecond grows.
            Growth::Factor(factor) => match wide_mul(previous, factor) {
                (high @ ..FACTOR_ONE, low) => {
                    (high << 32 | low >> 32).saturating_add((low as u32 != 0) as u64)
                }
                _ => u64::MAX,
            },
            Growth::Step(step) => previous.saturating_add(step),
            Growth::Fibonacci => {
                let (mut before, mut delay) = (0, self.first);
                // The 94th term overflows for any first delay but zero.
                let mut terms = if retry < 94 { retry } else { 94 };
                while terms > 1 {
                    (before, delay) = (delay, delay.saturating_add(before));
                    terms -= 1;
                }
                delay
            }
        }
    }
}

/// Reads a [`name`](Backoff::name), in any letter case. The backoff starts at 1 s, and grows by a
/// factor of 2 or a step of 1 s.
impl FromStr for Backoff {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        const NAMES: [&str; 4] = ["exponential", "constant", "linear", "fibonacci"];
        const ALL: [Backoff; 4] = [
            Backoff::exponential(secs(1), 2.0),
            Backoff::constant(secs(1)),
            Backoff::linear(secs(1), secs(1)),
            Backoff::fibonacci(secs(1)),
        ];
        Ok(ALL[UnknownName::find("backoff", &NAMES, text)?])
    }
}
