//! Time as 64-bit nanoseconds. `Duration` appears only at the public edge, because converting to
//! it needs a division that costs a microcontroller more flash than the whole state machine.

use core::ops::{Add, Sub};
use core::time::Duration;

/// Stands for "no limit". Every real span is shorter.
pub(crate) const NEVER: u64 = u64::MAX;

/// Shorthand for [`Duration::from_secs`].
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Shorthand for [`Duration::from_millis`].
pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Saturates at about 584 years.
#[inline]
pub(crate) const fn nanos(duration: Duration) -> u64 {
    let whole = duration.as_secs().saturating_mul(1_000_000_000);
    whole.saturating_add(duration.subsec_nanos() as u64)
}

#[inline]
pub(crate) const fn limit(nanos: u64) -> Option<Duration> {
    match nanos {
        NEVER => None,
        _ => Some(Duration::from_nanos(nanos)),
    }
}

#[inline]
pub(crate) const fn min(a: u64, b: u64) -> u64 {
    if a < b { a } else { b }
}

#[inline]
pub(crate) const fn max(a: u64, b: u64) -> u64 {
    if a > b { a } else { b }
}

/// Converts to units of 2²⁰ ns, about a millisecond, in which a time fits a 32-bit atomic.
#[inline]
pub(crate) const fn coarse(nanos: u64) -> u64 {
    nanos >> 20
}

/// The full product as (high, low). One function, so that firmware links one copy.
#[inline]
pub(crate) const fn wide_mul(a: u64, b: u64) -> (u64, u64) {
    let product = a as u128 * b as u128;
    ((product >> 64) as u64, product as u64)
}

/// A moment on a monotonic clock, in nanoseconds since an origin that the clock chooses.
///
/// Arithmetic saturates. In a test, start from [`Instant::ZERO`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// The last moment that can be represented, about 584 years after the origin.
    pub const MAX: Self = Self(u64::MAX);

    /// The moment `nanos` after the origin.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the origin.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The moment at which a counter running at `HZ` reaches `ticks`, rounded down.
    pub const fn from_ticks<const HZ: u64>(ticks: u64) -> Self {
        let whole = const { 1_000_000_000 / HZ };
        let fraction = const { fraction(1_000_000_000 % HZ, HZ) };
        match wide_mul(ticks, whole) {
            (0, nanos) if fraction == 0 => Self(nanos),
            (0, nanos) => Self(nanos.saturating_add(wide_mul(ticks, fraction).0)),
            _ => Self::MAX,
        }
    }

    /// The first tick of a counter running at `HZ` that is not before this moment.
    ///
    /// Neither conversion divides at run time. `HZ` is at most 10⁹.
    pub const fn to_ticks<const HZ: u64>(self) -> u64 {
        const { assert!(HZ <= 1_000_000_000, "the tick rate must be at most 1 GHz") };
        // The estimate is low by less than two ticks.
        let mut ticks = wide_mul(self.0, const { fraction(HZ, 1_000_000_000) }).0;
        while Self::from_ticks::<HZ>(ticks).0 < self.0 {
            ticks += 1;
        }
        ticks
    }

    #[inline]
    pub(crate) const fn plus(self, nanos: u64) -> Self {
        Self(self.0.saturating_add(nanos))
    }

    /// This moment in [`coarse`] units. It wraps after 52 days.
    #[inline]
    pub(crate) const fn stamp(self) -> u32 {
        coarse(self.0) as u32
    }

    #[inline]
    pub(crate) const fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// `numerator / denominator` in units of 2⁻⁶⁴, rounded down and kept under 1.
const fn fraction(numerator: u64, denominator: u64) -> u64 {
    match numerator < denominator {
        true => (((numerator as u128) << 64) / denominator as u128) as u64,
        false => u64::MAX,
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.plus(nanos(duration))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.since(earlier))
    }
}
