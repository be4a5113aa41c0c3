//! What a budget has lately heard from the server. It fits one atomic word, which is zero at rest.

use super::tuning::Tuning;

#[derive(Clone, Copy)]
pub(super) struct Health {
    /// A moving average of the share of attempts that failed or were slow, in 256ths.
    pub failing: u8,
    /// How many retries the last answer took, unless that many have since failed to get one.
    pub retries_needed: u8,
    /// How many first attempts have failed since the last answer or retry.
    unretried: u8,
    /// How often a fast answer has followed a failure, since the last sign of a queue. It stops at 15.
    recoveries: u8,
    has_just_failed: bool,
    /// An attempt has met silence, and the server has not answered since.
    pub is_silent: bool,
    /// There has been a fast answer or a silence, so a slow answer suggests a queue. Otherwise the
    /// server may always be that slow.
    pub has_varied: bool,
}

impl Health {
    pub fn unpack(word: u32) -> Self {
        let [failing, retries_needed, unretried, rest] = word.to_le_bytes();
        let [has_just_failed, is_silent, has_varied] = [16, 32, 64].map(|bit| rest & bit != 0);
        let recoveries = rest & 15;
        Self {
            failing,
            retries_needed,
            unretried,
            recoveries,
            has_just_failed,
            is_silent,
            has_varied,
        }
    }

    pub fn pack(self) -> u32 {
        let flags = [self.has_just_failed, self.is_silent, self.has_varied].map(u8::from);
        let rest = self.recoveries + 16 * flags[0] + 32 * flags[1] + 64 * flags[2];
        u32::from_le_bytes([self.failing, self.retries_needed, self.unretried, rest])
    }

    /// Whether failures and answers alternate, which neither an outage nor an overload makes them do.
    pub fn is_flaky(&self, tuning: &Tuning) -> bool {
        u32::from(self.recoveries) >= tuning.flaky_after
    }

    /// Claims the one retry that shows whether only first attempts fail.
    pub fn claim_retry(&mut self, tuning: &Tuning) -> bool {
        let is_due = u32::from(self.unretried) >= tuning.retry_after;
        if is_due {
            self.unretried = 0;
        }
        is_due
    }

    /// A call was answered after `retries`. Returns whether the answer suggests a queue.
    pub fn on_answer(&mut self, retries: u8, is_slow: bool, tuning: &Tuning) -> bool {
        let has_queue = is_slow && self.has_varied;
        if has_queue {
            self.worsen(tuning.weight);
            self.retries_needed = 0;
        } else {
            self.failing -= (u32::from(self.failing) * tuning.weight).div_ceil(256) as u8;
            self.retries_needed = retries;
        }
        let recoveries = (self.recoveries + u8::from(self.has_just_failed)).min(15);
        self.recoveries = if has_queue || self.failing == 0 { 0 } else { recoveries };
        self.unretried = 0;
        self.has_just_failed = false;
        self.is_silent = false;
        self.has_varied |= !is_slow;
        has_queue
    }

    /// A call's attempt failed, after `retries` that had failed too.
    pub fn on_failure(&mut self, retries: u8, is_silence: bool, tuning: &Tuning) {
        self.worsen(if is_silence { tuning.silence_weight } else { tuning.weight });
        if retries >= self.retries_needed || (is_silence && !self.is_flaky(tuning)) {
            self.retries_needed = 0;
        }
        self.unretried = if retries == 0 { self.unretried.saturating_add(1) } else { 0 };
        self.has_just_failed = true;
        self.is_silent = is_silence;
        self.has_varied |= is_silence;
    }

    fn worsen(&mut self, weight: u32) {
        self.failing += (u32::from(u8::MAX - self.failing) * weight / 256) as u8;
    }
}
