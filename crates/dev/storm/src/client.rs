//! The retry strategies under test. Ours is the real machine and budget.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest_retry::{RetryDecision, RetryPolicy};
use retry_core::{Budget, Failure, Instant, Kind, Machine, Policy, SplitMix64, Step, StopReason};
use tower::retry::budget::{Budget as _, TpsBudget};

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    NoRetry,
    Ours,
    /// The crate's default `ExponentialBuilder`.
    Backon,
    /// The crate's policy gives each ceiling. Its full jitter is redrawn here, to be seeded.
    ReqwestRetry,
    /// The crate's default `TpsBudget`, on tokio's paused clock. Tower has no default schedule, so
    /// it gets reqwest-retry's.
    Tower,
    /// A model of standard mode as of 2026: 500 tokens, 14 a retry or 5 after throttling, refunded
    /// on success; 1 for a first-try success; full jitter from 50 ms, or 1 s after throttling.
    Aws,
    /// A model of gRFC A6 with its example settings: 10 tokens, ratio 0.1, full jitter from 100 ms.
    /// It takes a hint as pushback.
    Grpc,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Client {
    pub library: Library,
    pub attempts: u32,
}

pub const NO_RETRY: Client = Client { library: Library::NoRetry, attempts: 1 };
pub const OURS: Client = Client { library: Library::Ours, attempts: 3 };
pub const AWS: Client = Client { library: Library::Aws, attempts: 3 };

impl Client {
    /// Each peer at its default number of attempts, and at ours.
    pub fn all() -> Vec<Self> {
        let peers = [Library::Backon, Library::ReqwestRetry, Library::Tower, Library::Grpc];
        let peers =
            peers.into_iter().flat_map(|library| [4, 3].map(|attempts| Self { library, attempts }));
        [OURS, NO_RETRY, AWS].into_iter().chain(peers).collect()
    }

    pub fn name(self) -> String {
        let name = match self.library {
            Library::NoRetry => return "No retry".into(),
            Library::Ours => return "Ours".into(),
            Library::Backon => "backon",
            Library::ReqwestRetry => "reqwest-retry",
            Library::Tower => "tower",
            Library::Aws => "AWS model",
            Library::Grpc => "gRPC model",
        };
        format!("{name} ({})", self.attempts)
    }

    pub fn process(self) -> Process {
        match self.library {
            Library::Ours => Process::Ours(Budget::new()),
            Library::Tower => Process::Tower(TpsBudget::default()),
            Library::Aws => Process::Aws(Cell::new(500)),
            Library::Grpc => Process::Grpc(Cell::new(10.0)),
            Library::NoRetry | Library::Backon | Library::ReqwestRetry => Process::Stateless,
        }
    }

    pub fn call(self, process: &Process, seed: u64, now: Instant) -> Call<'_> {
        if let Process::Ours(budget) = process {
            return Call::Ours(
                Policy::new().max_attempts(self.attempts).start(seed, now).budget(budget),
            );
        }
        let retries = self.attempts as usize - 1;
        let backon = (self.library == Library::Backon)
            .then(|| ExponentialBuilder::new().with_max_times(retries).build());
        Call::Peer(Peer {
            client: self,
            process,
            retries: 0,
            paid: 1,
            rng: SplitMix64::new(seed),
            backon,
        })
    }
}

/// What the calls of one client process share.
pub enum Process {
    Stateless,
    Ours(Budget),
    Tower(TpsBudget),
    Aws(Cell<u32>),
    Grpc(Cell<f64>),
}

pub enum Call<'p> {
    Ours(Machine<'p>),
    Peer(Peer<'p>),
}

impl Call<'_> {
    pub fn on_outcome(&mut self, failure: Option<Failure>, now: Instant) -> Step {
        match (self, failure) {
            (Self::Ours(machine), None) => machine.on_success(now),
            (Self::Ours(machine), Some(failure)) => machine.on_failure(failure, now),
            (Self::Peer(peer), None) => peer.on_success(),
            (Self::Peer(peer), Some(failure)) => {
                peer.on_failure(failure).map_or(Step::Stop(StopReason::Attempts), Step::Wait)
            }
        }
    }

    pub fn on_wait_end(&mut self, now: Instant) -> Step {
        match self {
            Self::Ours(machine) => machine.on_wait_end(now),
            Self::Peer(_) => Step::Attempt,
        }
    }
}

pub struct Peer<'p> {
    client: Client,
    process: &'p Process,
    retries: u32,
    /// What AWS gives back on success.
    paid: u32,
    rng: SplitMix64,
    backon: Option<ExponentialBackoff>,
}

impl Peer<'_> {
    fn on_success(&mut self) -> Step {
        match self.process {
            Process::Tower(budget) => budget.deposit(),
            Process::Aws(tokens) => tokens.update(|tokens| (tokens + self.paid).min(500)),
            Process::Grpc(tokens) => tokens.update(|tokens| (tokens + 0.1).min(10.0)),
            _ => {}
        }
        Step::Stop(StopReason::Succeeded)
    }

    fn on_failure(&mut self, failure: Failure) -> Option<Duration> {
        if let Some(backon) = &mut self.backon {
            return backon.next();
        }
        if let Process::Grpc(tokens) = self.process {
            tokens.update(|tokens| (tokens - 1.0).max(0.0));
        }
        let (retry, throttled) = (self.retries, failure.kind() == Kind::Throttled);
        self.retries += 1;
        if self.retries >= self.client.attempts {
            return None;
        }
        let doubled = |millis: u64| Duration::from_millis(millis << retry);
        let ceiling = match self.process {
            Process::Aws(tokens) => {
                self.paid = if throttled { 5 } else { 14 };
                tokens.set(tokens.get().checked_sub(self.paid)?);
                doubled(if throttled { 1000 } else { 50 })
            }
            Process::Grpc(tokens) if tokens.get() <= 5.0 => return None,
            Process::Grpc(_) if throttled => return failure.hint(),
            Process::Grpc(_) => doubled(100),
            Process::Tower(budget) if !budget.withdraw() => return None,
            _ => reqwest_retry_ceiling(retry)?,
        };
        Some(ceiling.mul_f64(uniform(&mut self.rng)))
    }
}

fn reqwest_retry_ceiling(past_retries: u32) -> Option<Duration> {
    let policy =
        reqwest_retry::policies::ExponentialBackoff::builder().jitter(reqwest_retry::Jitter::None);
    let before = SystemTime::now();
    match policy.build_with_max_retries(3).should_retry(before, past_retries) {
        // It answers on the real clock. Its ceilings are whole seconds, so rounding removes that.
        RetryDecision::Retry { execute_after } => {
            Some(Duration::from_secs(execute_after.duration_since(before).ok()?.as_secs()))
        }
        RetryDecision::DoNotRetry => None,
    }
}

/// Uniform over `[0, 1)`.
pub fn uniform(rng: &mut SplitMix64) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

pub fn exponential(rng: &mut SplitMix64, mean_seconds: f64) -> Duration {
    Duration::from_secs_f64(-mean_seconds * (1.0 - uniform(rng)).ln())
}
