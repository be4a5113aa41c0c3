//! Measures a rate limit from the requests that led to a throttle. It takes the server for a token
//! bucket, which is empty at each throttle. Rates are in requests a second.

use std::vec::Vec;

use crate::time::Instant;

/// When a request was sent, and its number.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub time: Instant,
    pub number: u64,
}

/// What the server accepted in the last second before its first throttle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Burst {
    pub accepted: f64,
    seconds: f64,
    /// How many it accepted before the first that it throttled.
    unbroken: f64,
}

impl Burst {
    /// The same, with none of it put down to refills.
    pub fn at_most(self) -> Self {
        Self { seconds: 0.0, ..self }
    }
}

/// The requests that emptied the bucket.
#[derive(Debug)]
pub(super) struct Overflow {
    samples: Vec<Sample>,
    /// The last request that was sent before a throttle came.
    pub last: Sample,
    /// How many samples were throttled, and the number of the first. These change as answers come.
    throttled: u64,
    first_throttled: u64,
    /// The longest hint, in seconds.
    pub pause: f64,
}

impl Overflow {
    /// A throttle of `request` has come `now`.
    pub fn new(mut samples: Vec<Sample>, request: Sample, now: Instant) -> Self {
        let last = *samples.last().unwrap_or(&request);
        // Requests that answers to earlier ones set off are no part of the same burst.
        let halfway = request.time + (now - request.time) / 2;
        samples.retain(|sample| sample.time <= halfway);
        Self { samples, last, throttled: 0, first_throttled: request.number, pause: 0.0 }
    }

    pub fn on_throttle(&mut self, request: Sample, pause: f64) {
        self.throttled += u64::from(request.number <= self.end().number);
        self.first_throttled = self.first_throttled.min(request.number);
        self.pause = self.pause.max(pause);
    }

    /// How many requests were on their way when the throttle came.
    pub fn lag(&self) -> f64 {
        (self.last.number - self.first_throttled) as f64
    }

    /// When the last request was sent that may have been accepted.
    pub fn last_accepted(&self) -> Instant {
        let mut samples = self.samples.iter().chain([&self.last]);
        samples.rfind(|sample| sample.number != self.first_throttled).unwrap_or(&self.last).time
    }

    pub fn burst(&self) -> Burst {
        let end = self.end();
        let first = self.samples.iter().find(|sample| seconds(sample.time, end.time) <= 1.0);
        let first = first.unwrap_or(&end);
        let accepted = self.accepted_after(first.number.saturating_sub(1)).max(1.0);
        let unbroken =
            (self.first_throttled.saturating_sub(first.number) as f64).clamp(1.0, accepted);
        Burst { accepted, seconds: seconds(first.time, end.time), unbroken }
    }

    /// How many requests were accepted after `start`, and at what rate.
    pub fn accepted_since(&self, start: Sample) -> (f64, f64) {
        let accepted = self.accepted_after(start.number);
        (accepted, accepted / seconds(start.time, self.end().time))
    }

    /// The least rate, from `at_least` up, at which the bucket must refill to have accepted all
    /// that came before the first throttle.
    pub fn refill_rate(&self, burst: Burst, at_least: f64) -> f64 {
        let before = self.samples.partition_point(|sample| sample.number < self.first_throttled);
        let [earlier @ .., last] = &self.samples[..before] else { return at_least };
        // The burst was partly refills too, so the size and the rate are refined in turn.
        (0..8).fold(at_least, |rate, _| {
            let size = (burst.accepted - rate * burst.seconds).max(burst.unbroken);
            let bounds = earlier.iter().map(|first| {
                ((last.number - first.number + 1) as f64 - size) / seconds(first.time, last.time)
            });
            bounds.fold(rate, f64::max)
        })
    }

    fn accepted_after(&self, number: u64) -> f64 {
        self.end().number.saturating_sub(number + self.throttled) as f64
    }

    fn end(&self) -> Sample {
        *self.samples.last().unwrap_or(&self.last)
    }
}

/// It is at least a millisecond, so that it can divide.
fn seconds(from: Instant, to: Instant) -> f64 {
    (to - from).as_secs_f64().max(0.001)
}
