use core::time::Duration;

use super::setting::{InvalidSetting, invalid, valid};
use super::time::{nanos, wide_mul};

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
