//! The one loop: attempt, classify, wait. Every kind of call on every runtime polls this.

use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::Call;
use super::config::Config;
use super::driver::{CallGuard, Driver, error_of};
use super::operation::{Operation, Outcome};
use super::result::{Ended, ResultForm};
use super::signals::Sleep;
use crate::classifier::Classifier;
use crate::failure::Failure;
use crate::observer::CallObserver;
use crate::report::StopReason;
use crate::state::Phase;
use crate::timer::Clock;

pin_project_lite::pin_project! {
    /// An operation, and the one sleep that serves for its timeouts and its waits in turn.
    #[derive(Debug)]
    #[project = RunningParts]
    pub struct Running<Op, S> {
        #[pin]
        pub(crate) operation: Op,
        #[pin]
        pub(crate) sleep: Sleep<S>,
    }
}

impl<Op, S> Running<Op, S> {
    #[inline]
    pub(crate) fn new(operation: Op) -> Self {
        Self { operation, sleep: Sleep::new() }
    }

    #[inline]
    pub(crate) fn parts(self: Pin<&mut Self>) -> (Pin<&mut Op>, Pin<&mut Sleep<S>>) {
        let RunningParts { operation, sleep } = self.project();
        (operation, sleep)
    }
}

impl<Op: Outcome, S> Outcome for Running<Op, S> {
    type Value = Op::Value;
    type Error = Op::Error;
}

/// The sleep of the timer in the configuration `C`.
pub type SleepOf<C> = <<C as Config>::Clock as Clock>::Sleep;

/// `X` is the signal that cancels the call. [`Driver`] explains the other parameters.
impl<C, Op, K, O, X, R> Future for Call<C, Running<Op, SleepOf<C>>, K, O, X, R>
where
    C: Config<Error = Op::Error> + Classifier<Op::Value, Op::Error>,
    Op: Operation,
    K: Classifier<Op::Value, Op::Error>,
    O: CallObserver<Op::Error>,
    X: Future,
    R: ResultForm<Op::Value, Op::Error>,
{
    type Output = R::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R::Output> {
        let mut this = self.project();
        loop {
            let round = this.driver.poll_round(this.operation.as_mut(), this.cancel.as_mut(), cx);
            if let Break(ended) = ready!(round) {
                return Poll::Ready(this.driver.form.finish(ended));
            }
        }
    }
}

/// In each of these, `Break` means that the call has ended.
impl<C: Config<Error = E>, K, O: CallObserver<E>, R, E> Driver<C, K, O, R> {
    /// Polls one attempt and the wait that follows it. `Continue` means that the next attempt is due.
    #[inline]
    pub(crate) fn poll_round<T, Op: Operation<Value = T, Error = E>>(
        &mut self,
        mut running: Pin<&mut Running<Op, SleepOf<C>>>,
        mut cancel: Pin<&mut impl Future>,
        cx: &mut Context<'_>,
    ) -> Poll<ControlFlow<Ended<T, E>>>
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        R: ResultForm<T, E>,
    {
        if self.wait_end().is_none() {
            let mut outcome = match ready!(self.poll_attempt(running.as_mut(), cancel.as_mut(), cx))
            {
                Continue(outcome) => outcome,
                Break(ended) => return Poll::Ready(Break(ended)),
            };
            let operation = running.as_mut().parts().0;
            let failure = self.judge(&mut outcome, &*operation);
            let next = match failure {
                None => self.after_success(outcome),
                Some(failure) if cancel.as_mut().poll(cx).is_ready() => {
                    Break(self.cancel(failure.may_have_applied()))
                }
                Some(failure) => {
                    self.after_failure(outcome, failure, operation.can_retry(&failure))
                }
            };
            if next.is_break() {
                return Poll::Ready(next);
            }
            operation.on_wait();
        }
        self.poll_wait(running.parts().1, cancel, cx)
    }

    /// Returns the failure that the attempt was, if any. An `Ok` that left work undone is no outcome.
    #[inline]
    fn judge<T>(
        &mut self,
        outcome: &mut Option<Result<T, E>>,
        operation: &impl Operation,
    ) -> Option<Failure>
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        R: ResultForm<T, E>,
    {
        let failure = match (&*outcome, operation.shortfall()) {
            (_, Some(shortfall)) => {
                *outcome = None;
                self.on_shortfall(shortfall)
            }
            (Some(outcome), None) => self.classify(outcome)?,
            (None, None) => self.classify_timeout(),
        };
        Some(if operation.may_have_applied() { failure } else { failure.not_applied() })
    }

