use std::fmt;
use std::str::FromStr;

use http::{HeaderMap, Method, StatusCode};
use retry_core::{Failure, Jitter, Kind, Policy, StopReason, UnknownName};

use crate::hint::{forbids_retry, parse_hint, system_now};
use crate::quota::quotas;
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
    /// Only after a status that the rules take to mean that.
    IfTurnedAway,
    /// It is sent once.
    Never,
}

impl Eligibility {
    /// Whether the request may be sent again after `failure`, and if not, why.
    pub fn can_retry(self, failure: &Failure) -> Result<(), StopReason> {
        let is_status = !matches!(failure.kind(), Kind::Network | Kind::Timeout);
        match self {
            Self::Always | Self::WithKey => Ok(()),
            Self::IfUnprocessed => failure.can_repeat_write(),
            Self::IfTurnedAway if is_status => failure.can_repeat_write(),
            Self::IfTurnedAway | Self::Never => Err(StopReason::NotIdempotent),
        }
    }
}

/// Which requests and which responses are retried. `docs/http.md` has the ready sets as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Rules {
    pub(crate) methods: Methods,
    pub(crate) statuses: Statuses,
    pub(crate) statuses_with_hint: Statuses,
    pub(crate) statuses_unprocessed: Statuses,
    pub(crate) hints: bool,
    pub(crate) resend_unprocessed: bool,
    pub(crate) idempotency_keys: bool,
    pub(crate) pacing: bool,
}

impl Rules {
    pub(crate) const PRESETS: [&str; 3] = ["standard", "opt_in", "web_api"];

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

    /// The standard rules, plus what public web APIs send: a 429 with no hint, Cloudflare's 520 to
    /// 524, the 529 of an overloaded server, and a 403 that says a rate limit is used up.
    ///
    /// It takes 429 and 529 to mean that the request was [not processed](Self::status_unprocessed).
    pub fn web_api() -> Self {
        let standard = Self::standard();
        Self {
            statuses: standard.statuses.iter().chain([429, 529]).chain(520..=524).collect(),
            statuses_with_hint: [403].into_iter().collect(),
            statuses_unprocessed: [429, 529].into_iter().collect(),
            ..standard
        }
    }

    /// Retries only marked requests, on every 5xx and no 4xx.
    pub fn opt_in() -> Self {
        Self {
            methods: Methods::default(),
            statuses: (500..600).collect(),
            statuses_with_hint: Statuses::default(),
            statuses_unprocessed: Statuses::default(),
            hints: true,
            resend_unprocessed: false,
            idempotency_keys: false,
            pacing: false,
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

    /// Sets whether `status` means that the server did not process the request. If that status is
    /// retried, even an unmarked mutation is then sent again, unless a redirect came first.
    pub fn status_unprocessed(mut self, status: StatusCode, unprocessed: bool) -> Self {
        self.statuses_unprocessed.set(status.as_u16(), unprocessed);
        self
    }

    /// Gives each origin a [`Pacer`](retry_core::Pacer), so that after a throttle its requests take
    /// turns. It is off by default, because one throttled request then slows all the others.
    pub fn pacing(self, pacing: bool) -> Self {
        Self { pacing, ..self }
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

    /// The statuses which mean that a request was not processed.
    pub fn get_statuses_unprocessed(&self) -> impl Iterator<Item = u16> {
        self.statuses_unprocessed.iter()
    }

    /// Whether each origin has a pacer.
    pub fn get_pacing(&self) -> bool {
        self.pacing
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
            None if self.statuses_unprocessed != Statuses::default() => Eligibility::IfTurnedAway,
            None => Eligibility::Never,
        }
    }

    /// The failure that a response stands for, if any. It counts as possibly applied, unless its
    /// status is an [unprocessed](Self::status_unprocessed) one. That speaks of one hop, so a client
    /// that has followed a redirect must withdraw it.
    #[inline]
    pub fn classify_status(&self, status: StatusCode, headers: &HeaderMap) -> Option<Failure> {
        let status = status.as_u16();
        let listed = self.statuses.contains(status) || self.statuses_with_hint.contains(status);
        (status >= 400 || listed).then(|| self.failure(status, listed, headers))
    }

    #[cold]
    fn failure(&self, status: u16, listed: bool, headers: &HeaderMap) -> Failure {
        let hint = self.hints.then(|| parse_hint(headers, system_now)).flatten();
        let is_used_up = || quotas(headers, system_now).iter().any(|quota| quota.remaining == 0);
        let has_hint = hint.is_some() || (status == 403 && self.hints && is_used_up());
        let kind = match status {
            403 if listed && has_hint => Kind::Throttled,
            401 | 403 => Kind::Auth,
            404 => Kind::NotFound,
            429 => Kind::Throttled,
            400..500 => Kind::Client,
            // RFC 9110 has a client treat a status above 599 as a 5xx.
            500.. => Kind::Server,
            _ => Kind::Unknown,
        };
        let is_retried = if has_hint { listed } else { self.statuses.contains(status) };
        let is_forbidden = self.hints && forbids_retry(headers);
        let mut failure = Failure::permanent(kind).retryable(is_retried && !is_forbidden);
        if self.statuses_unprocessed.contains(status) {
            failure = failure.not_applied();
        }
        hint.map_or(failure, |hint| failure.with_hint(hint))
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

/// Reads the name of a ready set, `standard`, `opt_in` or `web_api`, in any letter case.
impl FromStr for Rules {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let presets = [Self::standard, Self::opt_in, Self::web_api];
        Ok(presets[UnknownName::find("preset", &Self::PRESETS, text)?]())
    }
}

/// The rules in a few lines: the methods, the statuses and each option.
impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |on| if on { "on" } else { "off" };
        writeln!(f, "methods retried without a mark: {}", self.methods)?;
        writeln!(f, "statuses retried: {}", self.statuses)?;
        writeln!(f, "statuses retried only with a hint: {}", self.statuses_with_hint)?;
        writeln!(f, "statuses that mean unprocessed: {}", self.statuses_unprocessed)?;
        write!(
            f,
            "hints: {}; resend_unprocessed: {}; idempotency_keys: {}; pacing: {}",
            word(self.hints),
            word(self.resend_unprocessed),
            word(self.idempotency_keys),
            word(self.pacing)
        )
    }
}
