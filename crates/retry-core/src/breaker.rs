use core::ops::Deref;
use core::time::Duration;

use crate::atomic::Word64;
use crate::failure::{Failure, Kind};
use crate::policy::jitter::mix;
use crate::policy::setting::{InvalidSetting, invalid, valid};
use crate::time::{Instant, coarse, nanos};

/// The state of a [`Breaker`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Circuit {
    /// Calls go through, and their outcomes are counted.
    Closed,
    /// Calls are rejected until the cool-down ends.
    Open,
    /// A few probes go through. If all succeed it closes, and if one fails it opens.
    // Keep it last: `Metrics` sizes a table by it.
    HalfOpen,
}

impl Circuit {
    /// A name for logs and metrics, such as `half_open`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
        }
    }
}

/// A circuit breaker: it rejects calls at once while most recent ones have failed.
///
/// It belongs outside retry, where it counts final outcomes. Only an
/// [operational](Kind::is_operational) failure counts against it, and an abort does not count at
/// all. It reads no clock, and its whole state is one atomic word.
///
/// ```
/// use retry_core::{Breaker, Failure, Instant, secs};
///
/// let (breaker, t0) = (Breaker::new().min_calls(1), Instant::ZERO);
/// breaker.admit(t0).unwrap().record(Some(Failure::timeout()), t0);
/// assert_eq!(breaker.admit(t0 + secs(2)).unwrap_err(), secs(3));
/// ```
#[derive(Debug)]
pub struct Breaker {
    state: Word64,
    /// In thousandths.
    failure_rate: u32,
    min_calls: u16,
    probes: u16,
    window: u64,
    cool_down: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// `window` numbers the windows since the clock's origin. `era` changes each time it closes.
    Closed {
        era: u32,
        window: u32,
        calls: u16,
        failures: u16,
    },
    Open {
        until: Instant,
    },
    /// `round` keeps a probe of an earlier half-open period from counting in this one. `since` is
    /// when the last probe began, in units of 2²⁰ ns.
    HalfOpen {
        round: u32,
        since: u32,
        begun: u16,
        passed: u16,
    },
}

/// The two top bits of the word say which state it holds.
const TAG: u32 = 62;
const NUMBER: u32 = u32::MAX >> 2;
/// A closed state splits its number between the era and the window.
const WINDOW_BITS: u32 = 20;
const WINDOW: u32 = (1 << WINDOW_BITS) - 1;

/// A half-open state's round and counts have ten bits each.
const SMALL: u32 = (1 << 10) - 1;

/// The state under which a call began. Its outcome says nothing about a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ticket {
    Era(u32),
    Probe(u32),
    Spent,
}

impl State {
    #[inline]
    fn unpack(word: u64) -> Self {
        let (number, high, low) = ((word >> 32) as u32 & NUMBER, (word >> 16) as u16, word as u16);
        match word >> TAG {
            0 => Self::Closed {
                era: number >> WINDOW_BITS,
                window: number & WINDOW,
                calls: high,
                failures: low,
            },
            1 => Self::Open { until: Instant::from_nanos(word << 2) },
            _ => Self::HalfOpen {
                round: number >> 20,
                since: word as u32,
                begun: (number >> 10 & SMALL) as u16,
                passed: (number & SMALL) as u16,
            },
        }
    }

    #[inline]
    fn pack(self) -> u64 {
        let fields = |number: u32, high: u16, low: u16| {
            (u64::from(number) << 32) + (u64::from(high) << 16) + u64::from(low)
        };
        match self {
            Self::Closed { era, window, calls, failures } => {
                fields((era << WINDOW_BITS) + window, calls, failures)
            }
            Self::Open { until } => (1 << TAG) + (until.as_nanos() >> 2),
            Self::HalfOpen { round, since, begun, passed } => {
                let number = (round << 20) + (u32::from(begun) << 10) + u32::from(passed);
                (2 << TAG) + (u64::from(number) << 32) + u64::from(since)
            }
        }
    }
}

