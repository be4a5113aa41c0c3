mod streak;

use crate::atomic::Word;
use crate::policy::setting::{InvalidSetting, invalid, valid};
use crate::time::Instant;
use streak::{Standing, Streak};

/// Amounts are in thousandths of a token.
const TOKEN: u32 = 1000;
const TIMEOUT_COST: u32 = 2 * TOKEN;
/// What a refusal or postponement earns, so that a drained client still probes.
const TRICKLE: u32 = TOKEN / 50;

const TRIPPED: u32 = 1 << 31;

/// Only this many of a call's retries are charged or refused.
pub(crate) const GOVERNED_RETRIES: u32 = 2;

/// A shared allowance that keeps a crowd of retries from prolonging an outage.
///
/// Failed retries drain it and successes refill it. It never gates a first attempt, and a lone
/// call on a full budget gets its whole schedule. It takes no lock, and a
/// success on a full budget writes nothing. `docs/outages.md` has the rules.
#[derive(Debug)]
pub struct Budget {
    /// The tokens missing from a full budget, and the [`TRIPPED`] bit.
    state: Word,
    streak: Streak,
    pub(crate) capacity: u32,
    pub(crate) refill: u32,
}

/// A failed call's request to retry.
pub(crate) struct Ask {
    pub timed_out: bool,
    /// It is the call's first failure, and the server gave no hint.
    pub newcomer: bool,
    pub first_delay: u64,
    pub now: Instant,
    pub wait_end: Instant,
}

/// What a retry has at stake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stake {
    None,
    /// It is waiting, and the budget has a say when the wait ends.
    Unsettled,
    /// It pays if it fails.
    Owed,
    /// It has paid, and is refunded if it succeeds.
    Paid,
}

impl Budget {
    /// Ten tokens, full, with 0.3 earned by each success.
    ///
    /// Ten tokens are few enough that a fleet of a thousand clients cannot hold a server down
    /// with them. At 0.3, a lossy network does not drain them.
    pub const fn new() -> Self {
        Self {
            state: Word::new(),
            streak: Streak::new(),
            capacity: 10 * TOKEN,
            refill: 3 * TOKEN / 10,
        }
    }

    /// How many tokens a full budget holds.
    ///
    /// # Panics
    /// Unless `tokens` is from 4, which a lone call can need, to 100,000.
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
        Self {
            state: Word::new(),
            streak: Streak::new(),
            capacity: self.capacity,
            refill: self.refill,
        }
    }

    /// The tokens left, for a gauge or a test.
    pub fn tokens(&self) -> f64 {
        f64::from(self.balance(self.state.get() as u32)) / f64::from(TOKEN)
    }

    /// Whether a success would change nothing.
    #[inline]
    pub(crate) fn is_healthy(&self) -> bool {
        (self.state.get() as u32) | self.streak.failures() == 0
    }

    pub(crate) fn on_success(&self, stake: Stake, after_timeout: bool) {
        if self.is_healthy() {
            return;
        }
        let earned = self.refill + if stake == Stake::Paid { cost(after_timeout) } else { 0 };
        self.update(|state| ((state & !TRIPPED).saturating_sub(earned), ()));
        self.streak.on_success();
    }

    /// Collects from a failed retry that had not prepaid.
    #[inline]
    pub(crate) fn collect(&self, after_timeout: bool) {
        self.update(|state| (state + cost(after_timeout).min(self.balance(state)), ()));
    }

    /// Asked at a failure, while the call still holds its outcome.
    #[inline]
    pub(crate) fn refuses(&self, ask: &Ask) -> bool {
        let Standing { outage, crowded } = self.streak.on_failure(ask.first_delay, ask.now);
        let refused = self.update(|state| {
            let short = self.balance(state) < cost(ask.timed_out);
            match short && (ask.timed_out || outage || state & TRIPPED != 0) {
                true => ((state | TRIPPED) - TRICKLE, true),
                false => (state, outage && crowded && ask.newcomer),
            }
        });
        if !refused {
            self.streak.on_wait(ask.wait_end);
        }
        refused
    }

    /// Asked when a wait ends. `None` postpones the retry to the next slot of its schedule.
    #[inline]
    pub(crate) fn admit(&self, after_timeout: bool, can_postpone: bool) -> Option<Stake> {
        self.update(|state| {
            let (balance, cost) = (self.balance(state), cost(after_timeout));
            if balance > self.capacity / 2 {
                (state, Some(Stake::Owed))
            } else if balance >= cost {
                (state + cost, Some(Stake::Paid))
            } else if can_postpone && !after_timeout {
                (state - TRICKLE, None)
            } else {
                (state | TRIPPED, Some(Stake::Owed))
            }
        })
    }

    fn update<R>(&self, change: impl Fn(u32) -> (u32, R)) -> R {
        self.state.update(|word| {
            let (state, result) = change(word as u32);
            (state.into(), result)
        })
    }

    #[inline]
    fn balance(&self, state: u32) -> u32 {
        self.capacity - (state & !TRIPPED)
    }
}

#[inline]
fn cost(after_timeout: bool) -> u32 {
    if after_timeout { TIMEOUT_COST } else { TOKEN }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Budget {
    fn format(&self, f: defmt::Formatter<'_>) {
        let left = self.balance(self.state.get() as u32) / TOKEN;
        defmt::write!(f, "Budget({} of {} tokens)", left, self.capacity / TOKEN);
    }
}
