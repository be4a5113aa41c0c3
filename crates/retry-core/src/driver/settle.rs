//! What follows an attempt: classify it, ask `Progress` for a decision, and carry that out.
//!
//! A success ends in `succeed`, and any other outcome in `on_setback`. `conclude` and `settle` are the
//! general way there, and `settle_in_line` is a short cut for the usual cases.

use core::task::{Context, Poll, ready};

use super::turn::{Attempted, Ended, Engine, Last, Polled, Turn};
use super::{Cancel, Finish, Hooks, Interest, Operation, Settings, Verdict};
use crate::decide::failure::{Failure, Kind};
use crate::decide::report::{Report, StopReason};
use crate::observer::{Event, Retrying, Wait};
use crate::timer::Clock;

impl<S, Op, H, C, R> Turn<'_, S, Op, H, C, R>
where
    S: Settings + Hooks<Op::Value, Op::Error>,
    Op: Operation,
    H: Hooks<Op::Value, Op::Error>,
    C: Cancel,
    R: Finish<Op::Value, Op::Error>,
{
    /// Decides after any poll of the operation. `None` means that a wait has begun.
    #[inline(always)]
    pub(super) fn conclude(
        mut self,
        polled: Polled<Op>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>> {
        let ended = match polled {
            (Some(outcome), _) => Ended::With(outcome),
            (None, stop) => ready!(self.poll_interruption(stop, cx)),
        };
        Poll::Ready(self.settle(ended, cx))
    }

    /// Decides after an attempt. `None` means that a wait has begun.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    #[cfg_attr(target_os = "none", inline(always))]
    pub fn settle(
        mut self,
        ended: Ended<Op::Value, Op::Error>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        let (outcome, verdict) = match ended {
            Ended::With(outcome) => match self.classify(&outcome) {
                Verdict::Success => return Some(self.succeed(outcome, self.is_observed())),
                verdict => (Some(outcome), verdict),
            },
            Ended::Lost(kind) => (None, Verdict::Failure(Failure::transient(kind))),
            Ended::Stopped(reason) => return Some(self.reborrow().stop(None, reason, None)),
        };
        self.on_any_setback(outcome, verdict.failure(), cx)
    }

    /// [`settle`](Self::settle), specialised for a failure with no hint and no listener.
    #[inline(always)]
    pub(super) fn settle_in_line(
        &mut self,
        outcome: Attempted<Op>,
        interest: Interest,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        match self.classify(&outcome) {
            Verdict::Success => Some(self.succeed(outcome, interest == Interest::All)),
            Verdict::Failure(failure) | Verdict::Settled(failure)
                if failure.hint.is_none() && interest == Interest::None =>
            {
                self.on_setback(Some(outcome), Some(failure), Interest::None, cx)
            }
            verdict => self.reborrow().on_any_setback(Some(outcome), verdict.failure(), cx),
        }
    }

    /// [`on_setback`](Self::on_setback), out of line and not specialised.
    #[cfg_attr(not(target_os = "none"), inline(never), cold)]
    #[cfg_attr(target_os = "none", inline(always))]
    pub(super) fn on_any_setback(
        mut self,
        outcome: Last<Op>,
        failure: Option<Failure>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        self.on_setback(outcome, failure, self.interest(), cx)
    }

    /// Decides while the outcome is still held, and drops it only if a retry follows.
    #[inline(always)]
    fn on_setback(
        &mut self,
        outcome: Last<Op>,
        failure: Option<Failure>,
        interest: Interest,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        if self.cancel.as_mut().poll_cancelled(cx) {
            self.progress.on_cancel(failure.is_none_or(|failure| failure.may_have_applied()));
            return Some(self.reborrow().stop(None, StopReason::Cancelled, None));
        }
        let (attempt, error) = (self.progress.attempts, error_of(&outcome));
        if let Some(failure) =
            failure.filter(|failure| interest == Interest::All && failure.kind() != Kind::Aborted)
        {
            self.emit(&Event::Failure { attempt, failure, error });
        }
        let (Engine { settings, hooks, .. }, operation) =
            (&*self.engine, self.running.as_mut().parts().0);
        let veto = failure.and_then(|failure| settings.veto(&failure).or(hooks.veto(&failure)));
        let veto = veto.or_else(|| operation.obstacle());
        match self.progress.on_setback(settings, failure, veto, settings.clock().read()) {
            Ok(delay) => {
                operation.supersede();
                if interest != Interest::None {
                    let wait = Wait { attempt, delay };
                    self.emit(&failure.map_or(Event::NotYet(wait), |failure| {
                        Event::Retry(Retrying { wait, failure, error })
                    }));
                }
                None
            }
            Err(reason) => Some(self.reborrow().stop(
                outcome,
                reason,
                failure.and_then(|failure| failure.hint),
            )),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn succeed(&mut self, outcome: Attempted<Op>, observed: bool) -> R::Output {
        self.progress.on_success(&self.engine.settings);
        match observed {
            true => self.reborrow().stop(Some(outcome), StopReason::Succeeded, None),
            false => self.finish(Some(outcome), StopReason::Succeeded, None, None),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub(super) fn stop(
        mut self,
        outcome: Last<Op>,
        reason: StopReason,
        hint: Option<u64>,
    ) -> R::Output {
        let settings = &self.engine.settings;
        let report = self
            .is_observed()
            .then(|| self.progress.report(settings, reason, hint, settings.clock().read()));
        if let Some(report) = report {
            self.emit(&Event::Stop { report, error: error_of(&outcome) });
        }
        self.finish(outcome, reason, hint, report)
    }

    /// Reads the clock only if the result needs a report and there is none yet.
    #[inline(always)]
    fn finish(
        &mut self,
        outcome: Last<Op>,
        reason: StopReason,
        hint: Option<u64>,
        report: Option<Report>,
    ) -> R::Output {
        let Engine { settings, finish, .. } = &mut *self.engine;
        let make = || self.progress.report(settings, reason, hint, settings.clock().read());
        finish.finish(outcome, reason, || report.unwrap_or_else(make))
    }

    #[inline(always)]
    pub(super) fn classify(&mut self, outcome: &Attempted<Op>) -> Verdict {
        let verdict = self.engine.settings.classify(outcome, Verdict::of(outcome));
        self.engine.hooks.classify(outcome, verdict)
    }
}

#[inline]
fn error_of<T, E>(outcome: &Option<Result<T, E>>) -> Option<&E> {
    outcome.as_ref()?.as_ref().err()
}
