use core::fmt;
use core::time::Duration;

use crate::report::StopReason;
use crate::time::nanos;

/// What went wrong, in terms that hold for any protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Kind {
    /// The caller gave up. It is never retried, and is not a fault.
    Aborted,
    /// No answer came in time.
    Timeout,
    /// The connection could not be made, or broke.
    Network,
    /// What was asked for does not exist.
    NotFound,
    /// An answer came that could not be understood.
    InvalidResponse,
    /// The request was at fault.
    Client,
    /// The server was at fault.
    Server,
    /// The server asked for less traffic.
    Throttled,
    /// Credentials were missing, wrong or not enough.
    Auth,
    /// A healthy server undid the work because it clashed with another's, as with a deadlock.
    Conflict,
    /// Nothing classified the failure.
    // Keep it last: `Metrics` sizes a table by it.
    Unknown,
}

impl Kind {
    /// A name for logs and metrics, such as `not_found`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Aborted => "aborted",
            Self::Timeout => "timeout",
            Self::Network => "network",
            Self::NotFound => "not_found",
            Self::InvalidResponse => "invalid_response",
            Self::Client => "client",
            Self::Server => "server",
            Self::Throttled => "throttled",
            Self::Auth => "auth",
            Self::Conflict => "conflict",
            Self::Unknown => "unknown",
        }
    }

    /// Whether something is broken, as opposed to a request turned down or given up.
    pub const fn is_operational(self) -> bool {
        use Kind::*;
        matches!(self, Timeout | Network | Server | InvalidResponse | Unknown)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A classifier's account of one failed attempt.
///
/// ```
/// use retry_core::{Failure, Kind, secs};
///
/// let busy = Failure::transient(Kind::Throttled).with_hint(secs(7));
/// let refused = Failure::transient(Kind::Network).not_applied();
/// let missing = Failure::permanent(Kind::NotFound);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Failure {
    kind: Kind,
    retryable: bool,
    may_have_applied: bool,
    pub(crate) hint: Option<u64>,
    is_hint_exact: bool,
}

/// The server's word on how long to wait, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Hint {
    pub wait: u64,
    /// It replaces the schedule's wait. Otherwise it is a minimum.
    pub is_exact: bool,
}

impl Failure {
    /// A failure that is worth retrying. It counts as possibly applied.
    #[inline]
    pub const fn transient(kind: Kind) -> Self {
        Self::permanent(kind).retryable(true)
    }

    /// A failure that a retry would not cure. It counts as possibly applied.
    #[inline]
    pub const fn permanent(kind: Kind) -> Self {
        Self { kind, retryable: false, may_have_applied: true, hint: None, is_hint_exact: false }
    }

    /// An attempt that ran out of time: transient, and possibly applied.
    #[inline]
    pub const fn timeout() -> Self {
        Self::transient(Kind::Timeout)
    }

    /// Sets whether the failure is worth retrying. An abort never is.
    #[inline]
    pub const fn retryable(self, retryable: bool) -> Self {
        Self { retryable: retryable && !matches!(self.kind, Kind::Aborted), ..self }
    }

    /// States that the attempt provably had no effect.
    #[inline]
    pub const fn not_applied(self) -> Self {
        Self { may_have_applied: false, ..self }
    }

    /// Adds the server's word on how long to stay away. No retry comes sooner.
    #[inline]
    pub const fn with_hint(self, hint: Duration) -> Self {
        Self { hint: Some(nanos(hint)), is_hint_exact: false, ..self }
    }

    /// Adds a hint that sets the wait exactly, even to less than the schedule's. The backoff starts
    /// afresh after it.
    #[inline]
    pub const fn with_exact_hint(self, hint: Duration) -> Self {
        Self { hint: Some(nanos(hint)), is_hint_exact: true, ..self }
    }

    /// Withdraws [`not_applied`](Self::not_applied).
    #[inline]
    pub const fn maybe_applied(self) -> Self {
        Self { may_have_applied: true, ..self }
    }

    /// What went wrong.
    #[inline]
    pub const fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether another attempt could succeed.
    #[inline]
    pub const fn is_retryable(&self) -> bool {
        self.retryable
    }

    /// Whether the attempt may have had its effect despite failing.
    #[inline]
    pub const fn may_have_applied(&self) -> bool {
        self.may_have_applied
    }

    /// Whether a write can be repeated after it, and if not, why. Only one that was not applied can.
    #[inline]
    pub const fn can_repeat_write(&self) -> Result<(), StopReason> {
        if self.may_have_applied { Err(StopReason::NotIdempotent) } else { Ok(()) }
    }

    /// How long the server asked callers to stay away.
    pub fn hint(&self) -> Option<Duration> {
        self.hint.map(Duration::from_nanos)
    }

    /// Whether it is a throttle that waiting cures. Spent credit is not.
    #[cfg(feature = "std")]
    pub(crate) fn is_rate_limit(&self) -> bool {
        self.kind == Kind::Throttled && (self.retryable || self.hint.is_some())
    }

    #[inline]
    pub(crate) fn hint_for_wait(&self) -> Option<Hint> {
        self.hint.map(|wait| Hint { wait, is_exact: self.is_hint_exact })
    }
}
