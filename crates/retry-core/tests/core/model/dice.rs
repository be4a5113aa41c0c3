//! Random policies and outcomes.

use crate::*;

pub struct Dice(pub SplitMix64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }

    pub fn duration(&mut self) -> Duration {
        match self.below(30) {
            0 => Duration::ZERO,
            1 => Duration::from_nanos(self.below(1 << 55)),
            _ => millis(self.below(8) * 500 + self.below(2) * self.below(500)),
        }
    }

    pub fn policy(&mut self) -> Policy {
        let first = self.duration();
        let backoffs = [
            Backoff::exponential(first, 1.0 + self.below(20) as f64 / 10.0),
            Backoff::linear(first, self.duration()),
            Backoff::fibonacci(first),
        ];
        let jitters = [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Decorrelated];
        let (max_delay, attempts) = (self.duration() * 2, 1 + self.below(6) as u32);
        let mut policy = Policy::new()
            .backoff(backoffs[self.below(3) as usize])
            .jitter(jitters[self.below(4) as usize]);
        policy = policy.max_delay(max_delay).max_attempts(attempts);
        policy =
            policy.try_attempt_timeout(self.duration() * self.below(2) as u32).unwrap_or(policy);
        policy.try_deadline(self.duration() * 3 * self.below(2) as u32).unwrap_or(policy)
    }

    /// How long an attempt takes, and how it fails if it does.
    pub fn act(&mut self) -> (Duration, Option<Failure>) {
        let failure = match self.below(12) {
            0 | 1 => None,
            2 => Some(Failure::permanent(Kind::Client)),
            3 => Some(DOWN.with_hint(Duration::MAX)),
            4..=6 => Some(DOWN.with_hint(self.duration())),
            _ => Some(DOWN),
        };
        (self.duration() * self.below(2) as u32, failure)
    }
}