macro_rules! setting {
    ($(#[$doc:meta])* $name:ident, $try_name:ident($value:ident: $type:ty) if $valid:expr, else $error:expr => $stored:expr) => {
        $(#[$doc])*
        #[track_caller]
        pub const fn $name(self, $value: $type) -> Self {
            valid!(self.$try_name($value))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") for a value known only at run time.")]
        pub const fn $try_name(self, $value: $type) -> Result<Self, InvalidSetting> {
            if $valid { Ok(Self { $name: $stored, ..self.fresh() }) } else { Err($error) }
        }
    };
}

impl Breaker {
    /// Opens when half of at least 20 calls in a 10 s window have failed. After 5 s, three probes
    /// decide whether it closes.
    ///
    /// Twenty calls keep a little bad luck from opening it, and a short cool-down makes a wrong
    /// opening cheap. Twenty failures in a row open it however slowly they come.
    pub const fn new() -> Self {
        let (window, cool_down) = (10_000_000_000, 5_000_000_000);
        Self {
            state: Word64::new(),
            failure_rate: 500,
            min_calls: 20,
            probes: 3,
            window,
            cool_down,
        }
    }

    setting! {
        /// The share of failures that opens it. Panics unless it is from 0.001 to 1.
        failure_rate, try_failure_rate(share: f64) if share >= 0.001 && share <= 1.0,
        else invalid!("failure_rate", share, "from 0.001 to 1") => (share * 1000.0 + 0.5) as u32
    }

    setting! {
        /// How many calls a window needs before it is judged. Panics unless it is from 1 to 30,000.
        min_calls, try_min_calls(calls: u32) if matches!(calls, 1..=30_000),
        else invalid!("min_calls", calls, "from 1 to 30000") => calls as u16
    }

    setting! {
        /// How many probes must succeed, and so how many run at once. Panics unless it is from 1 to 1,000.
        probes, try_probes(probes: u32) if matches!(probes, 1..=1000),
        else invalid!("probes", probes, "from 1 to 1000") => probes as u16
    }

    setting! {
        /// The counts start afresh each time this passes, unless every call has failed. Panics if it is zero.
        window, try_window(window: Duration) if !window.is_zero(),
        else invalid!("window", 0, "longer than zero") => nanos(window)
    }

    setting! {
        /// How long it stays open. Panics if it is zero.
        cool_down, try_cool_down(cool_down: Duration) if !cool_down.is_zero(),
        else invalid!("cool_down", 0, "longer than zero") => nanos(cool_down)
    }

    /// The share of failures that opens it.
    pub const fn get_failure_rate(&self) -> f64 {
        self.failure_rate as f64 / 1000.0
    }

    /// How many calls a window needs before it is judged.
    pub const fn get_min_calls(&self) -> u32 {
        self.min_calls as u32
    }

    /// How many probes must succeed.
    pub const fn get_probes(&self) -> u32 {
        self.probes as u32
    }

    /// The length of a window.
    pub const fn get_window(&self) -> Duration {
        Duration::from_nanos(self.window)
    }

    /// How long it stays open.
    pub const fn get_cool_down(&self) -> Duration {
        Duration::from_nanos(self.cool_down)
    }

    /// A separate, closed breaker with the same settings.
    pub const fn fresh(&self) -> Self {
        Self { state: Word64::new(), ..*self }
    }

    /// The state. An open breaker becomes half-open at the first call after its cool-down.
    pub fn circuit(&self) -> Circuit {
        match State::unpack(self.state.get()) {
            State::Closed { .. } => Circuit::Closed,
            State::Open { .. } => Circuit::Open,
            State::HalfOpen { .. } => Circuit::HalfOpen,
        }
    }

    /// Lets a call through, or says how long to stay away.
    #[inline]
    pub fn admit(&self, now: Instant) -> Result<Permit<&Self>, Duration> {
        Permit::acquire(self, || now).map(|(permit, _)| permit).map_err(Duration::from_nanos)
    }

    #[inline]
    fn change<R>(&self, change: impl Fn(State) -> (State, R)) -> R {
        self.state.update(|word| {
            let (state, verdict) = change(State::unpack(word));
            (state.pack(), verdict)
        })
    }

    #[inline]
    fn count(
        &self,
        state: State,
        ticket: Ticket,
        failed: bool,
        now: Instant,
    ) -> (State, Option<Circuit>) {
        let open = (State::Open { until: now.plus(self.cool_down).plus(3) }, Some(Circuit::Open));
        match (state, ticket) {
            (State::Closed { era, window, calls, failures }, Ticket::Era(own)) if own == era => {
                let current = (now.as_nanos() / self.window) as u32 & WINDOW;
                // A thread that read the clock just before the window turned counts in the new one.
                let (window, calls, failures) = match window.wrapping_sub(current) & WINDOW {
                    _ if calls == 0 => (current, 0, 0),
                    0 | 1 if calls == u16::MAX => (window, calls / 2, failures / 2),
                    0 | 1 => (window, calls, failures),
                    _ if failed && failures == calls => (current, calls, failures),
                    _ => (current, 0, 0),
                };
                let (calls, failures) = (calls + 1, failures + u16::from(failed));
                let too_many = u32::from(failures) * 1000 >= u32::from(calls) * self.failure_rate;
                if too_many && calls >= self.min_calls {
                    open
                } else {
                    (State::Closed { era, window, calls, failures }, None)
                }
            }
            (State::HalfOpen { round, since, begun, passed }, Ticket::Probe(own))
                if own == round =>
            {
                match passed + 1 {
                    _ if failed => open,
                    passed if passed == self.probes => {
                        let era = (mix(round.into()) as u32 & NUMBER) >> WINDOW_BITS;
                        (
                            State::Closed { era, window: 0, calls: 0, failures: 0 },
                            Some(Circuit::Closed),
                        )
                    }
                    passed => {
                        let begun = begun.max(passed);
                        (State::HalfOpen { round, since, begun, passed }, None)
                    }
                }
            }
            _ => (state, None),
        }
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Breaker {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Breaker({})", self.circuit());
    }
}

/// Leave to make one call. Dropping it unrecorded counts nothing, and frees a probe's slot.
#[derive(Debug)]
#[must_use = "record the call's outcome"]
pub struct Permit<B: Deref<Target = Breaker>> {
    breaker: B,
    ticket: Ticket,
}

impl<B: Deref<Target = Breaker>> Permit<B> {
    /// Returns a permit and whether this call made the breaker half-open, or else how long to stay
    /// away. A closed breaker needs no clock.
    #[inline]
    pub(crate) fn acquire(breaker: B, now: impl Fn() -> Instant) -> Result<(Self, bool), u64> {
        let (ticket, half_opened) = breaker.change(|state| {
            let probe = |round, begun, passed, half_opened| {
                let state = State::HalfOpen { round, since: now().stamp(), begun, passed };
                (state, Ok((Ticket::Probe(round), half_opened)))
            };
            match state {
                State::Closed { era, .. } => (state, Ok((Ticket::Era(era), false))),
                State::Open { until } => match until.since(now()) {
                    0 => probe(mix(until.as_nanos()) as u32 & SMALL, 1, 0, true),
                    left => (state, Err(left)),
                },
                State::HalfOpen { round, begun, passed, .. } if begun < breaker.probes => {
                    probe(round, begun + 1, passed, false)
                }
                // Probes that outlast a cool-down give up their slots. They still count if they end.
                State::HalfOpen { round, since, passed, .. } => {
                    let age = (now().stamp().wrapping_sub(since) as i32).unsigned_abs();
                    if u64::from(age) > coarse(breaker.cool_down) {
                        probe(round, passed + 1, passed, false)
                    } else {
                        (state, Err(breaker.cool_down))
                    }
                }
            }
        })?;
        Ok((Self { breaker, ticket }, half_opened))
    }

    /// Counts the call's final outcome, and returns the breaker's new state if that changed it.
    #[inline]
    pub fn record(mut self, failure: Option<Failure>, now: Instant) -> Option<Circuit> {
        self.spend(failure, now)
    }

    #[inline]
    pub(crate) fn spend(&mut self, failure: Option<Failure>, now: Instant) -> Option<Circuit> {
        let kind = failure.map(|failure| failure.kind());
        if kind == Some(Kind::Aborted) {
            self.release();
            return None;
        }
        let ticket = core::mem::replace(&mut self.ticket, Ticket::Spent);
        let failed = kind.is_some_and(Kind::is_operational);
        self.breaker.change(|state| self.breaker.count(state, ticket, failed, now))
    }

    #[inline]
    fn release(&mut self) {
        let Ticket::Probe(own) = core::mem::replace(&mut self.ticket, Ticket::Spent) else {
            return;
        };
        self.breaker.change(|state| match state {
            State::HalfOpen { round, since, begun, passed } if round == own => {
                let begun = begun.saturating_sub(1).max(passed);
                (State::HalfOpen { round, since, begun, passed }, ())
            }
            _ => (state, ()),
        });
    }
}

impl<B: Deref<Target = Breaker>> Drop for Permit<B> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(feature = "defmt")]
impl<B: Deref<Target = Breaker>> defmt::Format for Permit<B> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Permit({})", *self.breaker);
    }
}
