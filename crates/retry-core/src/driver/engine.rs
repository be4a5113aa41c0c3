//! Attempt, classify, wait: the one loop. Every front end on every runtime polls this.
//!
//! The path of a first attempt that succeeds is inlined into the caller, where most of it folds
//! away. Everything else is kept out of line, so that it costs that path no registers. Firmware
//! (`target_os = "none"`) leaves both choices to the compiler, which saves flash.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::{Cancel, Finish, Hooks, Operation, Outcome, Running, Settings, Verdict};
use crate::decide::failure::{Failure, Kind};
use crate::decide::progress::{Phase, Progress};
use crate::decide::report::StopReason;
use crate::decide::terms::limits;
use crate::decide::time::NEVER;
use crate::observer::{Event, Retrying, Wait};
use crate::timer::Clock;

const FOR_SPEED: bool = cfg!(not(target_os = "none"));

pub(crate) type Alarm<S> = <<S as Settings>::Clock as Clock>::Alarm;

/// A call's state apart from the parts that are pinned.
#[derive(Debug)]
pub(crate) struct Engine<S, H, R> {
    pub settings: S,
    pub hooks: H,
    pub finish: R,
    pub progress: Progress,
}

/// How an attempt ended.
pub(crate) enum Ended<T, E> {
    With(Result<T, E>),
    /// It failed in this way with nothing to show, as when it timed out.
    Lost(Kind),
    /// The call is over without an outcome.
    Stopped(StopReason),
}

type Last<Op> = Option<Result<<Op as Outcome>::Value, <Op as Outcome>::Error>>;

/// A whole call, borrowed for one poll.
pub(crate) struct Turn<'a, S: Settings, Op, H, C, R> {
    pub engine: &'a mut Engine<S, H, R>,
    pub running: Pin<&'a mut Running<Op, Alarm<S>>>,
    pub cancel: Pin<&'a mut C>,
}

