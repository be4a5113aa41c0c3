//! The rate at which a pacer lets requests through, in requests a second.
//!
//! After a throttle it stays just under the limit for a while, and then grows ever faster until the
//! next. `overflow.rs` measures the limit.

use std::vec::Vec;

use super::overflow::{Burst, Overflow, Sample};
use crate::time::Instant;

/// The slowest rate, so that a server which throttles everything is still asked now and then.
const SLOWEST: f64 = 0.1;
/// After a throttle, the rate starts this share under the limit.
const MARGIN: f64 = 0.03;
/// The plateau under the limit is longer if more requests have shown that limit. It lasts at least
/// this many turns.
const SHORTEST_PLATEAU: f64 = 10.0;
/// With no hints, it lasts at most this many seconds.
const LONGEST_PLATEAU: f64 = 15.0;
/// A limit that has moved by more than this share may move again.
const MOVE: f64 = 0.3;
/// The plateau is then at most this share of the requests since.
const PLATEAU_AFTER_MOVE: f64 = 0.125;
/// A hint stops every call, so the plateau lasts this many times as long as the hint did.
const PLATEAU_PER_HINT: f64 = 30.0;
/// After the plateau, the rate doubles in at most this many turns.
const RAMP: f64 = 80.0;
/// If throttles are slow to come, it takes this many turns for each request that was on its way.
const RAMP_PER_LAG: f64 = 14.0;
/// A throttle on the plateau shows that the limit was wrong, and takes up to this share off.
const CORRECTION: f64 = 0.15;
/// While the limit is a guess, each turn adds this to the rate,
const SEARCH_STEP: f64 = 3.0;
/// or multiplies it by this if that gives less.
const SEARCH_FACTOR: f64 = 1.4;
/// How many requests are remembered.
const SAMPLES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Rate {
    sent: u64,
    /// The requests since the last overflow. Older ones are thinned out.
    samples: Vec<Sample>,
    /// The last overflow, whose throttles may still be coming, and what it has taught.
    current: Option<(Overflow, Curve)>,
    /// What was known before it.
    previous: Option<Curve>,
}

/// The rate from one overflow to the next.
#[derive(Clone, Copy, Debug)]
struct Curve {
    /// The last request before it.
    start: Sample,
    /// When the server last accepted a request before it.
    emptied_at: Instant,
    limit: f64,
    burst: Burst,
    /// How many turns the plateau and the ramp take. `None` if the limit is a guess.
    shape: Option<(f64, f64)>,
    /// The number of the request at which the limit last moved.
    moved_at: Option<u64>,
    /// How many turns calls have had to wait for.
    turns: f64,
}

impl Rate {
    /// `None` until the first throttle.
    pub fn get(&self) -> Option<f64> {
        self.current.as_ref().map(|(_, curve)| curve.rate())
    }

    /// Whether the throttles so far have not shown the limit.
    pub fn is_guess(&self) -> bool {
        self.current.as_ref().is_some_and(|(_, curve)| curve.shape.is_none())
    }

    /// When the server's bucket was last emptied.
    pub fn emptied_at(&self) -> Instant {
        self.current.as_ref().map_or(Instant::ZERO, |(_, curve)| curve.emptied_at)
    }

