//! A simulated server with a FIFO queue, which still serves requests whose client has given up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use retry_core::{Instant, SplitMix64, millis};

use crate::grid::{Cell, Fault};

/// Requests a second.
pub const CAPACITY: f64 = 1000.0;

pub enum Reply {
    Success(Instant),
    Error(Instant),
    Lost,
}

pub struct Server {
    fault: Fault,
    during: Range<Instant>,
    reply: Duration,
    /// When each worker is next free.
    workers: BinaryHeap<Reverse<Instant>>,
    /// While shedding: the time between the requests that it takes, and when it can take the next.
    pace: Duration,
    next_taken: Instant,
}

impl Server {
    /// `rate` is the usual number of calls a second.
    pub fn new(cell: &Cell, during: Range<Instant>, rate: f64) -> Self {
        let workers = (CAPACITY * cell.reply.as_secs_f64()).round() as usize;
        Self {
            fault: cell.fault,
            during,
            reply: cell.reply,
            workers: vec![Reverse(Instant::ZERO); workers].into(),
            pace: Duration::from_secs_f64(2.0 / rate),
            next_taken: Instant::ZERO,
        }
    }

    pub fn has_queue(&self, now: Instant) -> bool {
        self.workers.peek().is_some_and(|free| free.0 > now)
    }

    /// `luck` belongs to the attempt, so that every strategy meets the same.
    pub fn receive(&mut self, now: Instant, mut luck: SplitMix64) -> Reply {
        let error = Reply::Error(now + millis(1));
        match self.fault {
            _ if !self.during.contains(&now) => {}
            Fault::Refused => return error,
            Fault::Silent => return Reply::Lost,
            Fault::Flaky(percent) if luck.next_u64() % 100 < percent => return error,
            Fault::Shedding if self.next_taken > now + self.pace * 4 => return error,
            Fault::Shedding => self.next_taken = self.next_taken.max(now) + self.pace,
            Fault::Flaky(_) | Fault::Stalled => {}
        }
        let mut free = self.workers.peek_mut().expect("there are workers");
        let mut start = free.0.max(now);
        if self.fault == Fault::Stalled && self.during.contains(&start) {
            start = self.during.end;
        }
        free.0 = start + self.reply.mul_f64(0.5 + uniform(&mut luck));
        Reply::Success(free.0)
    }
}

/// Uniform over `[0, 1)`.
pub fn uniform(rng: &mut SplitMix64) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}
