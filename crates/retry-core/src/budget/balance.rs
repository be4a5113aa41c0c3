//! A budget's tokens, and what it has lately heard from the server. It fits one atomic word, which
//! is zero at rest.

use super::tuning::Tuning;

/// Amounts are in thousandths of a token.
pub(super) const TOKEN: u32 = 1000;

#[derive(Clone, Copy)]
pub(super) struct Balance {
    /// What is missing from a full budget, including the tokens of retries under way.
    pub spent: u32,
    /// A moving average of the share of attempts that failed or were slow, in 256ths.
    pub failing: u8,
    /// How many retries the last answer took, unless that many have since failed to get one.
    pub retries_needed: u8,
    /// An attempt has timed out, and the server has not answered since.
    pub is_silent: bool,
    /// There has been a fast answer or a timeout, so a slow answer suggests a queue. Otherwise the
    /// server may always be that slow.
    has_varied: bool,
}

impl Balance {
    pub fn unpack(word: u64) -> Self {
        let [_, _, _, _, failing, is_silent, has_varied, retries_needed] = word.to_le_bytes();
        Self {
            spent: word as u32,
            failing,
            retries_needed,
            is_silent: is_silent != 0,
            has_varied: has_varied != 0,
        }
    }

    pub fn pack(self) -> u64 {
        let (is_silent, has_varied) = (self.is_silent.into(), self.has_varied.into());
        u64::from_le_bytes([0, 0, 0, 0, self.failing, is_silent, has_varied, self.retries_needed])
            | u64::from(self.spent)
    }

    /// Returns whether the answer suggests a queue.
    pub fn on_answer(&mut self, earned: u32, is_slow: bool, tuning: &Tuning) -> bool {
        let has_queue = is_slow && self.has_varied;
        self.is_silent = false;
        self.has_varied |= !is_slow;
        if has_queue {
            self.failing += (u8::MAX - self.failing) / 4;
            self.earn(earned * tuning.slow_earns / 256);
        } else {
            self.failing -= self.failing.div_ceil(4);
            self.earn(earned);
        }
        has_queue
    }

    pub fn on_failure(&mut self, timed_out: bool) {
        self.is_silent = timed_out;
        self.failing += (u8::MAX - self.failing) / if timed_out { 2 } else { 4 };
        self.has_varied |= timed_out;
    }

    /// Takes a token, if there is one.
    pub fn take_token(&mut self, capacity: u32) -> bool {
        let can_take = self.spent + TOKEN <= capacity;
        if can_take {
            self.spent += TOKEN;
        }
        can_take
    }

    pub fn earn(&mut self, amount: u32) {
        self.spent = self.spent.saturating_sub(amount);
        self.has_varied &= self.spent > 0;
    }
}
