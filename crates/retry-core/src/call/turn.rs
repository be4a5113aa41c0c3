//! The wait before an attempt, in a call that has a [`Pacer`](crate::Pacer).

use core::future::poll_fn;
use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker, ready};

use super::config::Config;
use super::driver::{CallGuard, Driver};
use super::future::SleepOf;
use super::result::Ended;
use super::signals::Sleep;
use crate::failure::{Failure, Kind};
use crate::observer::CallObserver;
use crate::report::StopReason;
use crate::time::{Instant, nanos};

impl<C: Config<Error = E>, K, O: CallObserver<E>, R, E> Driver<C, K, O, R> {
    /// Asks for the next attempt's turn. `Some` is when to ask again, unless `waker` is woken first.
    fn ask_turn<T>(&mut self, waker: &Waker) -> ControlFlow<Ended<T, E>, Option<Instant>> {
        let (now, CallGuard { config, state, .. }) = (self.now(), &mut self.call);
        let (max_delay, time_to_wait) = state.await_turn(config.policy(), now);
        let Some(ticket) = config.ticket() else { return Continue(None) };
        // A retry has dropped its last outcome, so it has to go.
        let is_retry = state.attempts > 0;
        let Some(wait) = ticket.poll(is_retry && time_to_wait == 0, waker, now) else {
            return Continue(None);
        };
        let (pause, throttled) = (ticket.pacer().pause(now), Failure::transient(Kind::Throttled));
        let (reason, failure) = if !is_retry && nanos(pause) > max_delay.min(time_to_wait) {
            (StopReason::Hint, throttled.with_hint(pause))
        } else if time_to_wait == 0 {
            (StopReason::Pacing, throttled)
        } else {
            return Continue(Some(now.plus(nanos(wait).min(time_to_wait).min(max_delay))));
        };
        state.on_no_turn();
        Break(self.stop(None, reason, Some(failure)))
    }

    /// Waits until the next attempt may begin, for a front end that takes the steps by itself.
    pub async fn wait_for_turn<T>(&mut self) -> ControlFlow<Ended<T, E>> {
        if self.call.config.ticket().is_none() {
            return Continue(());
        }
        let mut sleep = pin!(Sleep::new());
        poll_fn(|cx| self.poll_turn(sleep.as_mut(), cx)).await
    }

    /// Ready once the next attempt may begin.
    #[cold]
    pub(super) fn poll_turn<T>(
        &mut self,
        mut sleep: Pin<&mut Sleep<SleepOf<C>>>,
        cx: &mut Context<'_>,
    ) -> Poll<ControlFlow<Ended<T, E>>> {
        loop {
            sleep.as_mut().clear();
            match self.ask_turn(cx.waker()) {
                Continue(Some(end)) => {
                    ready!(sleep.as_mut().poll_until(self.call.config.clock(), end, cx));
                }
                done => return Poll::Ready(done.map_continue(drop)),
            }
        }
    }
}
