use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::time::Instant;

/// Times here are in units of 2²⁰ ns, about a millisecond. They wrap after 52 days.
const SHIFT: u32 = 20;
const SECOND: u32 = 954;
/// After this long with no failure and no wait, the next failure starts the clock afresh.
const FORGET: i32 = 10 * SECOND as i32;

/// This many failures in a row, over longer than a blip, are an outage.
const OUTAGE: u32 = 4;

/// A run of failures with no success among them.
#[derive(Debug)]
pub(crate) struct Streak {
    /// Counted up to [`OUTAGE`].
    failures: AtomicU32,
    since: AtomicU32,
    /// The last failure, or the end of the last wait if that is later.
    busy_until: AtomicU32,
}

#[derive(Clone, Copy)]
pub(crate) struct Standing {
    /// The run is too long to be bad luck, and too old to be a blip.
    pub outage: bool,
    /// Some call is waiting to retry.
    pub crowded: bool,
}

impl Streak {
    pub const fn new() -> Self {
        Self {
            failures: AtomicU32::new(0),
            since: AtomicU32::new(0),
            busy_until: AtomicU32::new(0),
        }
    }

    #[inline]
    pub fn failures(&self) -> u32 {
        self.failures.load(Relaxed)
    }

    #[inline]
    pub fn on_success(&self) {
        self.failures.store(0, Relaxed);
    }

    /// A blip lasts at most a second, or the policy's `first_delay` if that is longer.
    #[inline]
    pub fn on_failure(&self, first_delay: u64, now: Instant) -> Standing {
        let (now, failures) = (units(now), OUTAGE.min(self.failures() + 1));
        self.failures.store(failures, Relaxed);
        let ahead = self.busy_until.load(Relaxed).wrapping_sub(now) as i32;
        let begins = failures == 1 || ahead < -FORGET;
        if begins {
            self.since.store(now, Relaxed);
        }
        let crowded = ahead > 0 && !begins;
        if !crowded {
            self.busy_until.store(now, Relaxed);
        }
        // Signed, because another thread may have read the clock after this one did.
        let age = now.wrapping_sub(self.since.load(Relaxed)) as i32;
        let lasting = age > SECOND as i32 && age as u64 > first_delay >> SHIFT;
        Standing { outage: lasting && failures == OUTAGE, crowded }
    }

    #[inline]
    pub fn on_wait(&self, end: Instant) {
        if units(end).wrapping_sub(self.busy_until.load(Relaxed)) as i32 > 0 {
            self.busy_until.store(units(end), Relaxed);
        }
    }
}

#[inline]
fn units(instant: Instant) -> u32 {
    (instant.as_nanos() >> SHIFT) as u32
}
