//! Polling: repeating until a value meets a condition.

use core::error::Error;
use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use crate::call::Call;
use crate::decide::policy::Policy;
use crate::decide::report::{Report, StopReason};
use crate::decide::setting::{InvalidSetting, valid};
use crate::driver::{Finish, Hooks, Interruptible, Outcome, Overridden, Terms, Verdict};
use crate::retrier::Retrier;

/// When polling gives up. It has no default, because three attempts seldom suit a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Limit(Bound);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Bound {
    Deadline(Duration),
    Attempts(u32),
}

impl Limit {
    /// Polls as often as fits in `deadline`, in place of the policy's attempts and deadline.
    ///
    /// # Panics
    /// If `deadline` is zero.
    #[track_caller]
    pub const fn deadline(deadline: Duration) -> Self {
        valid!(Self::try_deadline(deadline))
    }

    /// [`deadline`](Self::deadline) for a value known only at run time.
    pub const fn try_deadline(deadline: Duration) -> Result<Self, InvalidSetting> {
        match Policy::new().try_deadline(deadline) {
            Ok(_) => Ok(Self(Bound::Deadline(deadline))),
            Err(error) => Err(error),
        }
    }

    /// Polls at most this many times, in place of the policy's attempts. Its deadline still holds.
    ///
    /// # Panics
    /// If `attempts` is 0.
    #[track_caller]
    pub const fn attempts(attempts: u32) -> Self {
        valid!(Self::try_attempts(attempts))
    }

    /// [`attempts`](Self::attempts) for a value known only at run time.
    pub const fn try_attempts(attempts: u32) -> Result<Self, InvalidSetting> {
        match Policy::new().try_max_attempts(attempts) {
            Ok(_) => Ok(Self(Bound::Attempts(attempts))),
            Err(error) => Err(error),
        }
    }
}

type Polling<'r, T, E, Op, H, F, C> =
    Call<Overridden<&'r Retrier<T, E>>, Op, (H, Until<F>), C, Polled>;

impl<'r, T, E, Op: Outcome, H, C> Call<&'r Retrier<T, E>, Op, H, C> {
    /// Repeats, with the policy's waits, until an `Ok` value is `done`.
    ///
    /// "Not yet" is no failure: it spends no budget, and `on_retry` does not hear of it. Errors are
    /// retried as usual. Running out gives [`Unfinished`], with the last value if there is one.
    ///
    /// ```
    /// # use retry_core::{Limit, MockTimer, Policy, Retrier, secs};
    /// # let retrier = Retrier::new(Policy::new(), MockTimer::auto(), 1);
    /// # let percent_done = || async { std::io::Result::Ok(40) };
    /// # pollster::block_on(async {
    /// let polled = retrier.run(percent_done).until(|&percent| percent == 100, Limit::deadline(secs(60)));
    /// assert_eq!(polled.await.unwrap_err().value(), Some(&40));
    /// # });
    /// ```
    #[inline]
    pub fn until<F>(self, done: F, limit: Limit) -> Polling<'r, T, E, Op, H, F, C>
    where
        F: FnMut(&Op::Value) -> bool,
    {
        let policy = *Terms::policy(self.engine.settings);
        let policy = match limit.0 {
            Bound::Deadline(deadline) => policy.deadline(deadline).unlimited_attempts(),
            Bound::Attempts(attempts) => policy.max_attempts(attempts),
        };
        self.policy(policy).hook(Until(done)).map_finish(|_| Polled)
    }
}

/// From [`Call::until`].
#[derive(Clone, Copy, Debug)]
pub struct Until<F>(F);

impl<T, E, F: FnMut(&T) -> bool> Hooks<T, E> for Until<F> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        match (outcome, verdict) {
            (Ok(value), Verdict::Success) if !self.0(value) => Verdict::NotYet,
            _ => verdict,
        }
    }
}

/// The form of [`Call::until`]'s result.
#[derive(Debug)]
pub struct Polled;

impl Interruptible for Polled {}

impl<T, E> Finish<T, E> for Polled {
    type Output = Result<T, Unfinished<T, E>>;
    const TIMED: bool = true;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        last: Option<Result<T, E>>,
        reason: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output {
        match (last, reason) {
            (Some(Ok(value)), StopReason::Succeeded) => Ok(value),
            (last, _) => Err(Unfinished { report: report(), last }),
        }
    }
}

/// Polling ended before its condition was met. It dereferences to its [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Unfinished<T, E> {
    report: Report,
    last: Option<Result<T, E>>,
}

impl<T, E> Unfinished<T, E> {
    /// The last attempt's value, if it gave one.
    pub fn value(&self) -> Option<&T> {
        self.last.as_ref()?.as_ref().ok()
    }

    /// The last attempt's error, if it gave one.
    pub fn error(&self) -> Option<&E> {
        self.last.as_ref()?.as_ref().err()
    }

    /// Takes the last attempt's outcome. An attempt that was interrupted has none.
    pub fn into_last(self) -> Option<Result<T, E>> {
        self.last
    }
}

impl<T, E> Deref for Unfinished<T, E> {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

impl<T, E> fmt::Display for Unfinished<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl<T: fmt::Debug, E: Error + 'static> Error for Unfinished<T, E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error().map(|error| error as _)
    }
}
