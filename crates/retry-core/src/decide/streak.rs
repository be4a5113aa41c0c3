use super::atomic::Note;
use super::time::Instant;

/// Times here are in units of 2²⁰ ns, about a millisecond. They wrap after 52 days.
const SHIFT: u32 = 20;
const SECOND: u32 = 954;
/// After this long with no failure and no wait, the next failure starts the clock afresh.
const FORGET: i32 = 10 * SECOND as i32;

/// The timing of a run of failures with no success among them.
#[derive(Debug)]
pub(crate) struct Streak {
    since: Note,
    /// The last failure, or the end of the last wait if that is later.
    busy_until: Note,
}

#[derive(Clone, Copy)]
pub(crate) struct Standing {
    /// The run has lasted too long to be a blip.
    pub lasting: bool,
    /// Some call is waiting to retry.
    pub crowded: bool,
}

impl Streak {
    pub const fn new() -> Self {
        Self { since: Note::new(), busy_until: Note::new() }
    }

    /// A blip lasts at most a second, or the policy's `first_delay` if that is longer.
    #[inline]
    pub fn on_failure(&self, begins: bool, first_delay: u64, now: Instant) -> Standing {
        let now = units(now);
        let ahead = self.busy_until.get().wrapping_sub(now) as i32;
        let begins = begins || ahead < -FORGET;
        if begins {
            self.since.set(now);
        }
        let crowded = ahead > 0 && !begins;
        if !crowded {
            self.busy_until.set(now);
        }
        // Signed, because another thread may have read the clock after this one did.
        let age = now.wrapping_sub(self.since.get()) as i32;
        Standing { lasting: age > SECOND as i32 && age as u64 > first_delay >> SHIFT, crowded }
    }

    #[inline]
    pub fn on_wait(&self, end: Instant) {
        if units(end).wrapping_sub(self.busy_until.get()) as i32 > 0 {
            self.busy_until.set(units(end));
        }
    }
}

#[inline]
fn units(instant: Instant) -> u32 {
    (instant.as_nanos() >> SHIFT) as u32
}
