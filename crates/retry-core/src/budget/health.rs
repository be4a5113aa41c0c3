//! What a budget has lately heard from the server. It fits one atomic word, which is zero at rest.

use super::tuning::Tuning;

#[derive(Clone, Copy)]
pub(super) struct Health {
    /// A moving average of the share of attempts that failed or were slow, in 256ths.
    pub failing: u8,
    /// How many retries the last answer took, unless that many have since failed to get one.
    pub retries_needed: u8,
    /// An attempt has met silence, and the server has not answered since.
    pub is_silent: bool,
    /// There has been a fast answer or a silence, so a slow answer suggests a queue. Otherwise the
    /// server may always be that slow.
    pub has_varied: bool,
}

impl Health {
    pub fn unpack(word: u32) -> Self {
        let [failing, retries_needed, is_silent, has_varied] = word.to_le_bytes();
        Self { failing, retries_needed, is_silent: is_silent != 0, has_varied: has_varied != 0 }
    }

    pub fn pack(self) -> u32 {
        let Self { failing, retries_needed, is_silent, has_varied } = self;
        u32::from_le_bytes([failing, retries_needed, is_silent.into(), has_varied.into()])
    }

    /// A call was answered after `retries`. Returns whether the answer suggests a queue.
    pub fn on_answer(&mut self, retries: u8, is_slow: bool, tuning: &Tuning) -> bool {
        let has_queue = is_slow && self.has_varied;
        self.is_silent = false;
        self.has_varied |= !is_slow;
        if has_queue {
            self.worsen(tuning.weight);
            self.retries_needed = 0;
        } else {
            self.failing -= (u32::from(self.failing) * tuning.weight).div_ceil(256) as u8;
            self.retries_needed = retries;
        }
        has_queue
    }

    /// A call's attempt failed, after `retries` that had failed too.
    pub fn on_failure(&mut self, retries: u8, is_silence: bool, tuning: &Tuning) {
        self.is_silent = is_silence;
        self.has_varied |= is_silence;
        self.worsen(if is_silence { tuning.silence_weight } else { tuning.weight });
        if is_silence || retries >= self.retries_needed {
            self.retries_needed = 0;
        }
    }

    fn worsen(&mut self, weight: u32) {
        self.failing += (u32::from(u8::MAX - self.failing) * weight / 256) as u8;
    }
}
