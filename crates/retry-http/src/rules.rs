use std::fmt;
use std::str::FromStr;

use http::{HeaderMap, Method, StatusCode};
use retry_core::{Failure, Jitter, Kind, Policy, StopReason, UnknownName};

use crate::hint::{parse_hint, system_now};
use crate::sets::{Methods, Statuses};

/// What a request says about itself, as an extension. It overrides its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// Safe to repeat, as a POST that only reads is.
    Retryable,
    /// Sent once, whatever the rules say.
    Once,
    /// Safe to repeat because the server honours `Idempotency-Key`. All attempts carry one key:
    /// the caller's if the header is set, and otherwise a random UUID.
    IdempotencyKey,
}

/// Whether a request may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eligibility {
    /// After any failure that is worth retrying.
    Always,
    /// The same, with an `Idempotency-Key` header on every attempt.
    WithKey,
    /// Only after a failure which proves that the server never processed it.
    IfUnprocessed,
    /// It is sent once.
    Never,
}

impl Eligibility {
    /// Whether the request may be sent again after `failure`, and if not, why.
    pub fn can_retry(self, failure: &Failure) -> Result<(), StopReason> {
        match self {
            Self::Always | Self::WithKey => Ok(()),
            Self::IfUnprocessed if !failure.may_have_applied() => Ok(()),
            Self::IfUnprocessed | Self::Never => Err(StopReason::NotIdempotent),
        }
    }
}

/// Which requests and which responses are retried. `docs/http.md` has the two ready sets as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Rules {
    pub(crate) methods: Methods,
    pub(crate) statuses: Statuses,
    pub(crate) statuses_with_hint: Statuses,
    pub(crate) hints: bool,
    pub(crate) resend_unprocessed: bool,
    pub(crate) idempotency_keys: bool,
}

impl Rules {
    pub(crate) const PRESETS: [&str; 2] = ["standard", "opt_in"];

    /// The usual schedule under [`opt_in`](Self::opt_in): capped doubling with full jitter. The
    /// standard rules go with `Policy::new()`.
    pub const OPT_IN_POLICY: Policy = Policy::new().jitter(Jitter::Full);

    /// Retries GET, HEAD, OPTIONS, QUERY and marked requests, on 408, 500, 502, 503 and 504, and
    /// on 429 if it has a valid hint.
    ///
    /// PUT and DELETE are idempotent on paper, but a late duplicate can undo someone else's write.
    /// 501 and 505 state a missing capability, which waiting does not cure.
    pub fn standard() -> Self {
        let query = Method::from_bytes(b"QUERY").expect("a valid method");
        Self {
            methods: [Method::GET, Method::HEAD, Method::OPTIONS, query].into_iter().collect(),
            statuses: [408, 500, 502, 503, 504].into_iter().collect(),
            statuses_with_hint: [429].into_iter().collect(),
            ..Self::opt_in()
        }
    }

    /// Retries only marked requests, on every 5xx and no 4xx.
    pub fn opt_in() -> Self {
        Self {
            methods: Methods::default(),
            statuses: (500..600).collect(),
            statuses_with_hint: Statuses::default(),
            hints: true,
            resend_unprocessed: false,
            idempotency_keys: false,
        }
    }

    /// Sets whether unmarked requests with `method` are safe to repeat.
    pub fn method(mut self, method: Method, retry: bool) -> Self {
        self.methods.set(method, retry);
        self
    }

    /// Sets whether `status` is retried, with a hint or without. One that is retried counts as a
    /// failure even below 400.
    pub fn status(mut self, status: StatusCode, retry: bool) -> Self {
        self.statuses.set(status.as_u16(), retry);
        self.statuses_with_hint.set(status.as_u16(), false);
        self
    }

    /// Retries `status` only when the response has a valid hint.
    pub fn status_with_hint(self, status: StatusCode) -> Self {
        let mut rules = self.status(status, false);
        rules.statuses_with_hint.set(status.as_u16(), true);
        rules
    }

    /// Sets whether `Retry-After` and its kin are read. They are by default.
    pub fn hints(self, hints: bool) -> Self {
        Self { hints, ..self }
    }

