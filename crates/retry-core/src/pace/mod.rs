//! Pacing: calls that share a rate limit take turns. `rate.rs` learns the limit.

mod overflow;
mod rate;

use core::task::Waker;
use core::time::Duration;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::time::{Instant, millis, secs};
use overflow::Sample;
use rate::Rate;

/// A longer hint counts as this long, so that a wrong one cannot stop a client for good.
const LONGEST_PAUSE: Duration = secs(3600);
/// A call that has been throttled twice leaves this much of a turn empty, so as not to be again.
const GAP: f64 = 0.5;
/// Turns are not lost to a timer that is this late.
const TIMER_SLACK: Duration = millis(4);

/// Spaces out the attempts of calls that share a rate limit. Clones share one queue.
///
/// It does nothing until an attempt is [throttled](crate::Kind::Throttled). Then every call waits out the hint,
/// and they take turns, oldest first, at a rate that it learns. Give it to
/// [`Retrier::pacer`](crate::Retrier::pacer), or drive it by hand: it reads no clock.
///
/// ```
/// use retry_core::{Instant, Pacer, secs};
///
/// let (pacer, t0) = (Pacer::new(), Instant::ZERO);
/// let mut first = pacer.join();
/// assert_eq!(first.ask(t0), None);
/// first.on_throttle(Some(secs(2)), t0);
///
/// let mut second = pacer.join();
/// assert!(second.ask(t0 + secs(1)).is_some());
/// assert_eq!(second.ask(t0 + secs(2)), None);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Pacer(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    rate: Rate,
    /// The waiting calls, oldest first.
    queue: VecDeque<Waiter>,
    calls: u64,
    next_turn: Instant,
    paused_until: Instant,
    /// How many more requests the server has said that it takes, and until when.
    quota: Option<(u64, Instant)>,
}

#[derive(Debug)]
struct Waiter {
    call: u64,
    /// How many turns it leaves empty before its own.
    gap: f64,
    waker: Waker,
}

impl Pacer {
    /// A pacer that has seen no throttle.
    pub fn new() -> Self {
        Self::default()
    }

    /// The requests a second that it lets through, or `None` until the first throttle.
    pub fn rate(&self) -> Option<f64> {
        self.lock().rate.get()
    }

    /// Begins one call's dealings with it.
    pub fn join(&self) -> Ticket {
        Ticket {
            pacer: self.clone(),
            call: None,
            request: Sample::default(),
            throttles: 0,
            is_queued: false,
        }
    }

    /// The server says that it takes `remaining` more requests until `reset` has passed. Calls
    /// beyond those wait for the reset.
    pub fn on_quota(&self, remaining: u64, reset: Duration, now: Instant) {
        let (mut state, end) = (self.lock(), now + reset.min(LONGEST_PAUSE));
        state.rate.on_allowed(remaining as f64 / reset.max(secs(1)).as_secs_f64());
        state.quota = Some(match state.quota {
            // Answers come out of order, and round the reset to whole seconds.
            Some((left, until)) if now < until && end <= until + secs(1) => {
                (left.min(remaining), until.min(end))
            }
            _ => (remaining, end),
        });
    }

    /// How long the server has asked every call to stay away.
    pub(crate) fn pause(&self, now: Instant) -> Duration {
        self.lock().pause_end() - now
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn pause_end(&self) -> Instant {
        match self.quota {
            Some((0, until)) => until.max(self.paused_until),
            _ => self.paused_until,
        }
    }

    fn interval(&self) -> Duration {
        self.rate.get().map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate))
    }

    /// How many calls are ahead of `call`.
    fn place(&self, call: u64) -> usize {
        self.queue.partition_point(|waiter| waiter.call < call)
    }

    /// Takes a call out of the queue. The one that is then first may be due sooner than it was told.
    fn leave(mut state: MutexGuard<'_, Self>, place: usize) {
        let _left = state.queue.remove(place);
        let first = state.queue.front().map(|waiter| waiter.waker.clone());
        drop(state);
        if let Some(waker) = first {
            waker.wake();
        }
    }
}

/// One call's place with a [`Pacer`], which its retries keep. Dropping it leaves the queue.
#[derive(Debug)]
pub struct Ticket {
    pacer: Pacer,
    /// The call's number, from its first `ask`.
    call: Option<u64>,
    /// Its last request.
    request: Sample,
    throttles: u32,
    is_queued: bool,
}

impl Ticket {
    /// Asks for a turn. `None` means that the attempt goes now. `Some` is the wait at the present
    /// rate. It is exact for the first call in the queue, and the others may be due sooner.
    #[must_use]
    pub fn ask(&mut self, now: Instant) -> Option<Duration> {
        self.poll(false, Waker::noop(), now)
    }

    /// The same, and `waker` is woken once the call is first. An attempt that `must_go` is counted
    /// and goes out of turn.
    pub(crate) fn poll(&mut self, must_go: bool, waker: &Waker, now: Instant) -> Option<Duration> {
        let mut state = self.pacer.lock();
        state.calls += 1;
        let call = *self.call.get_or_insert(state.calls);
        let (place, interval) = (state.place(call), state.interval());
        let gap = if self.throttles > 1 { GAP } else { 0.0 };
        let has_waited = core::mem::replace(&mut self.is_queued, true);
        if !has_waited {
            if state.queue.is_empty() {
                state.next_turn = state.next_turn.max(now);
            }
            state.queue.insert(place, Waiter { call, gap, waker: Waker::noop().clone() });
        }
        state.next_turn = state.next_turn.max(state.pause_end());
        // A call can pass those ahead once their turns have gone by, so none can block the queue.
        let ahead = interval.mul_f64(place as f64 + state.queue[0].gap);
        let wait = state.next_turn + ahead - now;
        if !wait.is_zero() && !must_go {
            state.queue[place].waker.clone_from(waker);
            return Some(wait);
        }
        let earliest = Instant::ZERO + (now - (Instant::ZERO + ahead + TIMER_SLACK));
        state.next_turn = state.next_turn.max(earliest) + interval.mul_f64(1.0 + gap);
        state.quota = state.quota.filter(|quota| now < quota.1);
        if let Some((remaining, _)) = &mut state.quota {
            *remaining = remaining.saturating_sub(1);
        }
        self.is_queued = false;
        // The rate grows only while it holds calls up, and not at the risk of a last attempt.
        self.request = state.rate.on_send(has_waited && gap == 0.0, now);
        State::leave(state, place);
        None
    }

    /// The server throttled this call's last attempt.
    pub fn on_throttle(&mut self, hint: Option<Duration>, now: Instant) {
        let (mut state, pause) = (self.pacer.lock(), hint.unwrap_or_default().min(LONGEST_PAUSE));
        self.throttles = self.throttles.saturating_add(1);
        state.rate.on_throttle(self.request, pause.as_secs_f64(), now);
        state.paused_until = state.paused_until.max(now + pause);
        state.next_turn = state.next_turn.max(state.rate.emptied_at() + state.interval());
        // Finding a slow limit takes several throttles, so calls with attempts to spare go first.
        if self.throttles > 1 && state.rate.is_guess() && !self.is_queued {
            self.call = None;
        }
    }

    pub(crate) fn pacer(&self) -> &Pacer {
        &self.pacer
    }

    /// Leaves the queue, and makes the ticket ready for a new call.
    pub(crate) fn reset(&mut self) {
        if let (Some(call), true) = (self.call.take(), core::mem::take(&mut self.is_queued)) {
            let state = self.pacer.lock();
            let place = state.place(call);
            State::leave(state, place);
        }
        self.throttles = 0;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.reset();
    }
}
