//! Learns a server's rate limit from which requests it throttles. Rates are in requests a second.
//!
//! It takes the server for a token bucket, which is empty at each throttle. Between throttles the
//! rate starts just under the limit, stays near it for a while, and then grows ever faster.

use std::vec::Vec;

use crate::time::Instant;

/// The slowest rate, so that a server which throttles everything is still asked now and then.
const SLOWEST: f64 = 0.1;
/// After a throttle, the rate starts this share under the limit.
const MARGIN: f64 = 0.03;
/// It stays under a limit for longer if more requests have shown it: for at least this many turns,
const SHORTEST_PLATEAU: f64 = 10.0;
/// and for at most this many seconds.
const LONGEST_PLATEAU: f64 = 12.0;
/// A limit that has moved by more than this share may move again,
const MOVE: f64 = 0.3;
/// so the plateau is then at most this share of the requests since.
const PLATEAU_AFTER_MOVE: f64 = 0.125;
/// A hint stops every call, so the rate stays under the limit for this many times as long.
const HINTS_BETWEEN_THROTTLES: f64 = 30.0;
/// Then it doubles in this many turns at most,
const RAMP: f64 = 80.0;
/// or this many times the requests that were on their way when the throttle came.
const RAMP_PER_LAG: f64 = 14.0;
/// While it searches, each turn adds this to the rate, or doubles it if that is less.
const SEARCH_STEP: f64 = 3.0;
/// How many send times are kept.
const SAMPLES: usize = 256;

/// When a request was sent, and its number.
pub(super) type Sample = (Instant, u64);

#[derive(Debug, Default)]
pub(super) struct Rate {
    sent: u64,
    /// The requests since the last cut. Older ones are thinned out.
    samples: Vec<Sample>,
    cut: Option<Cut>,
}

/// The requests that led to a throttle, and what was learned from them.
#[derive(Debug)]
struct Cut {
    samples: Vec<Sample>,
    /// The last request that was sent before the throttle came.
    last: Sample,
    /// How many samples were throttled, and the number of the first. These change as answers come.
    throttled: u64,
    first_throttled: u64,
    /// The longest hint, in seconds.
    pause: f64,
    previous: Option<Previous>,
    /// How many requests the server takes at once.
    burst: f64,
    limit: f64,
    /// How many turns it takes to come back to the limit, and then to double. `None` if the limit is
    /// only a guess.
    curve: Option<(f64, f64)>,
    /// The number of the request at which the limit last moved.
    moved_at: Option<u64>,
    /// How many turns calls have had to wait for since.
    turns: f64,
}

#[derive(Clone, Copy, Debug)]
struct Previous {
    last: Sample,
    limit: f64,
    was_guess: bool,
    moved_at: Option<u64>,
    /// What the rate had grown to.
    rate: f64,
}

impl Rate {
    /// `None` until the first throttle.
    pub fn get(&self) -> Option<f64> {
        self.cut.as_ref().map(Cut::rate)
    }

    /// Counts a request, and returns its sample. The rate grows only while it holds calls up.
    pub fn on_send(&mut self, has_waited: bool, now: Instant) -> Sample {
        if self.samples.len() == SAMPLES {
            let mut index = 0..;
            self.samples.retain(|_| index.next().is_some_and(|index| index % 2 == 0));
        }
        self.sent += 1;
        self.samples.push((now, self.sent));
        if let Some(cut) = self.cut.as_mut().filter(|_| has_waited) {
            cut.turns += 1.0;
        }
        (now, self.sent)
    }

