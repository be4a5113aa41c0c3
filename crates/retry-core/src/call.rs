//! One call and the options that it takes. The ways to run it are in `shells`.

use core::fmt;
use core::marker::PhantomData;

use crate::decide::failure::Failure;
use crate::decide::progress::Progress;
use crate::decide::schedule::Schedule;
use crate::driver::turn::{Alarm, Engine};
use crate::driver::{
    CancelOn, Classify, ClassifyOk, Detailed, Function, Interruptible, IntoError, Manual, NoCancel,
    Observe, OnInterrupt, OnRetry, OneOff, Operation, Outcome, Repeat, Running, Settings,
    TryFuture, Uninterrupted, When, WhenOk, WithReport,
};
use crate::error::Interrupted;
use crate::observer::{Observer, Retrying};
use crate::seed::Seed;
use crate::timer::{Blocking, BlockingTimer, Timer};

pin_project_lite::pin_project! {
    /// One operation being retried. Add options with the methods below, then `.await` it.
    ///
    /// An adapter's `retry` and a [`Retrier`](crate::Retrier)'s methods make one. Dropping it cancels it: the
    /// attempt under way is dropped, and nothing else happens.
    ///
    /// Its parameters are inferred: settings, operation, hooks, cancellation and form of result.
    #[must_use = "a call does nothing until you `.await` it, or `.wait()` for a blocking one"]
    pub struct Call<S, Op, H = (), C = NoCancel, R = IntoError> {
        pub(crate) engine: Engine<S, H, R>,
        pub(crate) progress: Option<Progress>,
        #[pin]
        pub(crate) operation: Op,
        #[pin]
        pub(crate) cancel: C,
    }
}

pub(crate) type Repeating<T, F, Fut> = Running<Repeat<F, Fut>, <T as Timer>::Sleep>;

/// What an async adapter's `retry` returns.
pub type RetryCall<T, F, Fut> = Call<OneOff<T>, Repeating<T, F, Fut>, (), NoCancel, Uninterrupted>;

/// What a blocking adapter's `retry` returns.
pub type BlockingCall<T, F, V, E> =
    Call<OneOff<Blocking<T>>, Function<F, V, E>, (), NoCancel, Uninterrupted>;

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

/// [`retry_on`] for an operation that blocks.
#[inline]
pub fn retry_blocking_on<T, F, V, E>(
    timer: T,
    seed: impl Into<Seed>,
    operation: F,
) -> BlockingCall<T, F, V, E>
where
    T: BlockingTimer,
    F: FnMut() -> Result<V, E>,
{
    Call::one_off(Blocking(timer), seed.into(), Function::new(operation))
}

impl<S: Settings, Op: Operation> Call<S, Running<Op, Alarm<S>>> {
    /// A call over your own [`Operation`]. This is how a middleware reuses the driver.
    #[inline]
    pub fn new(settings: S, operation: Op) -> Self {
        Call::from_parts(settings, Running::new(operation), IntoError)
    }
}

impl<S: Settings, T, E> Call<S, Manual<T, E>> {
    /// [`Retrier::call`](crate::Retrier::call) under a front end's own [`Settings`].
    #[inline]
    pub fn manual(settings: S) -> Self {
        Call::from_parts(settings, Manual(PhantomData), IntoError)
    }
}

impl<S, Op, R> Call<S, Op, (), NoCancel, R> {
    #[inline]
    pub(crate) fn from_parts(settings: S, operation: Op, finish: R) -> Self {
        let engine = Engine { settings, hooks: (), finish };
        Self { engine, progress: None, operation, cancel: NoCancel }
    }
}

impl<T, Op> Call<OneOff<T>, Op, (), NoCancel, Uninterrupted> {
    #[inline]
    fn one_off(timer: T, seed: Seed, operation: Op) -> Self {
        let settings = OneOff { schedule: Schedule::new(), seed, timer };
        Self::from_parts(settings, operation, Uninterrupted(()))
    }
}

/// Options of `retry(op)` alone.
impl<T, Op, H, R> Call<OneOff<T>, Op, H, NoCancel, R> {
    /// Replaces the default schedule. For time limits, use a [`Retrier`](crate::Retrier).
    #[inline]
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.engine.settings.schedule = schedule;
        self
    }

    /// Fixes the jitter, so that the waits repeat exactly.
    #[inline]
    pub fn seed(mut self, seed: u64) -> Self {
        self.engine.settings.seed = Seed::Fixed(seed);
        self
    }
}

/// Options of a call that can be interrupted, which `retry(op)` cannot.
impl<S, Op: Outcome, H, C, R> Call<S, Op, H, C, R> {
    /// Makes the caller's error from a timeout or cancellation, in place of `From<Interrupted>`.
    #[inline]
    pub fn on_interrupt<F>(self, convert: F) -> Call<S, Op, H, C, OnInterrupt<F>>
    where
        F: FnMut(Interrupted) -> Op::Error,
        R: Interruptible,
    {
        self.map_finish(|_| OnInterrupt(convert))
    }
}

