use super::jitter::{Jitter, SplitMix64};
use super::schedule::Schedule;
use crate::failure::Hint;

/// The waits that one call draws from a schedule, in nanoseconds.
#[derive(Clone, Debug)]
pub(crate) struct Delays {
    rng: SplitMix64,
    /// What the next ceiling grows from.
    previous: u64,
    /// How many waits it has drawn since the backoff began.
    drawn: u32,
}

impl Delays {
    pub fn new(seed: u64) -> Self {
        Self { rng: SplitMix64::new(seed), previous: 0, drawn: 0 }
    }

    /// Draws the next wait.
    #[inline]
    pub fn draw(&mut self, schedule: &Schedule) -> u64 {
        self.drawn = self.drawn.saturating_add(1);
        let ceiling = schedule.ceiling(self.previous, self.drawn);
        let (shortest, longest) = schedule.range(ceiling);
        let delay = shortest + self.rng.up_to(longest - shortest);
        self.previous = if schedule.jitter == Jitter::Decorrelated { delay } else { ceiling };
        delay
    }

    /// Draws from the upper half of `longest`, whatever the schedule's jitter, so that held calls
    /// do not wake together.
    pub fn spread(&mut self, longest: u64) -> u64 {
        longest - self.rng.up_to(longest / 2)
    }

    /// Stretches `delay` to a little after `hint`, so that calls with the same hint spread out. The
    /// spread shrinks to fit under `max_delay`, and to leave the attempt half of `time_left`.
    pub fn after_hint(
        &mut self,
        schedule: &Schedule,
        delay: u64,
        Hint { wait: hint, is_exact }: Hint,
        time_left: u64,
    ) -> u64 {
        if is_exact {
            self.drawn = 0;
            return hint;
        }
        let widest = delay.min(schedule.max_delay - hint).min((time_left - hint) / 2);
        let spread = if schedule.jitter == Jitter::None { 0 } else { self.rng.up_to(widest) };
        delay.max(hint + spread)
    }
}
