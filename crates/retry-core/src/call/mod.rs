//! One call and its options.
//!
//! `future.rs` has the loop that runs a call, `driver.rs` the loop's steps, and `state.rs`, one
//! level up, the decisions behind them. `manual.rs` and `blocking.rs` poll that same loop.

pub(crate) mod blocking;
pub(crate) mod config;
pub(crate) mod driver;
pub(crate) mod future;
mod manual;
pub(crate) mod operation;
pub(crate) mod result;
pub(crate) mod signals;
mod transaction;
#[cfg(feature = "std")]
mod turn;

use core::fmt;
use core::future::{Pending, pending};

use crate::classifier::{Classify, ClassifyOk, When, WhenOk};
use crate::error::Interrupted;
use crate::failure::Failure;
use crate::observer::{Observe, Observer, OnRetry, Retrying};
use crate::policy::schedule::Schedule;
use crate::seed::Seed;
use crate::timer::{Clock, Timer};
use config::{Config, OneOff};
use driver::Driver;
use future::{Running, SleepOf};
use operation::{Operation, Outcome, Repeat, TryFuture};
use result::{ByFrom, Detailed, Interruptible, OnInterrupt, Uninterrupted, Unwrapped, WithReport};
use signals::CancelOn;

pin_project_lite::pin_project! {
    /// One operation being retried. Add options with the methods below, then `.await` it.
    ///
    /// An adapter's `retry` and a [`Retrier`](crate::Retrier)'s methods make one. Dropping it cancels it: the
    /// attempt under way is dropped, and nothing else happens.
    ///
    /// Its parameters are inferred: the configuration, the operation, the classifiers, the
    /// observers, the signal that cancels it, and the form of its result.
    #[must_use = "a call does nothing until you `.await` it, or `.wait()` for a blocking one"]
    pub struct Call<C: Config, Op, K = (), O = (), X = Pending<()>, R = ByFrom> {
        pub(crate) driver: Driver<C, K, O, R>,
        #[pin]
        pub(crate) operation: Op,
        #[pin]
        pub(crate) cancel: X,
    }
}

pub(crate) type Repeating<T, F, Fut> = Running<Repeat<F, Fut>, <T as Timer>::Sleep>;

/// What an async adapter's `retry` returns.
pub type RetryCall<T, F, Fut> = Call<
    OneOff<T, <Fut as TryFuture>::Error>,
    Repeating<T, F, Fut>,
    (),
    (),
    Pending<()>,
    Uninterrupted,
>;

/// Retries `operation` on the default [`Schedule`]. Each adapter's `retry` is this, with the timer
/// and the seed filled in.
#[inline]
pub fn retry_on<T, F, Fut>(timer: T, seed: impl Into<Seed>, operation: F) -> RetryCall<T, F, Fut>
where
    T: Timer,
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    Call::one_off(timer, seed.into(), Running::new(Repeat::new(operation)))
}

impl<C: Config, Op: Operation> Call<C, Running<Op, SleepOf<C>>> {
    /// A call over a front end's own configuration and operation.
    #[doc(hidden)]
    #[inline]
    pub fn new(config: C, operation: Op) -> Self {
        Self::from_parts(config, Running::new(operation))
    }
}

impl<C: Config, Op> Call<C, Op> {
    #[inline]
    pub(crate) fn from_parts(config: C, operation: Op) -> Self {
        Self { driver: Driver::new(config), operation, cancel: pending() }
    }
}

impl<T: Clock, E, Op> Call<OneOff<T, E>, Op, (), (), Pending<()>, Uninterrupted> {
    #[inline]
    fn one_off(timer: T, seed: Seed, operation: Op) -> Self {
        Call::from_parts(OneOff::new(timer, seed), operation).map_form(|_| Uninterrupted(()))
    }
}

/// Options of `retry(op)` alone.
impl<T: Clock, E, Op, K, O, X, R> Call<OneOff<T, E>, Op, K, O, X, R> {
    /// Replaces the default schedule. For time limits, use a [`Retrier`](crate::Retrier).
    #[inline]
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.driver.call.config.schedule = schedule;
        self
    }

    /// Fixes the jitter, so that the waits repeat exactly.
    #[inline]
    pub fn seed(mut self, seed: u64) -> Self {
        self.driver.call.config.seed = Seed::Fixed(seed);
        self
    }
}

/// Options of a call that can be interrupted, which `retry(op)` cannot.
impl<C: Config, Op: Outcome, K, O, X, R> Call<C, Op, K, O, X, R> {
    /// Makes the caller's error from a timeout or cancellation, in place of `From<Interrupted>`.
    ///
    /// If the call has a classifier, `convert` also makes the error that it judges at each timeout.
    #[inline]
    pub fn on_interrupt<F>(self, convert: F) -> Call<C, Op, K, O, X, OnInterrupt<F>>
    where
        F: FnMut(Interrupted) -> Op::Error,
        R: Interruptible + Unwrapped,
    {
        self.map_form(|_| OnInterrupt(convert))
    }

    /// Retries an attempt that times out without asking the classifiers. It may have been applied.
    #[inline]
    pub fn retry_timeouts(mut self) -> Self
    where
        R: Interruptible,
    {
        self.driver.flags.retries_timeouts = true;
        self
    }
}

impl<C: Config, Op, K, O, R> Call<C, Op, K, O, Pending<()>, R> {
    /// Ends the call as soon as `signal` is ready, during an attempt or a wait.
    ///
    /// Any future will do, such as `token.cancelled()` or `signal.wait()`. If it is ready at the
    /// start, no attempt is made. If an attempt succeeds at the same moment, the success wins.
    #[inline]
    pub fn cancel_on<F: Future>(self, signal: F) -> Call<C, Op, K, O, CancelOn<F>, R>
    where
        R: Interruptible,
    {
        let Self { driver, operation, .. } = self.timed();
        Call { driver, operation, cancel: CancelOn::new(signal) }
    }
}