    /// A request was throttled, with a hint of `pause` seconds.
    pub fn on_throttle(&mut self, (sent_at, number): Sample, pause: f64, now: Instant) {
        let is_new = self.cut.as_ref().is_none_or(|cut| number > cut.last.1);
        if is_new && let Some(&last) = self.samples.last() {
            // Requests that answers to earlier ones set off are no part of the same burst.
            let halfway = sent_at + (now - sent_at) / 2;
            self.samples.retain(|sample| sample.0 <= halfway);
            let old = self.cut.as_ref();
            self.cut = Some(Cut {
                samples: core::mem::take(&mut self.samples),
                last,
                throttled: 0,
                first_throttled: number,
                pause: 0.0,
                previous: old.map(|old| Previous {
                    last: old.last,
                    limit: old.limit,
                    was_guess: old.curve.is_none(),
                    moved_at: old.moved_at,
                    rate: old.rate(),
                }),
                burst: old.map_or(0.0, |old| old.burst),
                limit: SLOWEST,
                curve: None,
                moved_at: None,
                turns: 0.0,
            });
        }
        let is_its_own = |cut: &&mut Cut| cut.previous.is_none_or(|old| number > old.last.1);
        if let Some(cut) = self.cut.as_mut().filter(is_its_own) {
            cut.throttled += u64::from(number <= cut.end().1);
            cut.first_throttled = cut.first_throttled.min(number);
            cut.pause = cut.pause.max(pause);
            cut.estimate();
        }
    }

    /// The server says that it allows `rate`, which is better than a guess.
    pub fn on_allowed(&mut self, rate: f64) {
        if let Some(cut) = self.cut.as_mut().filter(|cut| cut.curve.is_none()) {
            cut.limit = cut.limit.max(rate);
        }
    }
}

impl Cut {
    fn rate(&self) -> f64 {
        let rate = match self.curve {
            Some((plateau, _)) if self.turns < plateau => {
                self.limit * (1.0 - MARGIN * (1.0 - self.turns / plateau).powi(3))
            }
            Some((plateau, ramp)) => self.limit * (1.0 + ((self.turns - plateau) / ramp).powi(3)),
            None => (self.limit * self.turns.exp2()).min(self.limit + SEARCH_STEP * self.turns),
        };
        rate.max(SLOWEST)
    }

    fn end(&self) -> Sample {
        *self.samples.last().unwrap_or(&self.last)
    }

    fn estimate(&mut self) {
        let (end, sent) = self.end();
        let accepted_after = |number: u64| sent.saturating_sub(number + self.throttled) as f64;
        let seconds_from = |time: Instant| (end - time).as_secs_f64().max(0.001);
        let Some(previous) = self.previous else {
            // A first throttle shows how much the server takes at once, but not how often.
            let recent = self.samples.iter().find(|sample| seconds_from(sample.0) <= 1.0);
            self.burst = recent.map_or(0.0, |sample| accepted_after(sample.1 - 1)).max(1.0);
            self.limit = (self.burst / self.pause.max(1.0)).max(SLOWEST);
            return;
        };
        // The server has refilled all that it accepted between the two throttles, and all but a
        // burst of what it accepted in any span before this one. Each is a lower bound.
        let accepted = accepted_after(previous.last.1);
        let mut measured = accepted / seconds_from(previous.last.0);
        let before = self.samples.partition_point(|sample| sample.1 < self.first_throttled);
        if let [earlier @ .., (last_time, last_number)] = &self.samples[..before] {
            for (time, number) in earlier {
                let refilled = (last_number - number + 1) as f64 - self.burst;
                measured = measured.max(refilled / (*last_time - *time).as_secs_f64().max(0.001));
            }
        }
        // One stray throttle must not bring the rate down by more than half.
        let floor = (previous.limit / 2.0).max(SLOWEST);
        self.limit = measured.min(previous.rate).max(floor);
        let plateau = (accepted * accepted / 8.0).min(LONGEST_PLATEAU * self.limit);
        let has_moved = !previous.was_guess && (self.limit / previous.limit - 1.0).abs() > MOVE;
        self.moved_at = if has_moved { Some(sent) } else { previous.moved_at };
        let since_move = self.moved_at.map_or(f64::INFINITY, |moved_at| (sent - moved_at) as f64);
        let plateau = plateau.min(PLATEAU_AFTER_MOVE * since_move).max(SHORTEST_PLATEAU);
        let lag = (self.last.1 - self.first_throttled) as f64;
        let ramp = (2.0 * accepted).clamp(SHORTEST_PLATEAU, RAMP).max(RAMP_PER_LAG * lag);
        let plateau = plateau.max(HINTS_BETWEEN_THROTTLES * self.pause * self.limit);
        self.curve = (measured >= floor).then_some((plateau, ramp));
    }
}
