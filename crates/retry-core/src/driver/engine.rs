//! Attempt, classify, wait: the one loop. Every front end on every runtime polls this.
//!
//! A first attempt that succeeds or is pending is inlined into the caller, where most of it folds
//! away. The rest stays out of line, so that it costs that path no registers.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::turn::{Alarm, Engine, Last};
use super::{Cancel, Finish, Hooks, Interest, Operation, Running, Settings, Verdict};
use crate::decide::progress::Progress;
use crate::decide::report::StopReason;

/// Firmware leaves out the specialised paths, and inlines only what then has one caller, to save flash.
const FOR_SPEED: bool = cfg!(not(target_os = "none"));

/// A first poll that gave neither a success nor an error.
enum Rest<T, E> {
    /// An `Ok` value that was classified as something other than a success.
    Setback(Result<T, E>, Verdict),
    /// The attempt is pending, or with a reason it could not begin.
    NoOutcome(Option<StopReason>),
}

impl<S, H, R> Engine<S, H, R> {
    /// Runs a call to its end. With `ONE_ATTEMPT`, it gives `None` when the next attempt is due.
    ///
    /// `slot` stays empty if the first poll ends the call. `shape` is applied at each exit, and
    /// not once after them, so that the caller's test for `Pending` folds away on a success.
    #[inline(always)]
    pub(crate) fn poll<const ONE_ATTEMPT: bool, Op, C, Shaped>(
        &mut self,
        slot: &mut Option<Progress>,
        mut running: Pin<&mut Running<Op, Alarm<S>>>,
        mut cancel: Pin<&mut C>,
        cx: &mut Context<'_>,
        shape: impl FnOnce(Poll<Option<R::Output>>) -> Shaped,
    ) -> Shaped
    where
        S: Settings + Hooks<Op::Value, Op::Error>,
        Op: Operation,
        H: Hooks<Op::Value, Op::Error>,
        C: Cancel,
        R: Finish<Op::Value, Op::Error>,
    {
        // The loop would take the same first steps. With the progress in a local, they cost less.
        let mut progress = Progress::new();
        let mut turn = self.turn(&mut progress, running.as_mut(), cancel.as_mut());
        if !FOR_SPEED || slot.is_some() || turn.is_observed() {
            return shape(self.poll_loop::<ONE_ATTEMPT, _, _>(slot, running, cancel, None, cx));
        }
        let rest = match turn.poll_operation(false, cx) {
            (Some(outcome @ Ok(_)), _) => match turn.classify(&outcome) {
                Verdict::Success => return shape(Poll::Ready(Some(turn.succeed(outcome, false)))),
                verdict => Rest::Setback(outcome, verdict),
            },
            (failed @ Some(_), _) => {
                *slot = Some(progress);
                return shape(
                    self.poll_loop::<ONE_ATTEMPT, _, _>(slot, running, cancel, failed, cx),
                );
            }
            (None, stop) => Rest::NoOutcome(stop),
        };
        let turn = self.turn(slot.insert(progress), running.as_mut(), cancel.as_mut());
        let polled = match rest {
            Rest::Setback(outcome, verdict) => {
                Poll::Ready(turn.on_any_setback(Some(outcome), verdict.failure(), cx))
            }
            Rest::NoOutcome(stop) => turn.conclude((None, stop), cx),
        };
        match polled {
            Poll::Ready(None) => {
                shape(self.poll_loop::<ONE_ATTEMPT, _, _>(slot, running, cancel, None, cx))
            }
            polled => shape(polled),
        }
    }

    /// It takes a turn's parts one by one, because only an argument tells the compiler that nothing
    /// else writes to it.
    #[cfg_attr(not(target_os = "none"), inline(never), cold)]
    fn poll_loop<const ONE_ATTEMPT: bool, Op, C>(
        &mut self,
        slot: &mut Option<Progress>,
        running: Pin<&mut Running<Op, Alarm<S>>>,
        cancel: Pin<&mut C>,
        mut outcome: Last<Op>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<R::Output>>
    where
        S: Settings + Hooks<Op::Value, Op::Error>,
        Op: Operation,
        H: Hooks<Op::Value, Op::Error>,
        C: Cancel,
        R: Finish<Op::Value, Op::Error>,
    {
        let mut turn = self.turn(slot.get_or_insert_with(Progress::new), running, cancel);
        loop {
            let interest = turn.interest();
            if outcome.is_none() && turn.progress.is_waiting() {
                let output = ready!(turn.poll_wait(!FOR_SPEED, cx));
                if output.is_some() || ONE_ATTEMPT {
                    return Poll::Ready(output);
                }
            }
            let polled = match outcome.take() {
                None => turn.poll_operation(interest == Interest::All, cx),
                outcome => (outcome, None),
            };
            let output = match polled {
                (Some(outcome), _) if FOR_SPEED => turn.settle_in_line(outcome, interest, cx),
                polled => ready!(turn.reborrow().conclude(polled, cx)),
            };
            if output.is_some() {
                return Poll::Ready(output);
            }
        }
    }
}