/// Options of every call. A classifier given here has the last word over the retrier's.
impl<C: Config, Op: Outcome, K, O, X, R> Call<C, Op, K, O, X, R> {
    /// Retries an error only if `retryable` says so. Without a classifier, every error is retried.
    ///
    /// It overrules `classify` in either order. If there are several, all must agree.
    #[inline]
    pub fn when<F>(self, retryable: F) -> Call<C, Op, (K, When<F>), O, X, R>
    where
        F: FnMut(&Op::Error) -> bool,
    {
        self.classifier(When(retryable))
    }

    /// Gives each error its kind, whether to retry it, and any hint.
    #[inline]
    pub fn classify<F>(self, classifier: F) -> Call<C, Op, (K, Classify<F>), O, X, R>
    where
        F: FnMut(&Op::Error) -> Failure,
    {
        self.classifier(Classify(classifier))
    }

    /// Also retries an `Ok` value for which `retry` is true. The last one comes back as `Ok`.
    #[inline]
    pub fn when_ok<F>(self, retry: F) -> Call<C, Op, (K, WhenOk<F>), O, X, R>
    where
        F: FnMut(&Op::Value) -> bool,
    {
        self.classifier(WhenOk(retry))
    }

    /// Counts an `Ok` value as a failure if `classifier` returns one. The last comes back as `Ok`.
    #[inline]
    pub fn classify_ok<F>(self, classifier: F) -> Call<C, Op, (K, ClassifyOk<F>), O, X, R>
    where
        F: FnMut(&Op::Value) -> Option<Failure>,
    {
        self.classifier(ClassifyOk(classifier))
    }

    /// Calls `callback` for each failure that will be retried, before the wait.
    #[inline]
    pub fn on_retry<F>(self, callback: F) -> Call<C, Op, K, (O, OnRetry<F>), X, R>
    where
        F: FnMut(&Retrying<'_, Op::Error>),
    {
        self.map(|(classifier, earlier, form)| (classifier, (earlier, OnRetry(callback)), form))
    }

    /// Adds an observer of every [`Event`](crate::Event).
    #[inline]
    pub fn observe<N>(self, observer: N) -> Call<C, Op, K, (O, Observe<N>), X, R>
    where
        N: Observer<Op::Error>,
    {
        self.timed()
            .map(|(classifier, earlier, form)| (classifier, (earlier, Observe(observer)), form))
    }

    /// Wraps any failure in [`Failed`](crate::Failed), which says why the call stopped.
    ///
    /// It asks nothing of the error type, so it cannot make an error of a timeout for a classifier to
    /// judge. To have one retried, call `on_interrupt` before this, or `retry_timeouts`.
    #[inline]
    pub fn detailed<I>(self) -> Call<C, Op, K, O, X, Detailed<I>>
    where
        R: Unwrapped<Inner = I>,
    {
        self.timed().map_form(|form| Detailed(form.into_inner()))
    }

    /// Says that the operation is a write, which must not happen twice.
    ///
    /// It is retried only after a failure that a classifier calls [`not_applied`](Failure::not_applied),
    /// and so never after our own timeout. The error is [`detailed`](Self::detailed), and its
    /// [`may_have_applied`](crate::Report::may_have_applied) tells whether the outcome is unknown.
    #[inline]
    pub fn write<I>(mut self) -> Call<C, Op, K, O, X, Detailed<I>>
    where
        R: Unwrapped<Inner = I>,
    {
        self.driver.flags.is_write = true;
        self.detailed()
    }

    /// Returns the result together with its [`Report`](crate::Report), on success too.
    #[inline]
    pub fn with_report(self) -> Call<C, Op, K, O, X, WithReport<R>> {
        self.timed().map_form(WithReport)
    }
}

impl<C: Config, Op, K, O, X, R> Call<C, Op, K, O, X, R> {
    /// Adds a classifier after those that the call has.
    #[inline]
    pub(crate) fn classifier<N>(self, next: N) -> Call<C, Op, (K, N), O, X, R> {
        self.map(|(earlier, observer, form)| ((earlier, next), observer, form))
    }

    /// Makes the call note when it starts, for an option that reports the elapsed time.
    #[inline]
    pub(crate) fn timed(mut self) -> Self {
        self.driver.flags.wants_details = true;
        self
    }

    #[inline]
    pub(crate) fn map_form<R2>(self, change: impl FnOnce(R) -> R2) -> Call<C, Op, K, O, X, R2> {
        self.map(|(classifier, observer, form)| (classifier, observer, change(form)))
    }

    #[inline]
    fn map<K2, O2, R2>(
        self,
        change: impl FnOnce((K, O, R)) -> (K2, O2, R2),
    ) -> Call<C, Op, K2, O2, X, R2> {
        let Driver { call, classifier, observer, form, flags } = self.driver;
        let (classifier, observer, form) = change((classifier, observer, form));
        let driver = Driver { call, classifier, observer, form, flags };
        Call { driver, operation: self.operation, cancel: self.cancel }
    }
}

impl<C: Config, Op, K, O, X, R> fmt::Debug for Call<C, Op, K, O, X, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("attempts", &self.driver.call.state.attempts)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<C: Config, Op, K, O, X, R> defmt::Format for Call<C, Op, K, O, X, R> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Call(attempt {})", self.driver.call.state.attempts);
    }
}
