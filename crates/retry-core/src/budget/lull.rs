//! Notices when failures have stopped, which suggests that the server is back.
//!
//! Times here are in units of 2²⁰ ns, about a millisecond, and wrap after 52 days. The two words
//! are not updated together. They only time the probes, and the tokens stay exact.

use super::tuning::Tuning;
use crate::atomic::Word;
use crate::time::Instant;

#[derive(Debug)]
pub(super) struct Lull {
    /// The time of the last failure, and above it the usual gap between failures.
    failures: Word,
    /// The time of the last probe.
    probe: Word,
}

impl Lull {
    pub const fn new() -> Self {
        Self { failures: Word::new(), probe: Word::new() }
    }

    /// Notes a failure or a slow reply, and returns the time since the one before.
    pub fn interrupt(&self, now: Instant, tuning: &Tuning) -> u32 {
        self.failures.update(|word| {
            let (last, usual) = split(word);
            let gap = since(last, now);
            let is_new_run = gap > 2 * tuning.longest_lull;
            let usual = if is_new_run { tuning.longest_lull / 8 } else { (3 * usual + gap) / 4 };
            (u64::from(usual) << 32 | u64::from(last.wrapping_add(gap)), gap)
        })
    }

    /// The time of the last failure, which tells a call whether any has followed its own.
    pub fn last_failure(&self) -> u32 {
        split(self.failures.get()).0
    }

    /// Whether a lull is under way. It lasts at least `shortest` nanoseconds.
    pub fn has_begun(&self, shortest: u64, now: Instant, tuning: &Tuning) -> bool {
        let (last, usual) = split(self.failures.get());
        since(last, now) >= length(usual, shortest, tuning)
    }

    /// Claims the one probe that each lull's length allows.
    pub fn claim_probe(&self, shortest: u64, now: Instant, tuning: &Tuning) -> bool {
        let length = length(split(self.failures.get()).1, shortest, tuning);
        self.probe.update(|last| {
            let is_due = since(last as u32, now) >= length;
            (if is_due { stamp(now).into() } else { last }, is_due)
        })
    }
}

fn length(usual_gap: u32, shortest: u64, tuning: &Tuning) -> u32 {
    let length = u64::from(usual_gap * tuning.lull_gaps).max(shortest >> 20);
    length.clamp(1, tuning.longest_lull.into()) as u32
}

fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// The offset makes a new word's zero a time long before the clock's origin.
fn stamp(now: Instant) -> u32 {
    ((now.as_nanos() >> 20) as u32).wrapping_add(1 << 31)
}

/// It is zero for a time up to a minute ahead, which a thread that read the clock later has stored.
fn since(then: u32, now: Instant) -> u32 {
    let gap = stamp(now).wrapping_sub(then);
    if gap > u32::MAX - 60_000 { 0 } else { gap }
}
