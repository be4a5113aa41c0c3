//! Notices when failures have stopped, which suggests that the server is back.
//!
//! Times here are in [`coarse`](crate::time::coarse) units. The words are not updated together. They only time the
//! probes, and the tokens stay exact.

use super::tuning::Tuning;
use crate::atomic::Word32;
use crate::time::Instant;

#[derive(Debug)]
pub(super) struct Lull {
    pub last_failure: Moment,
    /// When the last request that got a fast answer was sent. A budget at rest does not note this.
    pub last_answered: Moment,
    last_probe: Moment,
    /// A moving average of the gaps between failures.
    usual_gap: Word32,
}

impl Lull {
    pub const fn new() -> Self {
        Self {
            last_failure: Moment::new(),
            last_answered: Moment::new(),
            last_probe: Moment::new(),
            usual_gap: Word32::new(),
        }
    }

    /// Notes a failure or a slow reply, and returns the time since the one before.
    pub fn interrupt(&self, now: Instant, tuning: &Tuning) -> u32 {
        let gap = self.last_failure.set(now);
        self.usual_gap.update(|usual| {
            if gap > 2 * tuning.longest_lull {
                return (tuning.first_gap, ());
            }
            ((usual * (256 - tuning.weight) + gap * tuning.weight) / 256, ())
        });
        gap
    }

    /// How long failures must stop for, to be a lull.
    pub fn length(&self, is_up: bool, now: Instant, tuning: &Tuning) -> u32 {
        let length = (self.usual_gap.get() * tuning.lull_gaps).min(tuning.longest_lull);
        // Between the answers of a server that is up, failures never stop for long.
        let unanswered = (self.last_answered.age(now) / 256).saturating_mul(tuning.lull_share);
        if is_up { length.min(unanswered) } else { length }
    }

    /// Whether a lull of `length` is under way.
    pub fn has_begun(&self, length: u32, now: Instant) -> bool {
        self.last_failure.age(now) >= length
    }

    /// Claims the one probe that each `length` allows.
    pub fn claim_probe(&self, length: u32, now: Instant) -> bool {
        self.last_probe.0.update(|last| {
            let is_due = since(last, now) >= length;
            (if is_due { stamp(now) } else { last }, is_due)
        })
    }
}

/// When something last happened. At first, that is long ago.
#[derive(Debug)]
pub(super) struct Moment(Word32);

impl Moment {
    pub const fn new() -> Self {
        Self(Word32::new())
    }

    /// A value that changes whenever the moment does.
    pub fn get(&self) -> u32 {
        self.0.get()
    }

    /// Moves it on to `now`, and returns by how much.
    pub fn set(&self, now: Instant) -> u32 {
        self.0.update(|last| (last.wrapping_add(since(last, now)), since(last, now)))
    }

    pub fn age(&self, now: Instant) -> u32 {
        since(self.0.get(), now)
    }
}

/// The offset makes a new word's zero a time long before the clock's origin.
fn stamp(now: Instant) -> u32 {
    now.stamp().wrapping_add(1 << 31)
}

/// It is zero for a time up to a minute ahead, which a thread that read the clock later has stored.
fn since(then: u32, now: Instant) -> u32 {
    let gap = stamp(now).wrapping_sub(then);
    if gap > u32::MAX - 60_000 { 0 } else { gap }
}
