//! Every function here is `#[inline]`, so that only the programs that use it pay to compile it.

use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::vec::Vec;

use crate::time::Instant;
use crate::timer::{BlockingTimer, Timer};

/// A timer in invented time, for tests. Clones share one clock, which starts at [`Instant::ZERO`].
///
/// ```
/// use retry_core::{Jitter, MockTimer, Policy, Retrier, secs};
///
/// let timer = MockTimer::auto();
/// let retrier = Retrier::new(Policy::new().jitter(Jitter::None), timer.clone(), 1);
/// let call = retrier.run(|| async { Err::<(), _>("down") }).detailed();
///
/// assert_eq!(pollster::block_on(call).unwrap_err().attempts(), 3);
/// assert_eq!(timer.waits(), [secs(1), secs(2)]);
/// ```
#[derive(Clone, Debug)]
pub struct MockTimer(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    now: Instant,
    auto: bool,
    /// By end, then by order of creation.
    sleepers: BTreeMap<(Instant, u64), Waker>,
    created: u64,
    /// How often the earliest sleep has been polled since the sleepers last changed.
    idle_polls: u32,
    waits: Vec<Duration>,
}

impl MockTimer {
    /// A clock that moves only by [`advance`](Self::advance).
    #[inline]
    pub fn manual() -> Self {
        Self(Arc::default())
    }

    /// A clock that jumps to the end of the earliest sleep, once that sleep has been polled 32
    /// times with no other sleep beginning or ending. Until then it keeps yielding.
    ///
    /// It cannot see real I/O, so under an attempt timeout an operation should wait only on
    /// [`sleep`](Self::sleep).
    #[inline]
    pub fn auto() -> Self {
        Self(Arc::new(Mutex::new(State { auto: true, ..State::default() })))
    }

    /// Moves the clock forward, and wakes the sleeps that are then due.
    #[inline]
    pub fn advance(&self, duration: Duration) {
        let mut state = self.state();
        state.now = state.now + duration;
        let due = state.sleepers.range(..=(state.now, u64::MAX));
        let due: Vec<_> = due.map(|(_, waker)| waker.clone()).collect();
        drop(state);
        due.into_iter().for_each(Waker::wake);
    }

    /// The time since the clock started.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        self.state().now - Instant::ZERO
    }

    /// The calls' own sleeps that have run to their end: each wait, and each timeout that fired.
    #[inline]
    pub fn waits(&self) -> Vec<Duration> {
        self.state().waits.clone()
    }

    /// The time until the earliest sleep ends, or `None` if nothing is sleeping.
    #[inline]
    pub fn next_wake(&self) -> Option<Duration> {
        let state = self.state();
        state.sleepers.keys().next().map(|&(end, _)| end - state.now)
    }

    /// Lets an operation take invented time. It is left out of [`waits`](Self::waits).
    #[inline]
    pub fn sleep(&self, duration: Duration) -> MockSleep {
        let mut sleep = self.sleep_until(Timer::now(self) + duration);
        sleep.recorded = None;
        sleep
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Timer for MockTimer {
    type Sleep = MockSleep;

    #[inline]
    fn now(&self) -> Instant {
        self.state().now
    }

    #[inline]
    fn sleep_until(&self, end: Instant) -> MockSleep {
        let mut state = self.state();
        state.created += 1;
        MockSleep {
            timer: self.clone(),
            key: (end, state.created),
            recorded: Some(end - state.now),
        }
    }
}

/// A blocking wait always moves the clock, since nobody else could.
impl BlockingTimer for MockTimer {
    #[inline]
    fn now(&self) -> Instant {
        Timer::now(self)
    }

    #[inline]
    fn block_until(&self, end: Instant) {
        let wait = end - Timer::now(self);
        self.state().waits.push(wait);
        self.advance(wait);
    }
}

/// A sleep on a [`MockTimer`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct MockSleep {
    timer: MockTimer,
    key: (Instant, u64),
    recorded: Option<Duration>,
}

impl Future for MockSleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { timer, key, recorded } = self.get_mut();
        let mut state = timer.state();
        let joins = state.sleepers.insert(*key, cx.waker().clone()).is_none();
        let leads = state.auto && state.sleepers.keys().next() == Some(key);
        state.idle_polls = if joins { 0 } else { state.idle_polls + u32::from(leads) };
        if leads && state.idle_polls >= 32 {
            state.now = state.now.max(key.0);
        }
        if state.now >= key.0 {
            state.waits.extend(recorded.take());
            leave(state, key);
            return Poll::Ready(());
        }
        drop(state);
        if leads {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for MockSleep {
    #[inline]
    fn drop(&mut self) {
        leave(self.timer.state(), &self.key);
    }
}

/// Removes a sleeper. On an automatic clock, it is then the next one's turn.
#[inline]
fn leave(mut state: MutexGuard<'_, State>, key: &(Instant, u64)) {
    let passes_turn = state.sleepers.remove(key).is_some() && state.auto;
    state.idle_polls = 0;
    let next = state.sleepers.values().next().filter(|_| passes_turn).cloned();
    drop(state);
    if let Some(next) = next {
        next.wake();
    }
}
