use core::str::FromStr;
use core::time::Duration;

use super::setting::{InvalidSetting, UnknownName, invalid, valid};
use crate::time::{max, nanos, secs, wide_mul};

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
    List(&'static [Duration]),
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

    /// These delays in turn, and then the last one again. Unless `max_attempts` is set, there is one
    /// retry for each. Unless `jitter` is set, there is none.
    ///
    /// ```
    /// # use retry_core::{Backoff, Policy, millis, secs};
    /// const POLICY: Policy = Policy::new().backoff(Backoff::list(&[millis(50), secs(1), secs(9)]));
    /// assert_eq!(POLICY.get_max_attempts(), Some(4));
    /// ```
    ///
    /// # Panics
    /// Unless there are from 1 to 100.
    #[track_caller]
    pub const fn list(delays: &'static [Duration]) -> Self {
        valid!(Self::checked_list(delays))
    }

    /// [`list`](Self::list) for delays known only at run time. A backoff is `Copy`, so one copy of
    /// each distinct list stays in memory for good.
    #[cfg(feature = "std")]
    pub fn try_list(delays: &[Duration]) -> Result<Self, InvalidSetting> {
        use std::collections::BTreeSet;
        use std::sync::{Mutex, PoisonError};
        static LISTS: Mutex<BTreeSet<&[Duration]>> = Mutex::new(BTreeSet::new());
        check_length(delays)?;
        let mut lists = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = lists.get(delays).copied().unwrap_or_else(|| delays.to_vec().leak());
        lists.insert(kept);
        Self::checked_list(kept)
    }

    const fn checked_list(delays: &'static [Duration]) -> Result<Self, InvalidSetting> {
        match check_length(delays) {
            Ok(()) => Ok(Self { first: nanos(delays[0]), growth: Growth::List(delays) }),
            Err(error) => Err(error),
        }
    }

    /// `exponential`, `constant`, `linear`, `fibonacci` or `list`.
    pub const fn name(&self) -> &'static str {
        match self.growth {
            Growth::Factor(_) => "exponential",
            Growth::Step(0) => "constant",
            Growth::Step(_) => "linear",
            Growth::Fibonacci => "fibonacci",
            Growth::List(_) => "list",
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

    /// The delays of a list. Any other backoff has none.
    pub const fn get_delays(&self) -> &'static [Duration] {
        if let Growth::List(delays) = self.growth { delays } else { &[] }
    }

    /// The longest delay that the user has named.
    pub(crate) const fn longest_named(&self) -> u64 {
        let (mut longest, mut rest) = (self.first, self.get_delays());
        while let [delay, later @ ..] = rest {
            (longest, rest) = (max(longest, nanos(*delay)), later);
        }
        longest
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
            Growth::List(delays) => match delays.split_at_checked(retry as usize) {
                Some(([.., delay], _)) => nanos(*delay),
                _ => previous,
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

const fn check_length(delays: &[Duration]) -> Result<(), InvalidSetting> {
    match delays.len() {
        1..=100 => Ok(()),
        length => Err(invalid!("the number of delays", length, "from 1 to 100")),
    }
}

/// Reads a [`name`](Backoff::name) other than `list`, in any letter case. The backoff starts at 1 s, and grows by a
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
