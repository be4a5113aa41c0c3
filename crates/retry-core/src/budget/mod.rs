//! The state that a retrier's calls share. `hold.rs` has one call's part.

mod balance;
pub(crate) mod hold;
mod lull;
pub(crate) mod tuning;

use crate::atomic::Word;
use crate::policy::setting::{InvalidSetting, invalid, valid};
use crate::time::Instant;
use balance::{Balance, TOKEN};
use lull::Lull;
use tuning::Tuning;

/// A shared allowance that keeps a crowd of retries from prolonging an outage.
///
/// It decides how many retries are sent, and never how soon a call gives up: a retry that it cannot
/// afford is held back for as long as the call's schedule allows. It never delays a first attempt.
/// It takes no lock, and a success on a healthy budget writes nothing. `docs/outages.md` has the rules.
#[derive(Debug)]
pub struct Budget {
    /// A packed [`Balance`].
    balance: Word,
    lull: Lull,
    pub(crate) capacity: u32,
    pub(crate) refill: u32,
    tuning: Tuning,
}

impl Budget {
    /// Ten tokens, full, with 0.3 earned by each success.
    ///
    /// Ten tokens are few enough that a fleet of a thousand clients cannot hold a server down
    /// with them. At 0.3, a backlog is released no faster than a busy server can take it.
    pub const fn new() -> Self {
        let (capacity, refill, tuning) = (10 * TOKEN, 3 * TOKEN / 10, Tuning::DEFAULT);
        Self { balance: Word::new(), lull: Lull::new(), capacity, refill, tuning }
    }

    /// How many tokens a full budget holds.
    ///
    /// # Panics
    /// Unless `tokens` is from 4 to 100,000.
    #[track_caller]
    pub const fn capacity(self, tokens: u32) -> Self {
        valid!(self.try_capacity(tokens))
    }

    /// [`capacity`](Self::capacity) for a value known only at run time.
    pub const fn try_capacity(self, tokens: u32) -> Result<Self, InvalidSetting> {
        match tokens {
            4..=100_000 => Ok(Self { capacity: tokens * TOKEN, ..self.fresh() }),
            _ => Err(invalid!("capacity", tokens, "from 4 to 100000")),
        }
    }

    /// How many tokens a success earns, to the nearest thousandth.
    ///
    /// # Panics
    /// Unless `tokens` is from 0.001 to 1,000.
    #[inline]
    #[track_caller]
    pub const fn refill(self, tokens: f64) -> Self {
        valid!(self.try_refill(tokens))
    }

    /// [`refill`](Self::refill) for a value known only at run time.
    #[inline]
    pub const fn try_refill(self, tokens: f64) -> Result<Self, InvalidSetting> {
        if !(tokens >= 0.001 && tokens <= 1000.0) {
            return Err(invalid!("refill", tokens, "from 0.001 to 1000"));
        }
        Ok(Self { refill: (tokens * TOKEN as f64 + 0.5) as u32, ..self.fresh() })
    }

    /// How many tokens a full budget holds.
    pub const fn get_capacity(&self) -> u32 {
        self.capacity / TOKEN
    }

    /// How many tokens a success earns.
    pub const fn get_refill(&self) -> f64 {
        self.refill as f64 / TOKEN as f64
    }

    /// A separate, full budget with the same settings.
    pub const fn fresh(&self) -> Self {
        Self { balance: Word::new(), lull: Lull::new(), ..*self }
    }

    /// The same with other constants, for the simulator.
    #[doc(hidden)]
    pub const fn tuned(&self, tuning: Tuning) -> Self {
        Self { tuning, ..self.fresh() }
    }

    /// The tokens left, for a gauge or a test. Those that time earns are added at the next failure.
    pub fn tokens(&self) -> f64 {
        f64::from(self.capacity - self.get().spent) / f64::from(TOKEN)
    }

    /// Whether a success would change nothing.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.balance.get() == 0
    }

    /// The server answered a call, which earns back a token for each of its `retries`.
    fn on_answer(&self, retries: u8, is_slow: bool, now: Instant) {
        let earned = self.refill + u32::from(retries) * TOKEN;
        let has_queue = self.update(|balance| {
            let has_queue = balance.on_answer(earned, is_slow, &self.tuning);
            balance.retries_needed = if has_queue { 0 } else { retries };
            has_queue
        });
        if has_queue {
            self.lull.interrupt(now, &self.tuning);
        }
    }

    /// The server failed, `gap` after its last failure. Returns whether that is the first sign of
    /// trouble on a full budget.
    fn on_failure(&self, retries: u8, timed_out: bool, is_alone: bool, gap: u32) -> bool {
        let cost = if timed_out && !is_alone { self.tuning.timeout_cost } else { 0 };
        let quiet_spans = gap / self.tuning.longest_lull;
        self.update(|balance| {
            balance.earn(quiet_spans * TOKEN);
            let is_first = balance.spent == 0 && quiet_spans > 0;
            balance.spent = (balance.spent + cost).min(self.capacity);
            balance.on_failure(timed_out);
            if timed_out || retries >= balance.retries_needed {
                balance.retries_needed = 0;
            }
            is_first
        })
    }

    fn get(&self) -> Balance {
        Balance::unpack(self.balance.get())
    }

    fn update<R>(&self, change: impl Fn(&mut Balance) -> R) -> R {
        self.balance.update(|word| {
            let mut balance = Balance::unpack(word);
            let result = change(&mut balance);
            (balance.pack(), result)
        })
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Budget {
    fn format(&self, f: defmt::Formatter<'_>) {
        let left = (self.capacity - self.get().spent) / TOKEN;
        defmt::write!(f, "Budget({} of {} tokens)", left, self.capacity / TOKEN);
    }
}