    /// Polls the attempt under way, or begins the next. Its outcome is `None` if it timed out.
    ///
    /// The operation is polled first, so that a success beats a cancellation or a timeout, and so
    /// that an attempt which is ready at once never arms the timer.
    #[inline]
    pub(crate) fn poll_attempt<T, Op: Operation<Value = T, Error = E>>(
        &mut self,
        running: Pin<&mut Running<Op, SleepOf<C>>>,
        mut cancel: Pin<&mut impl Future>,
        cx: &mut Context<'_>,
    ) -> Poll<ControlFlow<Ended<T, E>, Option<Result<T, E>>>> {
        let (mut operation, mut sleep) = running.parts();
        if self.call.state.phase == Phase::Ready {
            if cancel.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Break(self.cancel(false)));
            }
            #[cfg(feature = "std")]
            if self.call.config.ticket().is_some()
                && let Break(ended) = ready!(self.poll_turn(sleep.as_mut(), cx))
            {
                return Poll::Ready(Break(ended));
            }
            match self.begin_attempt() {
                Ok(attempt) => self.call.span.run(|| operation.as_mut().start(attempt)),
                Err(reason) => return Poll::Ready(Break(self.stop(None, reason, None))),
            }
        }
        let polled = match self.call.span.run(|| operation.as_mut().poll(cx)) {
            Poll::Ready(outcome) => Continue(Some(outcome)),
            Poll::Pending if cancel.poll(cx).is_ready() => {
                Break(self.cancel(operation.may_have_applied()))
            }
            Poll::Pending => {
                let CallGuard { config, state, .. } = &mut self.call;
                if config.has_budget() {
                    state.time_attempt(|| config.clock().time());
                }
                let Some(timeout) = state.timeout(config.policy().limits) else {
                    return Poll::Pending;
                };
                ready!(sleep.as_mut().poll_until(config.clock(), timeout, cx));
                // An error response whose body is still arriving is an outcome already.
                Continue(operation.as_mut().on_timeout())
            }
        };
        operation.end();
        self.call.span.close();
        sleep.clear();
        Poll::Ready(polled)
    }

    /// Ends the call, or begins a wait if the value is not yet the one that `until` wants.
    #[inline]
    fn after_success<T>(&mut self, outcome: Option<Result<T, E>>) -> ControlFlow<Ended<T, E>>
    where
        R: ResultForm<T, E>,
    {
        self.on_success();
        let reason = match &outcome {
            Some(Ok(value)) if !self.form.is_done(value) => match self.on_not_yet() {
                Ok(()) => return Continue(()),
                Err(reason) => reason,
            },
            _ => StopReason::Succeeded,
        };
        Break(self.stop(outcome, reason, None))
    }

    /// Ends the call with `outcome`, or begins a wait.
    pub fn after_failure<T>(
        &mut self,
        outcome: Option<Result<T, E>>,
        failure: Failure,
        can_retry: Result<(), StopReason>,
    ) -> ControlFlow<Ended<T, E>> {
        match self.on_failure(failure, error_of(&outcome), can_retry) {
            Ok(()) => {
                self.keep_or_drop(outcome);
                Continue(())
            }
            Err(reason) => Break(self.stop(outcome, reason, Some(failure))),
        }
    }

    /// Polls the wait under way, and any that the budget adds to it.
    pub(crate) fn poll_wait<T>(
        &mut self,
        mut sleep: Pin<&mut Sleep<SleepOf<C>>>,
        mut cancel: Pin<&mut impl Future>,
        cx: &mut Context<'_>,
    ) -> Poll<ControlFlow<Ended<T, E>>> {
        while let Some(end) = self.wait_end() {
            if cancel.as_mut().poll(cx).is_ready() {
                sleep.clear();
                return Poll::Ready(Break(self.cancel(false)));
            }
            ready!(sleep.as_mut().poll_wait(self.call.config.clock(), end, cx));
            if let Break(ended) = self.on_wait_end() {
                return Poll::Ready(Break(ended));
            }
        }
        Poll::Ready(Continue(()))
    }
}
