//! The state that a retrier's calls share. `hold.rs` has one call's part.

mod health;
pub(crate) mod hold;
mod lull;
pub(crate) mod tuning;

use crate::atomic::Word32;
use crate::policy::setting::{InvalidSetting, invalid, valid};
use crate::time::Instant;
use health::Health;
use lull::Lull;
use tuning::Tuning;

/// Amounts are in thousandths of a token.
const TOKEN: u32 = 1000;

/// A shared allowance that keeps a crowd of retries from prolonging an outage.
///
/// It decides how many retries are sent, and never how soon a call gives up: a retry that it cannot
/// afford is held back for as long as the call's schedule allows. It never delays a first attempt.
/// It takes no lock, and a success on a healthy budget writes nothing. `docs/outages.md` has the rules.
#[derive(Debug)]
pub struct Budget {
    /// What is missing from a full budget, including the tokens of retries under way.
    spent: Word32,
    /// A packed [`Health`].
    health: Word32,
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
        Self::full(10 * TOKEN, 3 * TOKEN / 10, Tuning::DEFAULT)
    }

    const fn full(capacity: u32, refill: u32, tuning: Tuning) -> Self {
        let (spent, health) = (Word32::new(), Word32::new());
        Self { spent, health, lull: Lull::new(), capacity, refill, tuning }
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
        Self::full(self.capacity, self.refill, self.tuning)
    }

    /// The same with other constants, for the simulator.
    #[doc(hidden)]
    pub const fn tuned(&self, tuning: Tuning) -> Self {
        Self { tuning, ..self.fresh() }
    }

    /// The tokens left, for a gauge or a test. Those that time earns are added at the next failure.
    pub fn tokens(&self) -> f64 {
        f64::from(self.capacity - self.spent.get()) / f64::from(TOKEN)
    }

    /// Whether a success would change nothing.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.spent.get() | self.health.get() == 0
    }

    /// The server answered what was sent at `sent`. That earns back a token for each of the call's
    /// `retries`.
    fn on_answer(&self, retries: u8, is_slow: bool, sent: Instant, now: Instant) {
        let mut earned = self.refill + u32::from(retries) * TOKEN;
        if self.update_health(|health| health.on_answer(retries, is_slow, &self.tuning)) {
            earned = earned * self.tuning.slow_earns / 256;
            self.lull.interrupt(now, &self.tuning);
        } else if !is_slow {
            self.lull.last_answered.set(sent);
        }
        self.earn(earned);
    }

    /// The server failed, `gap` after its last failure. Returns whether that is the first sign of
    /// trouble on a full budget.
    fn on_failure(&self, retries: u8, is_silence: bool, is_alone: bool, gap: u32) -> bool {
        let quiet_spans = gap / self.tuning.longest_lull;
        let is_first = self.earn(quiet_spans * TOKEN) && quiet_spans > 0;
        if is_silence && !is_alone {
            self.spent.update(|spent| ((spent + self.tuning.silence_cost).min(self.capacity), ()));
        }
        self.update_health(|health| health.on_failure(retries, is_silence, &self.tuning));
        is_first
    }

    /// Takes a token, if there is one.
    fn take_token(&self) -> bool {
        self.spent.update(|spent| {
            let can_take = spent + TOKEN <= self.capacity;
            (if can_take { spent + TOKEN } else { spent }, can_take)
        })
    }

    /// Returns whether the budget is then full.
    fn earn(&self, amount: u32) -> bool {
        let is_full = self.spent.update(|spent| (spent.saturating_sub(amount), spent <= amount));
        if is_full {
            self.update_health(|health| health.has_varied = false);
        }
        is_full
    }

    fn update_health<R>(&self, change: impl Fn(&mut Health) -> R) -> R {
        self.health.update(|word| {
            let mut health = Health::unpack(word);
            let result = change(&mut health);
            (health.pack(), result)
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
        let left = (self.capacity - self.spent.get()) / TOKEN;
        defmt::write!(f, "Budget({} of {} tokens)", left, self.capacity / TOKEN);
    }
}
