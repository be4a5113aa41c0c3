//! A call during one poll, and the two things that it waits for: an attempt, and a timer.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::{Cancel, Finish, Hooks, Interest, Operation, Outcome, Running, Settings};
use crate::decide::failure::Kind;
use crate::decide::progress::{Phase, Progress};
use crate::decide::report::StopReason;
use crate::decide::terms::limits;
use crate::decide::time::NEVER;
use crate::observer::{Event, Wait};
use crate::timer::Clock;

pub(crate) type Alarm<S> = <<S as Settings>::Clock as Clock>::Alarm;

/// The parts of a call that are fixed before it begins.
#[derive(Debug)]
pub(crate) struct Engine<S, H, R> {
    pub settings: S,
    pub hooks: H,
    pub finish: R,
}

impl<S, H, R> Engine<S, H, R> {
    #[inline(always)]
    pub fn turn<'a, Op, C>(
        &'a mut self,
        progress: &'a mut Progress,
        running: Pin<&'a mut Running<Op, Alarm<S>>>,
        cancel: Pin<&'a mut C>,
    ) -> Turn<'a, S, Op, H, C, R>
    where
        S: Settings,
    {
        Turn { engine: self, progress, running, cancel }
    }
}

/// How an attempt ended.
pub(crate) enum Ended<T, E> {
    With(Result<T, E>),
    /// It failed in this way with nothing to show, as when it timed out.
    Lost(Kind),
    /// The call is over without an outcome.
    Stopped(StopReason),
}

pub(super) type Attempted<Op> = Result<<Op as Outcome>::Value, <Op as Outcome>::Error>;

/// The latest attempt's outcome, if there is one.
pub(super) type Last<Op> = Option<Attempted<Op>>;

/// An outcome, or why the attempt could not begin, or neither while it is pending. In an enum, a
/// large outcome would be copied in pieces, which is slow.
pub(super) type Polled<Op> = (Last<Op>, Option<StopReason>);

/// A whole call, borrowed for one poll.
pub(crate) struct Turn<'a, S: Settings, Op, H, C, R> {
    pub engine: &'a mut Engine<S, H, R>,
    pub progress: &'a mut Progress,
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
    /// Polls the attempt, beginning it if need be.
    ///
    /// The operation goes before any interruption, so that a success beats a cancellation or a
    /// timeout, and so that an attempt which is ready at once never touches the timer.
    #[inline(always)]
    pub fn poll_operation(&mut self, observed: bool, cx: &mut Context<'_>) -> Polled<Op> {
        let begins = self.progress.phase != Phase::Attempting;
        if begins && let Err(reason) = self.begin(observed, cx) {
            return (None, Some(reason));
        }
        let (mut operation, mut alarm) = self.running.as_mut().parts();
        let Poll::Ready(outcome) = operation.as_mut().poll_attempt(cx) else {
            return (None, None);
        };
        operation.end_attempt();
        if !begins {
            alarm.set(None);
        }
        (Some(outcome), None)
    }

    #[inline(always)]
    fn begin(&mut self, observed: bool, cx: &mut Context<'_>) -> Result<(), StopReason> {
        let (settings, progress) = (&self.engine.settings, &mut *self.progress);
        let now = || settings.clock().read();
        // Otherwise the clock starts when the first attempt is pending under a timeout, or fails.
        if progress.phase == Phase::Fresh
            && (R::TIMED || C::POSSIBLE || observed || limits(settings).deadline != NEVER)
        {
            progress.start(now);
        }
        if self.cancel.as_mut().poll_cancelled(cx) {
            progress.on_cancel(false);
            return Err(StopReason::Cancelled);
        }
        progress.begin(settings, now)?;
        if observed {
            self.emit(&Event::Attempt { number: self.progress.attempts });
        }
        let (settings, operation) = (&self.engine.settings, self.running.as_mut().parts().0);
        operation.begin_attempt(|| self.progress.attempt(settings, || settings.clock().read()));
        Ok(())
    }

    /// Ends an attempt that has no outcome, if it is stopped, cancelled or out of time.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll_interruption(
        &mut self,
        stop: Option<StopReason>,
        cx: &mut Context<'_>,
    ) -> Poll<Ended<Op::Value, Op::Error>> {
        let (settings, progress) = (&self.engine.settings, &mut *self.progress);
        let (mut operation, mut alarm) = self.running.as_mut().parts();
        let ended = if let Some(reason) = stop {
            Ended::Stopped(reason)
        } else if self.cancel.as_mut().poll_cancelled(cx) {
            progress.on_cancel(true);
            Ended::Stopped(StopReason::Cancelled)
        } else {
            let end = progress.timeout(settings, || settings.clock().read());
            let Some(end) = end else { return Poll::Pending };
            ready!(settings.clock().poll_until(end, alarm.as_mut(), cx));
            operation.as_mut().salvage().map_or(Ended::Lost(Kind::Timeout), Ended::With)
        };
        operation.end_attempt();
        alarm.set(None);
        Poll::Ready(ended)
    }

    /// `None` means that the next attempt is due.
    ///
    /// A wait that is over at once may be pending for one poll anyway, so that instant failures do
    /// not starve other tasks. With `always_yields`, each one is.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll_wait(
        &mut self,
        always_yields: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>> {
        let reason = loop {
            let (settings, progress) = (&self.engine.settings, &mut *self.progress);
            let mut alarm = self.running.as_mut().parts().1;
            if self.cancel.as_mut().poll_cancelled(cx) {
                alarm.set(None);
                progress.on_cancel(false);
                break StopReason::Cancelled;
            }
            let end = progress.wait_end();
            if progress.phase == Phase::Waiting {
                let is_new = alarm.is_none();
                ready!(settings.clock().poll_until(end, alarm.as_mut(), cx));
                alarm.set(None);
                if is_new && (always_yields || progress.may_be_spinning()) {
                    progress.phase = Phase::Waited;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            let now = if limits(settings).bound == NEVER { end } else { settings.clock().read() };
            match progress.on_wait_end(settings, now) {
                Ok(None) => return Poll::Ready(None),
                Ok(Some(delay)) => {
                    self.emit(&Event::Postponed(Wait { attempt: self.progress.attempts, delay }));
                }
                Err(reason) => break reason,
            }
        };
        Poll::Ready(Some(self.reborrow().stop(None, reason, None)))
    }

    #[inline(always)]
    pub fn is_observed(&self) -> bool {
        self.interest() == Interest::All
    }

    #[inline(always)]
    pub(super) fn interest(&self) -> Interest {
        self.engine.settings.interest().max(self.engine.hooks.interest())
    }

    #[inline(always)]
    pub(super) fn emit(&mut self, event: &Event<'_, Op::Error>) {
        self.engine.settings.observe(event);
        self.engine.hooks.observe(event);
    }

    /// Functions that are out of line take a copy, so that the caller's own stays in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Turn<'_, S, Op, H, C, R> {
        self.engine.turn(self.progress, self.running.as_mut(), self.cancel.as_mut())
    }
}
