//! What every HTTP front end shares, so that each only has to send requests.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use http::header::HeaderName;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use retry_core::driver::{Clock, Hooks, Interest, Settings, Terms, Verdict};
use retry_core::{Budget, Event, Failure, Kind, Policy, Retrier, StopReason};

pub use crate::collect::Collector;
pub use crate::download::{ContentRange, Decision, Download, DownloadOptions, Head, is_partial};
pub use crate::origins::{Origin, PerOrigin};
use crate::rules::{Eligibility, Mark, Rules};
pub use crate::transport::{causes, is_refused_stream};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// `failure` without its claim that the request was never sent.
pub fn unproven(failure: Failure) -> Failure {
    Failure::permanent(failure.kind()).retryable(failure.is_retryable())
}

/// A retrier under HTTP's rules, with a budget for each origin.
pub struct HttpRetrier<T, E> {
    /// Its budget is the pattern for each origin's. Its classifier, if any, revises the rules'.
    pub retrier: Retrier<T, E>,
    /// The rules.
    pub rules: Rules,
    budgets: PerOrigin<Budget>,
}

impl<T, E> HttpRetrier<T, E> {
    /// Joins the two.
    pub fn new(retrier: Retrier<T, E>, rules: Rules) -> Self {
        Self { retrier, rules, budgets: PerOrigin::default() }
    }
}

impl<T, E> fmt::Debug for HttpRetrier<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpRetrier").field(&self.retrier).field(&self.rules).finish()
    }
}

/// Finds the failure, if any, in a front end's own response and error types, with the status that
/// it came with.
pub type Judge<V, E> = fn(&Rules, &Result<V, E>) -> Option<(Failure, Option<StatusCode>)>;

/// What the rules need to know of a request.
#[derive(Clone, Debug)]
pub struct RequestFacts {
    /// Whose budget it spends.
    pub origin: Origin,
    /// Its own policy. The limits that this leaves unset come from the retrier's.
    pub policy: Option<Box<Policy>>,
    eligibility: Eligibility,
    has_key: bool,
}

impl RequestFacts {
    /// The facts of a request under `rules`.
    #[inline]
    pub fn new(
        rules: &Rules,
        method: &Method,
        headers: &HeaderMap,
        origin: Origin,
        mark: Option<Mark>,
        policy: Option<Policy>,
    ) -> Self {
        let eligibility = rules.eligibility(method, mark);
        let has_key = eligibility == Eligibility::WithKey || headers.contains_key(IDEMPOTENCY_KEY);
        Self { origin, policy: policy.map(Box::new), eligibility, has_key }
    }
}

/// The [`Settings`] of one request. `H` is a reference or an `Arc` to an [`HttpRetrier`].
#[derive(Debug)]
pub struct HttpSettings<H, V, E> {
    shared: H,
    judge: Judge<V, E>,
    request: RequestFacts,
    /// Whether an earlier attempt may have reached the server.
    resent: bool,
    /// An origin gets a budget at its first failure, so a healthy one takes no memory.
    budget: OnceLock<Arc<Budget>>,
}

impl<T, V, E, H: Deref<Target = HttpRetrier<T, E>>> HttpSettings<H, V, E> {
    /// The settings of a request with these facts.
    #[inline]
    pub fn new(shared: H, judge: Judge<V, E>, mut request: RequestFacts) -> Self {
        if let Some(own) = &mut request.policy {
            **own = own.or_limits(Terms::policy(&shared.retrier));
        }
        Self { shared, judge, request, resent: false, budget: OnceLock::new() }
    }

    /// Lets the front end decide by itself which unprocessed requests to resend.
    pub fn allow_unprocessed(mut self) -> Self {
        if self.request.eligibility == Eligibility::Never {
            self.request.eligibility = Eligibility::IfUnprocessed;
        }
        self
    }

    /// Whether the request may be sent again.
    #[inline]
    pub fn eligibility(&self) -> Eligibility {
        self.request.eligibility
    }

    /// Gives the request its idempotency key, if it needs one and has none. Call it once, before
    /// any copy is made. The key comes from the operating system, never from the jitter's seed.
    #[inline]
    pub fn add_key(&self, headers: &mut HeaderMap) {
        if self.request.eligibility == Eligibility::WithKey {
            headers.entry(IDEMPOTENCY_KEY).or_insert_with(|| {
                HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).expect("a UUID is ASCII")
            });
        }
    }
}

impl<T: 'static, V, E: 'static, H: Deref<Target = HttpRetrier<T, E>>> Terms
    for HttpSettings<H, V, E>
{
    type Policy = Policy;

    #[inline]
    fn policy(&self) -> &Policy {
        self.request.policy.as_deref().unwrap_or_else(|| Terms::policy(&self.shared.retrier))
    }

    fn seed(&self) -> u64 {
        Terms::seed(&self.shared.retrier)
    }

    fn budget(&self) -> Option<&Budget> {
        let pattern = Terms::budget(&self.shared.retrier)?;
        let find = || self.shared.budgets.get_or_insert(self.request.origin, || pattern.fresh());
        Some(self.budget.get_or_init(find))
    }

    #[inline(always)]
    fn budget_to_refill(&self) -> Option<&Budget> {
        let budget = self.shared.budgets.get(self.request.origin)?;
        Some(self.budget.get_or_init(|| budget))
    }
}

impl<T: Clock + 'static, V, E: 'static, H: Deref<Target = HttpRetrier<T, E>>> Settings
    for HttpSettings<H, V, E>
{
    type Clock = T;

    #[inline]
    fn clock(&self) -> &T {
        self.shared.retrier.clock()
    }
}

impl<T, V, E, H: Deref<Target = HttpRetrier<T, E>>> Hooks<V, E> for HttpSettings<H, V, E> {
    #[inline]
    fn classify(&mut self, outcome: &Result<V, E>, _: Verdict) -> Verdict {
        let failure = (self.judge)(&self.shared.rules, outcome).map(|(failure, status)| {
            // The request that first carried this key is still running (the Idempotency-Key draft, 2.7).
            if status == Some(StatusCode::CONFLICT) && self.request.has_key && self.resent {
                let busy = Failure::transient(Kind::Throttled);
                return failure.hint().map_or(busy, |hint| busy.with_hint(hint));
            }
            failure
        });
        Hooks::classify(&mut &self.shared.retrier, outcome, failure.into())
    }

    fn veto(&self, failure: &Failure) -> Option<StopReason> {
        match self.request.eligibility {
            Eligibility::Always | Eligibility::WithKey => None,
            Eligibility::IfUnprocessed if !failure.may_have_applied() => None,
            _ => Some(StopReason::NotIdempotent),
        }
    }

    #[inline]
    fn interest(&self) -> Interest {
        Hooks::<V, E>::interest(&self.shared.retrier).max(Interest::Waits)
    }

    #[inline]
    fn observe(&mut self, event: &Event<'_, E>) {
        if let Event::Retry(retry) = event {
            self.resent |= retry.failure().may_have_applied();
        }
        Hooks::<V, E>::observe(&mut &self.shared.retrier, event);
    }
}