impl<S, Op, H, C, R> Turn<'_, S, Op, H, C, R>
where
    S: Settings + Hooks<Op::Value, Op::Error>,
    Op: Operation,
    H: Hooks<Op::Value, Op::Error>,
    C: Cancel,
    R: Finish<Op::Value, Op::Error>,
{
    /// Runs the call to its end. With `ONE_ATTEMPT`, it gives `None` when the next attempt is due.
    #[inline(always)]
    pub fn poll<const ONE_ATTEMPT: bool>(
        mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>> {
        // The loop would do the same. Here the compiler can specialise it for a first poll.
        let first = FOR_SPEED && self.engine.progress.phase == Phase::Fresh;
        if first && let Some(output) = ready!(self.poll_attempt(cx)) {
            return Poll::Ready(Some(output));
        }
        self.reborrow().poll_loop::<ONE_ATTEMPT>(first, cx)
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn poll_loop<const ONE_ATTEMPT: bool>(
        mut self,
        mut wait_is_new: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>> {
        loop {
            if self.engine.progress.is_waiting() {
                let output = ready!(self.poll_wait(wait_is_new, cx));
                if output.is_some() || ONE_ATTEMPT {
                    return Poll::Ready(output);
                }
            }
            if let Some(output) = ready!(self.poll_attempt(cx)) {
                return Poll::Ready(Some(output));
            }
            wait_is_new = true;
        }
    }

    /// Runs an attempt and decides. `None` means that a wait has begun.
    #[inline(always)]
    fn poll_attempt(&mut self, cx: &mut Context<'_>) -> Poll<Option<R::Output>> {
        let ended = match self.poll_operation(cx) {
            Ok(outcome) if FOR_SPEED => {
                return Poll::Ready(match self.classify(&outcome) {
                    Verdict::Success => Some(self.succeed(outcome)),
                    verdict => self.reborrow().on_setback(Some(outcome), verdict.failure(), cx),
                });
            }
            Ok(outcome) => Ended::With(outcome),
            Err(stop) => ready!(self.reborrow().poll_interruption(stop, cx)),
        };
        Poll::Ready(self.reborrow().settle(ended, cx))
    }

    /// Polls the attempt, beginning it if need be. `Err` means that there is no outcome: it is
    /// pending, or with a reason that it could not begin.
    ///
    /// The operation goes before any interruption, so that a success beats a cancellation or a
    /// timeout, and so that an attempt which is ready at once never touches the timer.
    #[inline(always)]
    pub fn poll_operation(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Result<Result<Op::Value, Op::Error>, Option<StopReason>> {
        let begins = self.engine.progress.phase != Phase::Attempting;
        if begins {
            self.begin(cx)?;
        }
        let (Engine { settings, progress, .. }, (mut operation, mut alarm)) =
            (&mut *self.engine, self.running.as_mut().parts());
        let attempt = || progress.attempt(settings, || settings.clock().read());
        let Poll::Ready(outcome) = operation.as_mut().poll_attempt(attempt, cx) else {
            return Err(None);
        };
        operation.end_attempt();
        if !begins {
            alarm.set(None);
        }
        Ok(outcome)
    }

    #[inline(always)]
    fn begin(&mut self, cx: &mut Context<'_>) -> Result<(), StopReason> {
        let observing = self.is_observing();
        let Engine { settings, progress, .. } = &mut *self.engine;
        let now = || settings.clock().read();
        // Otherwise the clock starts when the first attempt is pending under a timeout, or fails.
        if R::TIMED || C::POSSIBLE || observing || limits(settings).deadline != NEVER {
            progress.start(now);
        }
        if self.cancel.as_mut().poll_cancelled(cx) {
            progress.on_cancel(false);
            return Err(StopReason::Cancelled);
        }
        progress.begin(settings, now)?;
        if observing {
            let number = progress.attempts;
            self.emit(&Event::Attempt { number });
        }
        Ok(())
    }

    /// Ends an attempt that has no outcome, if it is stopped, cancelled or out of time.
    #[inline]
    pub fn poll_interruption(
        self,
        stop: Option<StopReason>,
        cx: &mut Context<'_>,
    ) -> Poll<Ended<Op::Value, Op::Error>> {
        let (Engine { settings, progress, .. }, (mut operation, mut alarm)) =
            (self.engine, self.running.parts());
        let ended = if let Some(reason) = stop {
            Ended::Stopped(reason)
        } else if self.cancel.poll_cancelled(cx) {
            progress.on_cancel(true);
            Ended::Stopped(StopReason::Cancelled)
        } else {
            let Some(end) = progress.timeout(settings, || settings.clock().read()) else {
                return Poll::Pending;
            };
            ready!(settings.clock().poll_until(end, alarm.as_mut(), cx));
            operation.as_mut().salvage().map_or(Ended::Lost(Kind::Timeout), Ended::With)
        };
        operation.end_attempt();
        alarm.set(None);
        Poll::Ready(ended)
    }

    /// Decides after an attempt. `None` means that a wait has begun.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn settle(
        mut self,
        ended: Ended<Op::Value, Op::Error>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        let (outcome, verdict) = match ended {
            Ended::With(outcome) => match self.classify(&outcome) {
                Verdict::Success => return Some(self.succeed(outcome)),
                verdict => (Some(outcome), verdict),
            },
            Ended::Lost(kind) => (None, Verdict::Failure(Failure::transient(kind))),
            Ended::Stopped(reason) => return Some(self.stop(None, reason, None)),
        };
        self.on_setback(outcome, verdict.failure(), cx)
    }

    #[inline(always)]
    fn classify(&mut self, outcome: &Result<Op::Value, Op::Error>) -> Verdict {
        let verdict = self.engine.settings.classify(outcome, Verdict::of(outcome));
        self.engine.hooks.classify(outcome, verdict)
    }

    /// Decides while the outcome is still held, and drops it only if a retry follows.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_setback(
        mut self,
        outcome: Last<Op>,
        failure: Option<Failure>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output> {
        if self.cancel.as_mut().poll_cancelled(cx) {
            self.engine
                .progress
                .on_cancel(failure.is_none_or(|failure| failure.may_have_applied()));
            return Some(self.stop(None, StopReason::Cancelled, None));
        }
        let (attempt, error) = (self.engine.progress.attempts, error_of(&outcome));
        if let Some(failure) =
            failure.filter(|failure| self.is_observing() && failure.kind() != Kind::Aborted)
        {
            self.emit(&Event::Failure { attempt, failure, error });
        }
        let (Engine { settings, hooks, progress, .. }, operation) =
            (&mut *self.engine, self.running.as_mut().parts().0);
        let veto = failure.and_then(|failure| settings.veto(&failure).or(hooks.veto(&failure)));
        let veto = veto.or_else(|| operation.obstacle());
        match progress.on_setback(settings, failure.as_ref(), veto, settings.clock().read()) {
            Ok(delay) => {
                operation.supersede();
                let wait = Wait { attempt, delay };
                self.emit(&failure.map_or(Event::NotYet(wait), |failure| {
                    Event::Retry(Retrying { wait, failure, error })
                }));
                None
            }
            Err(reason) => {
                Some(self.stop(outcome, reason, failure.and_then(|failure| failure.hint)))
            }
        }
    }

    /// `None` means that the next attempt is due. `wait_is_new` is whether this poll began the wait.
    #[inline]
    pub fn poll_wait(
        &mut self,
        wait_is_new: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>> {
        let reason = loop {
            let (Engine { settings, progress, .. }, mut alarm) =
                (&mut *self.engine, self.running.as_mut().parts().1);
            if self.cancel.as_mut().poll_cancelled(cx) {
                alarm.set(None);
                progress.on_cancel(false);
                break StopReason::Cancelled;
            }
            let end = progress.wait_end();
            if progress.phase == Phase::Waiting {
                ready!(settings.clock().poll_until(end, alarm.as_mut(), cx));
                alarm.set(None);
                // A wait that was over at once must still yield, or instant failures would
                // starve every other task.
                if wait_is_new {
                    progress.phase = Phase::Waited;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            let now = if limits(settings).bound == NEVER { end } else { settings.clock().read() };
            match progress.on_wait_end(settings, now) {
                Ok(None) => return Poll::Ready(None),
                Ok(Some(delay)) => {
                    let attempt = progress.attempts;
                    self.emit(&Event::Postponed(Wait { attempt, delay }));
                }
                Err(reason) => break reason,
            }
        };
        Poll::Ready(Some(self.reborrow().stop(None, reason, None)))
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn stop(mut self, outcome: Last<Op>, reason: StopReason, hint: Option<u64>) -> R::Output {
        let Engine { settings, progress, .. } = &*self.engine;
        let report = progress.report(settings, reason, hint, settings.clock().read());
        if self.is_observing() {
            self.emit(&Event::Stop { report, error: error_of(&outcome) });
        }
        self.engine.finish.finish(outcome, || report)
    }

    /// [`stop`](Self::stop), without reading the clock unless someone wants the report.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn succeed(&mut self, outcome: Result<Op::Value, Op::Error>) -> R::Output {
        let (outcome, reason) = (Some(outcome), StopReason::Succeeded);
        self.engine.progress.on_success(&self.engine.settings);
        if self.is_observing() {
            return self.reborrow().stop(outcome, reason, None);
        }
        let Engine { settings, progress, finish, .. } = &mut *self.engine;
        finish.finish(outcome, || progress.report(settings, reason, None, settings.clock().read()))
    }

    /// Functions that are out of line take a copy, so that the caller's own stays in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Turn<'_, S, Op, H, C, R> {
        Turn { engine: self.engine, running: self.running.as_mut(), cancel: self.cancel.as_mut() }
    }

    #[inline(always)]
    fn is_observing(&self) -> bool {
        self.engine.settings.is_observing() || self.engine.hooks.is_observing()
    }

    #[inline(always)]
    fn emit(&mut self, event: &Event<'_, Op::Error>) {
        self.engine.settings.observe(event);
        self.engine.hooks.observe(event);
    }
}

#[inline]
fn error_of<T, E>(outcome: &Option<Result<T, E>>) -> Option<&E> {
    outcome.as_ref()?.as_ref().err()
}
