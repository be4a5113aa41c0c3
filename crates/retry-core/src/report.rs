use core::fmt;
use core::time::Duration;

use crate::failure::Kind;

/// Why a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StopReason {
    /// An attempt succeeded.
    Succeeded,
    /// The failure was not classified as retryable.
    Permanent,
    /// The schedule ran out.
    Attempts,
    /// The policy's [`worst_case`](crate::Policy::worst_case) left no room for another attempt.
    Deadline,
    /// The [`Budget`](crate::Budget) held a retry back until the call's time ran out.
    Budget,
    /// gRPC's `retryThrottling` refused the retry.
    RetryThrottling,
    /// The server asked for a longer wait than the policy allows.
    Hint,
    /// The call's time ran out before a pacer gave it its first turn. Nothing was sent.
    Pacing,
    /// The request is not known to be safe to send twice.
    NotIdempotent,
    /// The request's body could not be produced again.
    NotReplayable,
    /// A download or a stream broke off, and nothing proves that a new reply would continue it.
    NotResumable,
    /// A [`Breaker`](crate::Breaker) rejected the call. The hint says when to try again.
    CircuitOpen,
    /// One attempt timed out. Only a classifier sees this, in the error that it is asked to judge.
    /// No call ends with it.
    AttemptTimeout,
    /// The caller cancelled.
    // Keep it last: `Metrics` sizes a table by it.
    Cancelled,
}

impl StopReason {
    /// A name for logs and metrics, such as `not_idempotent`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Permanent => "permanent",
            Self::Attempts => "attempts",
            Self::Deadline => "deadline",
            Self::Budget => "budget",
            Self::RetryThrottling => "retry_throttling",
            Self::Hint => "hint",
            Self::Pacing => "pacing",
            Self::NotIdempotent => "not_idempotent",
            Self::NotReplayable => "not_replayable",
            Self::NotResumable => "not_resumable",
            Self::CircuitOpen => "circuit_open",
            Self::AttemptTimeout => "attempt_timeout",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The facts about a call that has ended. `Display` gives them as one sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Report {
    pub(crate) reason: StopReason,
    pub(crate) attempts: u32,
    pub(crate) elapsed: u64,
    pub(crate) kind: Option<Kind>,
    pub(crate) may_have_applied: bool,
    /// The call was declared a write, so `Display` says whether it may have been applied.
    pub(crate) is_write: bool,
    pub(crate) hint: Option<u64>,
    pub(crate) hint_over_max_delay: bool,
    /// The limit that ended the last attempt, or that had no room for its hint.
    pub(crate) limit: Option<TimeLimit>,
}

/// One of a policy's time limits, with its length in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum TimeLimit {
    AttemptTimeout(u64),
    Deadline(u64),
    WorstCase(u64),
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, length) = match *self {
            Self::AttemptTimeout(length) => ("`attempt_timeout`", length),
            Self::Deadline(length) => ("`deadline`", length),
            Self::WorstCase(length) => ("the policy's worst case", length),
        };
        write!(f, "{name} is {:?}", Duration::from_nanos(length))
    }
}

impl Report {
    pub(crate) const fn rejected(stay_away: u64) -> Self {
        Self {
            reason: StopReason::CircuitOpen,
            attempts: 0,
            elapsed: 0,
            kind: Some(Kind::Throttled),
            may_have_applied: false,
            is_write: false,
            hint: Some(stay_away),
            hint_over_max_delay: false,
            limit: None,
        }
    }

    /// Why the call ended.
    pub const fn reason(&self) -> StopReason {
        self.reason
    }

    /// How many attempts were begun.
    pub const fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The time from the first attempt to the end.
    pub const fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.elapsed)
    }

    /// The kind of the last failure: [`Kind::Aborted`] if it was cancelled or dropped, and `None` if the
    /// last attempt did not fail.
    pub const fn kind(&self) -> Option<Kind> {
        self.kind
    }

    /// Whether any attempt may have had its effect.
    pub const fn may_have_applied(&self) -> bool {
        self.may_have_applied
    }

    /// How long the server asked callers to stay away, at the failure that ended the call.
    pub fn hint(&self) -> Option<Duration> {
        self.hint.map(Duration::from_nanos)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explain(f)?;
        match (self.is_write && self.reason != StopReason::Succeeded, self.may_have_applied) {
            (false, _) => Ok(()),
            (true, true) => f.write_str("; it may have been applied"),
            (true, false) => f.write_str("; it was not applied"),
        }
    }
}

impl Report {
    fn explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = self.hint().unwrap_or_default();
        match (self.reason, self.kind) {
            (StopReason::CircuitOpen, _) => {
                return write!(f, "rejected by an open circuit breaker: try again in {hint:.1?}");
            }
            (StopReason::Succeeded, _) => f.write_str("succeeded")?,
            (StopReason::Cancelled, _) => f.write_str("cancelled")?,
            (_, None) => f.write_str("not done")?,
            (_, Some(Kind::Aborted)) => f.write_str("dropped by its caller")?,
            (_, Some(Kind::Timeout)) => f.write_str("timed out")?,
            (_, Some(Kind::Unknown)) => f.write_str("failed")?,
            (_, Some(kind)) => write!(f, "failed ({kind})")?,
        }
        let plural = if self.attempts == 1 { "" } else { "s" };
        write!(f, " after {} attempt{plural} in {:.1?}", self.attempts, self.elapsed())?;
        if let Some(limit) = self.limit {
            write!(f, " ({limit})")?;
        }
        f.write_str(match self.reason {
            StopReason::Succeeded
            | StopReason::Cancelled
            | StopReason::CircuitOpen
            | StopReason::AttemptTimeout => "",
            StopReason::Permanent if self.kind == Some(Kind::Aborted) => {
                ": the classifier does not allow it to be repeated; see `retry_timeouts`"
            }
            StopReason::Permanent if self.limit.is_some() => {
                ": the classifier does not allow a retry after a timeout; see `retry_timeouts`"
            }
            StopReason::Permanent => ": this failure is not classified as retryable",
            StopReason::RetryThrottling => ": `retryThrottling` allows no retry for now",
            StopReason::Pacing => ": its time ran out while it waited for its turn",
            StopReason::Attempts => ": no attempts are left",
            StopReason::Deadline => ": no time is left for another attempt",
            StopReason::Budget => ": its time ran out while the retry budget held it back",
            StopReason::NotIdempotent if self.is_write => ": a write is not repeated after that",
            StopReason::NotIdempotent => ": the request is not marked retryable",
            StopReason::NotReplayable => ": the request's body cannot be sent again",
            StopReason::NotResumable => ": the transfer cannot be resumed safely",
            StopReason::Hint => {
                let needs = match (self.hint_over_max_delay, self.limit) {
                    (_, None) => "a longer `max_delay`",
                    (true, Some(TimeLimit::Deadline(_))) => "a longer `max_delay` and `deadline`",
                    (false, Some(TimeLimit::Deadline(_))) => "a longer `deadline`",
                    (true, Some(_)) => "a longer `max_delay`, and a `deadline` to be set",
                    (false, Some(_)) => "a `deadline` to be set",
                };
                return write!(f, ": the server asked for a wait of {hint:?}, which needs {needs}");
            }
        })
    }
}