impl<S, Op, H, R> Call<S, Op, H, NoCancel, R> {
    /// Ends the call as soon as `signal` is ready, during an attempt or a wait.
    ///
    /// Any future will do, such as `token.cancelled()` or `signal.wait()`. If it is ready at the
    /// start, no attempt is made. If an attempt succeeds at the same moment, the success wins.
    #[inline]
    pub fn cancel_on<F: Future>(self, signal: F) -> Call<S, Op, H, CancelOn<F>, R>
    where
        R: Interruptible,
    {
        let Self { engine, progress, operation, .. } = self;
        Call { engine, progress, operation, cancel: CancelOn::new(signal) }
    }
}

/// Options of every call. A classifier given here has the last word over the retrier's.
impl<S, Op: Outcome, H, C, R> Call<S, Op, H, C, R> {
    /// Retries an error only if `retryable` says so. Without a classifier, every error is retried.
    ///
    /// It overrules `classify` in either order. If there are several, all must agree.
    #[inline]
    pub fn when<F>(self, retryable: F) -> Call<S, Op, (H, When<F>), C, R>
    where
        F: FnMut(&Op::Error) -> bool,
    {
        self.hook(When(retryable))
    }

    /// Gives each error its kind, whether to retry it, and any hint.
    #[inline]
    pub fn classify<F>(self, classifier: F) -> Call<S, Op, (H, Classify<F>), C, R>
    where
        F: FnMut(&Op::Error) -> Failure,
    {
        self.hook(Classify(classifier))
    }

    /// Also retries an `Ok` value for which `retry` is true. The last one comes back as `Ok`.
    #[inline]
    pub fn when_ok<F>(self, retry: F) -> Call<S, Op, (H, WhenOk<F>), C, R>
    where
        F: FnMut(&Op::Value) -> bool,
    {
        self.hook(WhenOk(retry))
    }

    /// Counts an `Ok` value as a failure if `classifier` returns one. The last comes back as `Ok`.
    #[inline]
    pub fn classify_ok<F>(self, classifier: F) -> Call<S, Op, (H, ClassifyOk<F>), C, R>
    where
        F: FnMut(&Op::Value) -> Option<Failure>,
    {
        self.hook(ClassifyOk(classifier))
    }

    /// Calls `callback` for each failure that will be retried, before the wait.
    #[inline]
    pub fn on_retry<F>(self, callback: F) -> Call<S, Op, (H, OnRetry<F>), C, R>
    where
        F: FnMut(&Retrying<'_, Op::Error>),
    {
        self.hook(OnRetry(callback))
    }

    /// Adds an observer of every [`Event`](crate::Event).
    #[inline]
    pub fn observe<O>(self, observer: O) -> Call<S, Op, (H, Observe<O>), C, R>
    where
        O: Observer<Op::Error>,
    {
        self.hook(Observe(observer))
    }

    /// Wraps any failure in [`Failed`](crate::Failed), which says why the call stopped. It asks
    /// nothing of the error type.
    #[inline]
    pub fn detailed(self) -> Call<S, Op, H, C, Detailed> {
        self.map_finish(|_| Detailed)
    }

    /// Returns the result together with its [`Report`](crate::Report), on success too.
    #[inline]
    pub fn with_report(self) -> Call<S, Op, H, C, WithReport<R>> {
        self.map_finish(WithReport)
    }

    /// Adds any [`Hooks`](crate::driver::Hooks). The methods above are shorthands for this.
    #[inline]
    pub fn hook<N>(self, hook: N) -> Call<S, Op, (H, N), C, R> {
        self.map(|Engine { settings, hooks, finish }| Engine {
            settings,
            hooks: (hooks, hook),
            finish,
        })
    }
}

impl<S, Op, H, C, R> Call<S, Op, H, C, R> {
    fn attempts(&self) -> u32 {
        self.progress.as_ref().map_or(0, |progress| progress.attempts)
    }

    #[inline]
    pub(crate) fn map<S2, H2, R2>(
        self,
        change: impl FnOnce(Engine<S, H, R>) -> Engine<S2, H2, R2>,
    ) -> Call<S2, Op, H2, C, R2> {
        let Self { engine, progress, operation, cancel } = self;
        Call { engine: change(engine), progress, operation, cancel }
    }

    #[inline]
    pub(crate) fn map_finish<R2>(self, change: impl FnOnce(R) -> R2) -> Call<S, Op, H, C, R2> {
        self.map(|Engine { settings, hooks, finish }| Engine {
            settings,
            hooks,
            finish: change(finish),
        })
    }
}

impl<S, Op, H, C, R> fmt::Debug for Call<S, Op, H, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("attempts", &self.attempts()).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<S, Op, H, C, R> defmt::Format for Call<S, Op, H, C, R> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Call(attempt {})", self.attempts());
    }
}
