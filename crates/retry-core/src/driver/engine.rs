//! Attempt, classify, wait: the one loop. Every front end on every runtime polls this.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::{Cancel, Finish, Hooks, Operation, Running, Settings, Verdict};
use crate::decide::failure::{Failure, Kind};
use crate::decide::progress::{Phase, Progress};
use crate::decide::report::StopReason;
use crate::decide::terms::limits;
use crate::decide::time::{Instant, NEVER};
use crate::observer::{Event, Retrying, Wait};
use crate::timer::Clock;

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
    /// It failed with nothing to show, as when it timed out.
    Lost(Failure),
    /// The call is over without an outcome.
    Stopped(StopReason),
}

impl<S: Settings, H, R> Engine<S, H, R> {
    /// Runs one attempt and the wait after it. `None` means that the next attempt is due.
    #[inline]
    pub fn poll_round<Op, C>(
        &mut self,
        mut running: Pin<&mut Running<Op, Alarm<S>>>,
        mut cancel: Pin<&mut C>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>>
    where
        Op: Operation,
        C: Cancel,
        S: Hooks<Op::Value, Op::Error>,
        H: Hooks<Op::Value, Op::Error>,
        R: Finish<Op::Value, Op::Error>,
    {
        let ended = match self.progress.is_waiting() {
            true => None,
            false => Some(ready!(self.poll_attempt(running.as_mut(), cancel.as_mut(), cx))),
        };
        self.poll_after(ended, running, cancel, cx)
    }

    /// The rest of a round, given an attempt that has just ended or with `None` a wait under way.
    #[inline]
    pub fn poll_after<Op, C>(
        &mut self,
        ended: Option<Ended<Op::Value, Op::Error>>,
        mut running: Pin<&mut Running<Op, Alarm<S>>>,
        mut cancel: Pin<&mut C>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>>
    where
        Op: Operation,
        C: Cancel,
        S: Hooks<Op::Value, Op::Error>,
        H: Hooks<Op::Value, Op::Error>,
        R: Finish<Op::Value, Op::Error>,
    {
        let just_begun = ended.is_some();
        if let Some(ended) = ended
            && let Some(output) =
                self.settle(ended, running.as_mut().parts().0, cancel.as_mut(), cx)
        {
            return Poll::Ready(Some(output));
        }
        let stop = ready!(self.poll_wait(just_begun, running.parts().1, cancel, cx));
        Poll::Ready(stop.map(|reason| self.end(None, reason, None)))
    }

    #[inline]
    pub fn poll_attempt<Op, C>(
        &mut self,
        running: Pin<&mut Running<Op, Alarm<S>>>,
        mut cancel: Pin<&mut C>,
        cx: &mut Context<'_>,
    ) -> Poll<Ended<Op::Value, Op::Error>>
    where
        Op: Operation,
        C: Cancel,
        S: Hooks<Op::Value, Op::Error>,
        H: Hooks<Op::Value, Op::Error>,
        R: Finish<Op::Value, Op::Error>,
    {
        let (mut operation, mut alarm) = running.parts();
        if self.progress.phase == Phase::Ready
            && let Err(reason) = self.begin(cancel.as_mut(), cx)
        {
            return Poll::Ready(Ended::Stopped(reason));
        }
        let (settings, progress) = (&self.settings, &mut self.progress);
        let now = || settings.clock().read();
        // The operation goes first, so that a success beats a cancellation or a timeout, and so
        // that an attempt which is ready at once never touches the timer.
        let ended = match operation.as_mut().poll_attempt(|| progress.attempt(settings, now), cx) {
            Poll::Ready(outcome) => Ended::With(outcome),
            Poll::Pending if cancel.poll_cancelled(cx) => {
                progress.on_cancel(true);
                Ended::Stopped(StopReason::Cancelled)
            }
            Poll::Pending => {
                let Some(end) = progress.timeout(settings, now) else { return Poll::Pending };
                ready!(settings.clock().poll_until(end, alarm.as_mut(), cx));
                operation.as_mut().salvage().map_or(Ended::Lost(Failure::timeout()), Ended::With)
            }
        };
        operation.end_attempt();
        if alarm.is_some() {
            alarm.set(None);
        }
        Poll::Ready(ended)
    }

    #[inline]
    fn begin<T, E, C: Cancel>(
        &mut self,
        cancel: Pin<&mut C>,
        cx: &mut Context<'_>,
    ) -> Result<(), StopReason>
    where
        S: Hooks<T, E>,
        H: Hooks<T, E>,
        R: Finish<T, E>,
    {
        let observing = self.is_observing();
        let now = || self.settings.clock().read();
        // Otherwise the clock starts when the first attempt is pending under a timeout, or fails.
        if R::TIMED || C::POSSIBLE || observing || limits(&self.settings).deadline != NEVER {
            self.progress.start(now);
        }
        if cancel.poll_cancelled(cx) {
            self.progress.on_cancel(false);
            return Err(StopReason::Cancelled);
        }
        self.progress.begin(&self.settings, now)?;
        if observing {
            self.emit(&Event::Attempt { number: self.progress.attempts });
        }
        Ok(())
    }

    /// Classifies an attempt's end. `None` means that a wait has begun.
    #[inline]
    fn settle<Op: Operation>(
        &mut self,
        ended: Ended<Op::Value, Op::Error>,
        operation: Pin<&mut Op>,
        cancel: Pin<&mut impl Cancel>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output>
    where
        S: Hooks<Op::Value, Op::Error>,
        H: Hooks<Op::Value, Op::Error>,
        R: Finish<Op::Value, Op::Error>,
    {
        let (outcome, verdict) = match ended {
            Ended::With(outcome) => {
                let verdict = self.settings.classify(&outcome, Verdict::of(&outcome));
                let verdict = self.hooks.classify(&outcome, verdict);
                (Some(outcome), verdict)
            }
            Ended::Lost(failure) => (None, Verdict::Failure(failure)),
            Ended::Stopped(reason) => return Some(self.end(None, reason, None)),
        };
        if verdict == Verdict::Success {
            self.progress.on_success(&self.settings);
            return Some(self.end(outcome, StopReason::Succeeded, None));
        }
        self.on_setback(outcome, verdict.failure(), operation, cancel, cx)
    }

    /// Decides while the outcome is still held, and drops it only if a retry follows.
    fn on_setback<Op: Operation>(
        &mut self,
        outcome: Option<Result<Op::Value, Op::Error>>,
        failure: Option<Failure>,
        operation: Pin<&mut Op>,
        cancel: Pin<&mut impl Cancel>,
        cx: &mut Context<'_>,
    ) -> Option<R::Output>
    where
        S: Hooks<Op::Value, Op::Error>,
        H: Hooks<Op::Value, Op::Error>,
        R: Finish<Op::Value, Op::Error>,
    {
        if cancel.poll_cancelled(cx) {
            self.progress.on_cancel(failure.is_none_or(|failure| failure.may_have_applied()));
            return Some(self.end(None, StopReason::Cancelled, None));
        }
        let (attempt, error) = (self.progress.attempts, error_of(&outcome));
        if let Some(failure) = failure.filter(|failure| failure.kind() != Kind::Aborted) {
            self.emit(&Event::Failure { attempt, failure, error });
        }
        let veto =
            failure.and_then(|failure| self.settings.veto(&failure).or(self.hooks.veto(&failure)));
        let veto = veto.or_else(|| operation.obstacle());
        let now = self.settings.clock().read();
        match self.progress.on_setback(&self.settings, failure.as_ref(), veto, now) {
            Ok(delay) => {
                operation.supersede();
                let wait = Wait { attempt, delay };
                self.emit(&failure.map_or(Event::NotYet(wait), |failure| {
                    Event::Retry(Retrying { wait, failure, error })
                }));
                None
            }
            Err(reason) => {
                Some(self.end(outcome, reason, failure.and_then(|failure| failure.hint)))
            }
        }
    }

    /// `None` means that the next attempt is due. `just_begun` is whether this poll began the wait.
    fn poll_wait<T, E>(
        &mut self,
        just_begun: bool,
        mut alarm: Pin<&mut Option<Alarm<S>>>,
        mut cancel: Pin<&mut impl Cancel>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<StopReason>>
    where
        S: Hooks<T, E>,
        H: Hooks<T, E>,
    {
        loop {
            if cancel.as_mut().poll_cancelled(cx) {
                alarm.set(None);
                self.progress.on_cancel(false);
                return Poll::Ready(Some(StopReason::Cancelled));
            }
            let end = self.progress.wait_end();
            if self.progress.phase == Phase::Waiting {
                ready!(self.settings.clock().poll_until(end, alarm.as_mut(), cx));
                alarm.set(None);
                // A wait that was over at once must still yield, or instant failures would
                // starve every other task.
                if just_begun {
                    self.progress.phase = Phase::Waited;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            let now = self.now_if_bounded().unwrap_or(end);
            match self.progress.on_wait_end(&self.settings, now) {
                Ok(Some(delay)) => {
                    self.emit(&Event::Postponed(Wait { attempt: self.progress.attempts, delay }));
                }
                verdict => return Poll::Ready(verdict.err()),
            }
        }
    }

    #[inline]
    fn end<T, E>(
        &mut self,
        outcome: Option<Result<T, E>>,
        reason: StopReason,
        hint: Option<u64>,
    ) -> R::Output
    where
        S: Hooks<T, E>,
        H: Hooks<T, E>,
        R: Finish<T, E>,
    {
        let report = |settings: &S, progress: &Progress| {
            progress.report(settings, reason, hint, settings.clock().read())
        };
        let observed = self.is_observing().then(|| report(&self.settings, &self.progress));
        if let Some(report) = observed {
            self.emit(&Event::Stop { report, error: error_of(&outcome) });
        }
        self.finish
            .finish(outcome, || observed.unwrap_or_else(|| report(&self.settings, &self.progress)))
    }

    #[inline]
    fn now_if_bounded(&self) -> Option<Instant> {
        (limits(&self.settings).bound != NEVER).then(|| self.settings.clock().read())
    }

    #[inline]
    fn is_observing<T, E>(&self) -> bool
    where
        S: Hooks<T, E>,
        H: Hooks<T, E>,
    {
        self.settings.is_observing() || self.hooks.is_observing()
    }

    #[inline]
    fn emit<T, E>(&mut self, event: &Event<'_, E>)
    where
        S: Hooks<T, E>,
        H: Hooks<T, E>,
    {
        self.settings.observe(event);
        self.hooks.observe(event);
    }
}

#[inline]
fn error_of<T, E>(outcome: &Option<Result<T, E>>) -> Option<&E> {
    outcome.as_ref()?.as_ref().err()
}