    /// Also resends any method that provably was never processed: the connection was never made,
    /// or HTTP/2 refused the stream.
    pub fn resend_unprocessed(self, resend_unprocessed: bool) -> Self {
        Self { resend_unprocessed, ..self }
    }

    /// Treats every unmarked mutation as [`Mark::IdempotencyKey`]. Turn it on only for a server
    /// that honours the header.
    pub fn idempotency_keys(self, idempotency_keys: bool) -> Self {
        Self { idempotency_keys, ..self }
    }

    /// Whether unmarked requests with `method` are safe to repeat.
    pub fn get_method(&self, method: &Method) -> bool {
        self.methods.contains(method)
    }

    /// The statuses that are retried with a hint or without.
    pub fn get_statuses(&self) -> impl Iterator<Item = u16> {
        self.statuses.iter()
    }

    /// The statuses that are retried only with a hint.
    pub fn get_statuses_with_hint(&self) -> impl Iterator<Item = u16> {
        self.statuses_with_hint.iter()
    }

    /// Whether hints are read.
    pub fn get_hints(&self) -> bool {
        self.hints
    }

    /// Whether any request that was never processed is resent.
    pub fn get_resend_unprocessed(&self) -> bool {
        self.resend_unprocessed
    }

    /// Whether every unmarked mutation gets an idempotency key.
    pub fn get_idempotency_keys(&self) -> bool {
        self.idempotency_keys
    }

    /// Whether a request may be sent again. An `Idempotency-Key` header alone is no opt-in, since
    /// the server may ignore it.
    #[inline]
    pub fn eligibility(&self, method: &Method, mark: Option<Mark>) -> Eligibility {
        match mark {
            Some(Mark::Once) => Eligibility::Never,
            Some(Mark::Retryable) => Eligibility::Always,
            Some(Mark::IdempotencyKey) => Eligibility::WithKey,
            None if self.methods.contains(method) => Eligibility::Always,
            None if self.idempotency_keys && !is_safe(method) => Eligibility::WithKey,
            None if self.resend_unprocessed => Eligibility::IfUnprocessed,
            None => Eligibility::Never,
        }
    }

    /// The failure that a response stands for, if any. No status proves that the request went
    /// unprocessed, so each counts as possibly applied.
    #[inline]
    pub fn classify_status(&self, status: StatusCode, headers: &HeaderMap) -> Option<Failure> {
        let status = status.as_u16();
        let listed = self.statuses.contains(status) || self.statuses_with_hint.contains(status);
        (status >= 400 || listed).then(|| self.failure(status, listed, headers))
    }

    #[cold]
    fn failure(&self, status: u16, listed: bool, headers: &HeaderMap) -> Failure {
        let kind = match status {
            401 | 403 => Kind::Auth,
            404 => Kind::NotFound,
            429 => Kind::Throttled,
            400..500 => Kind::Client,
            // RFC 9110 has a client treat a status above 599 as a 5xx.
            500.. => Kind::Server,
            _ => Kind::Unknown,
        };
        let failure = Failure::permanent(kind);
        match self.hints.then(|| parse_hint(headers, system_now)).flatten() {
            Some(hint) => failure.retryable(listed).with_hint(hint),
            None => failure.retryable(self.statuses.contains(status)),
        }
    }
}

fn is_safe(method: &Method) -> bool {
    method.is_safe() || method == "QUERY"
}

impl Default for Rules {
    fn default() -> Self {
        Self::standard()
    }
}

/// Reads the name of a ready set, `standard` or `opt_in`, in any letter case.
impl FromStr for Rules {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        Ok([Self::standard, Self::opt_in][UnknownName::find("preset", &Self::PRESETS, text)?]())
    }
}

/// The rules in a few lines: the methods, the statuses and each option.
impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |on| if on { "on" } else { "off" };
        writeln!(f, "methods retried without a mark: {}", self.methods)?;
        writeln!(f, "statuses retried: {}", self.statuses)?;
        writeln!(f, "statuses retried only with a hint: {}", self.statuses_with_hint)?;
        write!(
            f,
            "hints: {}; resend_unprocessed: {}; idempotency_keys: {}",
            word(self.hints),
            word(self.resend_unprocessed),
            word(self.idempotency_keys)
        )
    }
}