    /// Counts a request, and moves along the curve if the rate `may_grow`.
    pub fn on_send(&mut self, may_grow: bool, now: Instant) -> Sample {
        if self.samples.len() == SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
        }
        self.sent += 1;
        let sample = Sample { time: now, number: self.sent };
        self.samples.push(sample);
        if let Some((_, curve)) = self.current.as_mut().filter(|_| may_grow) {
            curve.turns += 1.0;
        }
        sample
    }

    /// `request` was throttled, with a hint of `pause` seconds.
    pub fn on_throttle(&mut self, request: Sample, pause: f64, now: Instant) {
        if self.previous.is_some_and(|previous| request.number <= previous.start.number) {
            return;
        }
        let (mut overflow, turns) = match self.current.take() {
            Some((overflow, curve)) if request.number <= curve.start.number => {
                (overflow, curve.turns)
            }
            older => {
                self.previous = older.map(|(_, curve)| curve);
                let mut samples = core::mem::take(&mut self.samples);
                if let Some(Curve { emptied_at, start, .. }) = self.previous {
                    samples.insert(0, Sample { time: emptied_at, ..start });
                }
                (Overflow::new(samples, request, now), 0.0)
            }
        };
        overflow.on_throttle(request, pause);
        let curve = match &self.previous {
            Some(previous) => previous.after(&overflow),
            None => Curve::guess(&overflow),
        };
        self.current = Some((overflow, Curve { turns, ..curve }));
    }

    /// The server says that it allows `rate`, which is better than a guess.
    pub fn on_allowed(&mut self, rate: f64) {
        if let Some((_, curve @ Curve { shape: None, .. })) = &mut self.current {
            curve.limit = curve.limit.max(rate);
        }
    }
}

impl Curve {
    /// A first overflow shows how much the server takes at once, but not how often.
    fn guess(overflow: &Overflow) -> Self {
        let burst = overflow.burst();
        let limit = (burst.accepted / overflow.pause.max(1.0)).max(SLOWEST);
        Self {
            start: overflow.last,
            emptied_at: overflow.last_accepted(),
            limit,
            burst,
            shape: None,
            moved_at: None,
            turns: 0.0,
        }
    }

    /// The curve that follows this one, which ended in `overflow`.
    fn after(&self, overflow: &Overflow) -> Self {
        let (accepted, average) = overflow.accepted_since(self.start);
        let is_on_plateau = self.shape.is_some_and(|(plateau, _)| self.turns < plateau);
        // The longer it took to overflow, the nearer the rate was to the limit.
        let correction = (1.5 * self.burst.accepted / accepted).min(CORRECTION);
        let ceiling = self.rate() * if is_on_plateau { 1.0 - correction } else { 1.0 };
        let burst = if is_on_plateau { self.burst.at_most() } else { self.burst };
        let measured = overflow.refill_rate(burst, average).min(ceiling).max(average);
        // One stray throttle must not bring the rate down by more than half.
        let floor = (self.limit / 2.0).max(SLOWEST);
        let limit = measured.min(self.rate()).max(floor);

        let number = overflow.last.number;
        let has_moved = self.shape.is_some() && (limit / self.limit - 1.0).abs() > MOVE;
        let moved_at = if has_moved { Some(number) } else { self.moved_at };
        let since_move = moved_at.map_or(f64::INFINITY, |moved_at| (number - moved_at) as f64);
        let plateau = (accepted * accepted / 8.0)
            .min(LONGEST_PLATEAU * limit)
            .min(PLATEAU_AFTER_MOVE * since_move)
            .max(PLATEAU_PER_HINT * overflow.pause * limit)
            .max(SHORTEST_PLATEAU);
        let ramp =
            (2.0 * accepted).clamp(SHORTEST_PLATEAU, RAMP).max(RAMP_PER_LAG * overflow.lag());
        let shape = (measured >= floor).then_some((plateau, ramp));
        Self {
            start: overflow.last,
            emptied_at: overflow.last_accepted(),
            limit,
            burst,
            shape,
            moved_at,
            turns: 0.0,
        }
    }

    fn rate(&self) -> f64 {
        let rate = match self.shape {
            Some((plateau, _)) if self.turns < plateau => {
                self.limit * (1.0 - MARGIN * (1.0 - self.turns / plateau).powi(3))
            }
            Some((plateau, ramp)) => self.limit * (1.0 + ((self.turns - plateau) / ramp).powi(3)),
            None => (self.limit * SEARCH_FACTOR.powf(self.turns))
                .min(self.limit + SEARCH_STEP * self.turns),
        };
        rate.max(SLOWEST)
    }
}
