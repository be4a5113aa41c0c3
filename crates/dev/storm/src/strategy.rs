//! The ways to retry that are compared. Each runs a real `Machine`, under our budget or a peer's.

use std::cell::Cell;

use retry_core::{Backoff, Budget, Jitter, Policy, millis};
use tower::retry::budget::{Budget as _, TpsBudget};

#[derive(Clone, Copy)]
pub enum Strategy<'b> {
    Never,
    /// The cell's schedule, as backon or reqwest-retry would run it.
    NoBudget,
    Ours {
        template: &'b Budget,
        keeps_errors: bool,
    },
    /// A peer's budget, with the cell's schedule.
    Limited(Peer),
    /// A peer's budget, attempts and schedule.
    Defaults(Peer),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    Backon,
    ReqwestRetry,
    /// The crate's default `TpsBudget`. Tower has no default schedule, so it gets reqwest-retry's.
    Tower,
    /// A model of standard mode as of 2026: 500 tokens, 14 a retry, refunded on success, and 1 for a
    /// first-try success.
    Aws,
    /// A model of gRFC A6 with its example settings: 10 tokens, and a ratio of 0.1.
    Grpc,
}

impl Strategy<'_> {
    pub fn policy(self, cell: Policy) -> Policy {
        let (attempts, first, jitter) = match self {
            Self::Never => return cell.max_attempts(1),
            Self::NoBudget | Self::Ours { .. } | Self::Limited(_) => return cell,
            Self::Defaults(Peer::Backon) => (4, 1000, Jitter::None),
            Self::Defaults(Peer::ReqwestRetry | Peer::Tower) => (4, 1000, Jitter::Full),
            Self::Defaults(Peer::Aws) => (3, 50, Jitter::Full),
            Self::Defaults(Peer::Grpc) => (4, 100, Jitter::None),
        };
        let backoff = Backoff::exponential(millis(first), 2.0);
        cell.max_attempts(attempts).backoff(backoff).jitter(jitter)
    }

    /// The share by which each wait may be longer or shorter than the policy's.
    pub fn spread(self) -> f64 {
        if matches!(self, Self::Defaults(Peer::Grpc)) { 0.2 } else { 0.0 }
    }

    pub fn client(self) -> Client {
        match self {
            Self::Never | Self::NoBudget => Client::Unlimited,
            Self::Ours { template, .. } => Client::Ours(template.fresh()),
            Self::Limited(peer) | Self::Defaults(peer) => match peer {
                Peer::Backon | Peer::ReqwestRetry => Client::Unlimited,
                Peer::Tower => Client::Tower(TpsBudget::default()),
                Peer::Aws => Client::Aws(Cell::new(500)),
                Peer::Grpc => Client::Grpc(Cell::new(10.0)),
            },
        }
    }
}

/// What the calls of one client share.
pub enum Client {
    Unlimited,
    Ours(Budget),
    Tower(TpsBudget),
    Aws(Cell<u32>),
    Grpc(Cell<f64>),
}

impl Client {
    pub fn on_success(&self, is_retry: bool) {
        match self {
            Self::Tower(budget) => budget.deposit(),
            Self::Aws(tokens) => tokens.update(|t| (t + if is_retry { 14 } else { 1 }).min(500)),
            Self::Grpc(tokens) => tokens.update(|t| (t + 0.1).min(10.0)),
            Self::Unlimited | Self::Ours(_) => {}
        }
    }

    pub fn on_failure(&self) {
        if let Self::Grpc(tokens) = self {
            tokens.update(|t| (t - 1.0).max(0.0));
        }
    }

    /// Whether a peer's budget allows a retry. Ours answers through the machine.
    pub fn allows_retry(&self) -> bool {
        match self {
            Self::Tower(budget) => budget.withdraw(),
            Self::Aws(tokens) => tokens.get().checked_sub(14).map(|t| tokens.set(t)).is_some(),
            Self::Grpc(tokens) => tokens.get() > 5.0,
            Self::Unlimited | Self::Ours(_) => true,
        }
    }
}
