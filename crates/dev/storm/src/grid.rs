//! The cells of the sweep: every fault, crossed with every kind of traffic and policy.

use std::fmt;
use std::time::Duration;

use itertools::iproduct;
use retry_core::{Backoff, Policy, millis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Every attempt fails at once.
    Refused,
    /// Every attempt is lost, and times out.
    Silent,
    /// The workers stop, and the queue grows.
    Stalled,
    /// This percentage of attempts fails at once.
    Flaky(u64),
    /// The server takes half of the usual traffic, and refuses the rest at once.
    Shedding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    /// `load` is a percentage of the server's capacity, spread evenly over `clients` budgets.
    Poisson { load: u32, clients: usize },
    /// One client, whose workers each take the next item of a batch when they finish one.
    Pool { workers: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    Default,
    Patient,
    /// Unlimited attempts, with a deadline longer than any fault.
    Unlimited,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub fault: Fault,
    pub lasts: Duration,
    pub traffic: Traffic,
    /// The mean time that the server works on a request.
    pub reply: Duration,
    pub patience: Patience,
    pub policy: Policy,
    pub seed: u64,
}

pub struct Grid {
    flaky: u64,
    seconds: [u64; 4],
    loads: [u32; 3],
    clients: [usize; 3],
    pools: [usize; 3],
    /// Reply times and their attempt timeouts, in milliseconds.
    replies: [(u64, u64); 3],
    /// Attempts, first delay and `max_delay`, in milliseconds.
    patient: (u32, u64, u64),
    deadline: u64,
    seed: u64,
}

/// The budget's constants were chosen on this grid.
pub const TUNING: Grid = Grid {
    flaky: 30,
    seconds: [2, 6, 20, 90],
    loads: [20, 60, 80],
    clients: [2, 12, 600],
    pools: [2, 12, 48],
    replies: [(40, 1500), (300, 3000), (1500, 6000)],
    patient: (8, 300, 10_000),
    deadline: 140,
    seed: 1,
};

/// The manual reports this one.
pub const REPORT: Grid = Grid {
    flaky: 40,
    seconds: [1, 4, 15, 120],
    loads: [10, 50, 85],
    clients: [1, 20, 1000],
    pools: [1, 8, 64],
    replies: [(20, 2000), (200, 2000), (2000, 10_000)],
    patient: (9, 200, 8000),
    deadline: 180,
    seed: 1_000_000,
};

impl Grid {
    /// Ordered by fault, its length, policy, traffic and reply time.
    pub fn cells(&self) -> Vec<Cell> {
        use Fault::*;
        let faults = [Refused, Silent, Stalled, Flaky(self.flaky), Shedding];
        let poisson = iproduct!(self.clients, self.loads)
            .map(|(clients, load)| Traffic::Poisson { load, clients });
        let traffic = poisson.chain(self.pools.map(|workers| Traffic::Pool { workers }));
        let (attempts, first, max_delay) = self.patient;
        let patient = Policy::new().max_attempts(attempts).max_delay(millis(max_delay));
        let unlimited = Policy::new().unlimited_attempts();
        let policies = [
            (Patience::Default, Policy::new()),
            (Patience::Patient, patient.backoff(Backoff::exponential(millis(first), 2.0))),
            (Patience::Unlimited, unlimited.deadline(Duration::from_secs(self.deadline))),
        ];
        iproduct!(faults, self.seconds, policies, traffic, self.replies)
            .zip(self.seed..)
            .map(|((fault, seconds, (patience, policy), traffic, (reply, timeout)), seed)| Cell {
                fault,
                lasts: Duration::from_secs(seconds),
                traffic,
                reply: millis(reply),
                patience,
                policy: policy.attempt_timeout(millis(timeout)),
                seed,
            })
            .collect()
    }
}

impl Cell {
    /// Three seconds of refusals at 80% load, with 1,000 clients and a timeout of one second.
    pub fn blip(seed: u64) -> Self {
        Self {
            fault: Fault::Refused,
            lasts: millis(3000),
            traffic: Traffic::Poisson { load: 80, clients: 1000 },
            reply: millis(20),
            patience: Patience::Default,
            policy: Policy::new().attempt_timeout(millis(1000)),
            seed,
        }
    }

    /// How many budgets there are.
    pub fn clients(&self) -> usize {
        if let Traffic::Poisson { clients, .. } = self.traffic { clients } else { 1 }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refused => "refused",
            Self::Silent => "silent",
            Self::Stalled => "stalled",
            Self::Flaky(_) => "flaky",
            Self::Shedding => "shedding",
        })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fault, lasts, traffic, reply, patience, .. } = self;
        write!(f, "{fault} for {lasts:?}, {traffic:?}, {reply:?} replies, {patience:?}")
    }
}
