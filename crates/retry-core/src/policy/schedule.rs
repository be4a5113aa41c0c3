use super::backoff::{Backoff, FACTOR_ONE, Growth};
use super::jitter::Jitter;
use super::setting::{InvalidSetting, invalid, valid};
use crate::time::{max, min, nanos, wide_mul};
use core::time::Duration;

/// How many attempts to make and how long to wait between them.
///
/// A schedule never interrupts an attempt. A [`Policy`](crate::Policy) adds the time limits that do.
///
/// ```
/// use retry_core::{Backoff, Schedule, millis};
///
/// const QUICK: Schedule = Schedule::new().max_attempts(5).backoff(Backoff::constant(millis(20)));
/// ```
#[derive(Clone, Copy, Debug, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Schedule {
    /// Zero means unlimited.
    pub(crate) max_attempts: u32,
    /// Whether the user chose `max_attempts`. If not, it follows a list of delays.
    max_attempts_is_set: bool,
    pub(crate) backoff: Backoff,
    pub(crate) max_delay: u64,
    /// Whether the user chose `max_delay`. If not, it follows the backoff's first delay.
    pub(crate) max_delay_is_set: bool,
    pub(crate) jitter: Jitter,
    /// Whether the user chose `jitter`. If not, a list of delays has none.
    jitter_is_set: bool,
}

const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_MAX_DELAY: u64 = 60_000_000_000;

impl Schedule {
    /// Three attempts, with a wait in [0.5, 1) s and then one in [1, 2) s.
    ///
    /// Two retries cure most passing faults and at worst triple the load. Doubling from a second
    /// with equal jitter puts the last attempt at least 1.5 s after the first, past a short
    /// blip. A `max_delay` of 60 s admits the hints that rate limiters usually give.
    #[inline]
    pub const fn new() -> Self {
        Self {
            max_attempts: DEFAULT_ATTEMPTS,
            max_attempts_is_set: false,
            backoff: Backoff { first: 1_000_000_000, growth: Growth::Factor(2 * FACTOR_ONE) },
            max_delay: DEFAULT_MAX_DELAY,
            max_delay_is_set: false,
            jitter: Jitter::Equal,
            jitter_is_set: false,
        }
    }

    /// The most attempts that a call makes, the first included.
    ///
    /// # Panics
    /// If `attempts` is 0.
    #[inline]
    #[track_caller]
    pub const fn max_attempts(self, attempts: u32) -> Self {
        valid!(self.try_max_attempts(attempts))
    }

    /// [`max_attempts`](Self::max_attempts) for a value known only at run time.
    #[inline]
    pub const fn try_max_attempts(self, attempts: u32) -> Result<Self, InvalidSetting> {
        match attempts {
            0 => Err(invalid!("max_attempts", 0, "at least 1")),
            max_attempts => Ok(Self { max_attempts, max_attempts_is_set: true, ..self }),
        }
    }

    /// Never stops for the number of attempts.
    #[inline]
    pub const fn unlimited_attempts(self) -> Self {
        Self { max_attempts: 0, max_attempts_is_set: true, ..self }
    }

    /// How the delay grows.
    #[inline]
    pub const fn backoff(self, backoff: Backoff) -> Self {
        let default = max(backoff.longest_named(), DEFAULT_MAX_DELAY);
        let max_delay = if self.max_delay_is_set { self.max_delay } else { default };
        let (attempts, jitter) = match backoff.get_delays().len() {
            0 => (DEFAULT_ATTEMPTS, Jitter::Equal),
            delays => (delays as u32 + 1, Jitter::None),
        };
        let max_attempts = if self.max_attempts_is_set { self.max_attempts } else { attempts };
        let jitter = if self.jitter_is_set { self.jitter } else { jitter };
        Self { max_attempts, backoff, max_delay, jitter, ..self }
    }

    /// The longest single wait. A server's hint that is longer stops the call.
    ///
    /// The default is 60 s, or the backoff's first or longest listed delay if that is longer.
    #[inline]
    pub const fn max_delay(self, delay: Duration) -> Self {
        Self { max_delay: nanos(delay), max_delay_is_set: true, ..self }
    }

    /// How each wait is randomised.
    #[inline]
    pub const fn jitter(self, jitter: Jitter) -> Self {
        Self { jitter, jitter_is_set: true, ..self }
    }

    /// The most attempts, or `None` if they are unlimited.
    pub const fn get_max_attempts(&self) -> Option<u32> {
        if self.max_attempts == 0 { None } else { Some(self.max_attempts) }
    }

    /// The backoff.
    pub const fn get_backoff(&self) -> Backoff {
        self.backoff
    }

    /// The longest single wait.
    pub const fn get_max_delay(&self) -> Duration {
        Duration::from_nanos(self.max_delay)
    }

    /// The jitter.
    pub const fn get_jitter(&self) -> Jitter {
        self.jitter
    }

    /// Whether the schedule has a retry numbered `retry`, counting from 1.
    #[inline]
    pub(crate) const fn has_retry(&self, retry: u32) -> bool {
        retry < self.max_attempts || self.max_attempts == 0
    }

    /// The ceiling of the wait before `retry`. `previous` is the ceiling before it, or under
    /// decorrelated jitter the wait before it.
    #[inline]
    pub(crate) const fn ceiling(&self, previous: u64, retry: u32) -> u64 {
        let previous = if retry == 1 { self.backoff.first } else { previous };
        let ceiling = match self.jitter {
            Jitter::Decorrelated => previous.saturating_add(previous).saturating_add(previous),
            _ if retry == 1 => previous,
            _ => self.backoff.after(previous, retry),
        };
        min(ceiling, self.max_delay)
    }

    /// The shortest and longest wait under `ceiling`, both included.
    #[inline]
    pub(crate) const fn range(&self, ceiling: u64) -> (u64, u64) {
        match self.jitter {
            Jitter::None => (ceiling, ceiling),
            Jitter::Full => (0, ceiling),
            Jitter::Equal => (ceiling / 2, ceiling.saturating_sub(1)),
            Jitter::Narrow => (ceiling - wide_mul(ceiling, u64::MAX / 3).0, ceiling),
            Jitter::Decorrelated => (min(self.backoff.first, ceiling), ceiling),
        }
    }

    /// The sum of every wait's ceiling, for a limited number of attempts.
    pub(crate) const fn longest_waits(&self) -> u64 {
        /// Keeps `const` evaluation quick. Waits still growing after this count as `max_delay`.
        const EXACT: u32 = 10_000;
        let (mut total, mut ceiling, mut retry) = (0u64, 0, 1);
        while retry < self.max_attempts {
            let next = if retry > EXACT { self.max_delay } else { self.ceiling(ceiling, retry) };
            // Fibonacci repeats its first delay, so a plateau proves nothing before the third.
            let is_settled = next == self.max_delay || (next == ceiling && retry > 2);
            if is_settled && retry as usize >= self.backoff.get_delays().len() {
                let rest = (self.max_attempts - retry) as u64;
                return total.saturating_add(next.saturating_mul(rest));
            }
            (total, ceiling, retry) = (total.saturating_add(next), next, retry + 1);
        }
        total
    }
}

impl Default for Schedule {
    fn default() -> Self {
        Self::new()
    }
}

/// Schedules are equal if they wait alike, whether a value was set or is the default.
impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        let values = |of: &Self| (of.max_attempts, of.backoff, of.max_delay, of.jitter);
        values(self) == values(other)
    }
}
