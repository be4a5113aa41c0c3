//! Polling: repeating until a value meets a condition.

use core::borrow::Borrow;
use core::error::Error;
use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use crate::call::Call;
use crate::call::operation::Outcome;
use crate::call::result::{Ended, Interruptible, ResultForm, Unwrapped};
use crate::error::Interrupted;
use crate::policy::Policy;
use crate::policy::setting::{InvalidSetting, valid};
use crate::report::{Report, StopReason};
use crate::retrier::Retrier;
use crate::retrier::config::RetrierConfig;
use crate::timer::Clock;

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

type Polling<'r, T, E, Op, K, O, X, F, R> =
    Call<RetrierConfig<&'r Retrier<T, E>>, Op, K, O, X, Until<F, R>>;

impl<'r, T: Clock, E, P: Borrow<Option<Policy>>, Op: Outcome, K, O, X, R>
    Call<RetrierConfig<&'r Retrier<T, E>, P>, Op, K, O, X, R>
{
    /// Repeats, with the policy's waits, until an `Ok` value is `done`.
    ///
    /// "Not yet" is no failure: it spends no budget, and `on_retry` does not hear of it. Errors are
    /// retried as usual. Running out gives [`Unfinished`], with the last value if there is one.
    /// As with [`detailed`](Self::detailed), a classifier judges a timeout only after `on_interrupt`.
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
    pub fn until<F, I>(self, done: F, limit: Limit) -> Polling<'r, T, E, Op, K, O, X, F, I>
    where
        F: FnMut(&Op::Value) -> bool,
        R: Unwrapped<Inner = I>,
    {
        let policy = *self.driver.call.config.get_policy();
        let policy = match limit.0 {
            Bound::Deadline(deadline) => policy.deadline(deadline).unlimited_attempts(),
            Bound::Attempts(attempts) => policy.max_attempts(attempts),
        };
        self.replace_policy(policy)
            .timed()
            .map_form(|form| Until { done, inner: form.into_inner() })
    }
}

/// From [`Call::until`]. `inner` only converts timeouts for the classifier.
#[derive(Debug)]
pub struct Until<F, R> {
    done: F,
    inner: R,
}

impl<F, R> Interruptible for Until<F, R> {}

impl<T, E, F: FnMut(&T) -> bool, R: ResultForm<T, E>> ResultForm<T, E> for Until<F, R> {
    type Output = Result<T, Unfinished<T, E>>;

    fn finish(&mut self, Ended { outcome, report }: Ended<T, E>) -> Self::Output {
        match (outcome, report.reason()) {
            (Some(Ok(value)), StopReason::Succeeded) => Ok(value),
            (last, _) => Err(Unfinished { report, last }),
        }
    }

    fn convert(&mut self, interrupted: Interrupted) -> Option<E> {
        self.inner.convert(interrupted)
    }

    fn is_done(&mut self, value: &T) -> bool {
        (self.done)(value)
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
