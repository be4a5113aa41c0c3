//! The caller's own loop: each `attempt` is one round of the loop in `future.rs`.

use core::marker::PhantomData;
use core::ops::ControlFlow::{Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::Call;
use super::config::Config;
use super::driver::{CallGuard, Driver};
use super::future::{Running, SleepOf};
use super::operation::{Manual, Operation, Single};
use super::result::ResultForm;
use crate::attempt::Attempt;
use crate::classifier::Classifier;
use crate::observer::CallObserver;
use crate::report::StopReason;
use crate::state::{CallState, Phase};

impl<C: Config, T> Call<C, Manual<T, C::Error>> {
    /// [`Retrier::call`](crate::Retrier::call) under a front end's own configuration.
    #[doc(hidden)]
    #[inline]
    pub fn manual(config: C) -> Self {
        Self::from_parts(config, Manual(PhantomData))
    }
}

/// The caller's own loop, from [`Retrier::call`](crate::Retrier::call).
impl<C: Config<Error = E>, T, E, K, O: CallObserver<E>, X, R> Call<C, Manual<T, E>, K, O, X, R> {
    /// Runs `future` as the next attempt, and then the wait if one follows.
    ///
    /// `Some` is the call's result, after which this value begins a new call. `None` asks for
    /// another attempt. An attempt that you drop, as `select!` does, counts towards `max_attempts`,
    /// and your classifiers judge it as they would a timeout.
    /// A signal for `cancel_on` must be `Unpin` here, so wrap it in `pin!`.
    #[inline]
    pub fn attempt<Fut>(&mut self, future: Fut) -> impl Future<Output = Option<R::Output>>
    where
        Fut: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        X: Future + Unpin,
        R: ResultForm<T, E>,
    {
        self.round(Single::new(future, |_| Ok(())))
    }

    /// [`attempt`](Self::attempt) for a front end's own operation.
    #[doc(hidden)]
    #[inline]
    pub fn round<Op>(&mut self, operation: Op) -> impl Future<Output = Option<R::Output>>
    where
        Op: Operation<Value = T, Error = E>,
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        X: Future + Unpin,
        R: ResultForm<T, E>,
    {
        let follows_drop = matches!(self.driver.call.state.phase, Phase::Attempting { .. });
        let Self { driver, cancel, .. } = self;
        Round { driver, cancel, follows_drop, running: Running::new(operation) }
    }

    /// Describes the attempt that [`attempt`](Self::attempt) will make next.
    pub fn next_attempt(&self) -> Attempt {
        let limits = self.driver.call.config.policy().limits;
        self.driver.call.state.next_attempt(limits, limits.any().then(|| self.driver.now()))
    }
}

impl<C: Config<Error = E>, K, O: CallObserver<E>, R, E> Driver<C, K, O, R> {
    /// A dropped attempt may have been applied, so it is repeated only if a timeout would be.
    fn on_dropped_attempt<T>(&mut self) -> Result<(), StopReason>
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        R: ResultForm<T, E>,
    {
        self.call.release();
        let is_repeatable = self.classify_timeout::<T>().is_retryable();
        let CallGuard { config, state, .. } = &mut self.call;
        state.on_dropped_attempt(config.policy(), &|| config.seed())?;
        if self.flags.is_write {
            return Err(StopReason::NotIdempotent);
        }
        if is_repeatable { Ok(()) } else { Err(StopReason::Permanent) }
    }
}

pin_project_lite::pin_project! {
    struct Round<'c, C: Config, Op, K, O, X, R> {
        driver: &'c mut Driver<C, K, O, R>,
        cancel: &'c mut X,
        // The last round was dropped during its attempt.
        follows_drop: bool,
        #[pin]
        running: Running<Op, SleepOf<C>>,
    }
}

impl<C, Op, K, O, X, R> Future for Round<'_, C, Op, K, O, X, R>
where
    C: Config<Error = Op::Error> + Classifier<Op::Value, Op::Error>,
    Op: Operation,
    K: Classifier<Op::Value, Op::Error>,
    O: CallObserver<Op::Error>,
    X: Future + Unpin,
    R: ResultForm<Op::Value, Op::Error>,
{
    type Output = Option<R::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let driver = &mut **this.driver;
        let ended = if core::mem::take(this.follows_drop)
            && let Err(reason) = driver.on_dropped_attempt::<Op::Value>()
        {
            driver.stop(None, reason, None)
        } else {
            match ready!(driver.poll_round(this.running, Pin::new(&mut **this.cancel), cx)) {
                Continue(()) => return Poll::Ready(None),
                Break(ended) => ended,
            }
        };
        driver.call.state = CallState::new();
        Poll::Ready(Some(driver.form.finish(ended)))
    }
}
