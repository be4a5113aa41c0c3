//! The configuration of an HTTP call: a retrier under the rules, with a budget for each origin.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use http::header::HeaderName;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use retry_core::integration::{AsRetrier, Classifier, Clock, Config, PolicyRef, RetrierConfig};
use retry_core::{Budget, Event, Failure, Kind, Policy, Retrier};

use crate::origins::{Origin, PerOrigin};
use crate::rules::{Eligibility, Mark, Rules};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// What all the calls of one client share.
pub struct HttpRetrier<T, E> {
    /// Each origin gets a copy of its budget. Its classifier, if any, revises the rules' verdict.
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

impl<T: Clock, E> AsRetrier for HttpRetrier<T, E> {
    type Clock = T;
    type Error = E;

    fn as_retrier(&self) -> &Retrier<T, E> {
        &self.retrier
    }
}

impl<T, E> fmt::Debug for HttpRetrier<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpRetrier").field(&self.retrier).field(&self.rules).finish()
    }
}

/// What the rules need to know of a request.
#[derive(Clone, Copy, Debug)]
pub struct RequestFacts {
    /// Whose budget it spends.
    pub origin: Origin,
    /// Whether it may be sent again.
    pub eligibility: Eligibility,
    has_key: bool,
}

impl RequestFacts {
    /// Reads a request, and gives it an idempotency key if it needs one. Call it once, before any
    /// copy is made. The key comes from the operating system, never from the jitter's seed.
    #[inline]
    pub fn new(
        rules: &Rules,
        method: &Method,
        headers: &mut HeaderMap,
        origin: Origin,
        mark: Option<Mark>,
    ) -> Self {
        let eligibility = rules.eligibility(method, mark);
        if eligibility == Eligibility::WithKey {
            headers.entry(IDEMPOTENCY_KEY).or_insert_with(|| {
                HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).expect("a UUID is ASCII")
            });
        }
        Self { origin, eligibility, has_key: headers.contains_key(IDEMPOTENCY_KEY) }
    }
}

/// Finds the failure, if any, in a front end's own response and error types, with the status that
/// it came with.
pub type Describe<V, E> = fn(&Rules, &Result<V, E>) -> Option<(Failure, Option<StatusCode>)>;

/// The configuration of one request. `H` is a reference or an `Arc` to an [`HttpRetrier`].
#[derive(Debug)]
pub struct HttpConfig<H: AsRetrier, V, E> {
    base: RetrierConfig<H>,
    describe: Describe<V, E>,
    request: RequestFacts,
    /// Whether an earlier attempt may have reached the server.
    resent: bool,
    /// An origin gets a budget at its first failure, so a healthy one takes no memory.
    budget: OnceLock<Arc<Budget>>,
}

impl<H: AsRetrier, V, E> HttpConfig<H, V, E> {
    /// `policy` is the request's own. The limits that it leaves unset come from the retrier's.
    #[inline]
    pub fn new(
        shared: H,
        describe: Describe<V, E>,
        request: RequestFacts,
        policy: Option<Policy>,
    ) -> Self {
        let policy = policy.map(|own| own.or_limits(shared.as_retrier().get_policy()));
        let base = RetrierConfig::new(shared, policy);
        Self { base, describe, request, resent: false, budget: OnceLock::new() }
    }
}

impl<H, V, E> Config for HttpConfig<H, V, E>
where
    H: AsRetrier<Error = E> + Deref<Target = HttpRetrier<H::Clock, E>>,
{
    type Clock = H::Clock;
    type Error = E;

    fn clock(&self) -> &H::Clock {
        self.base.clock()
    }

    fn policy(&self) -> PolicyRef<'_> {
        self.base.policy()
    }

    fn seed(&self) -> u64 {
        self.base.seed()
    }

    fn budget(&self) -> Option<&Budget> {
        let template = self.base.budget()?;
        let find =
            || self.base.retrier.budgets.get_or_insert(self.request.origin, || template.fresh());
        Some(self.budget.get_or_init(find))
    }

    #[inline]
    fn existing_budget(&self) -> Option<&Budget> {
        if let Some(budget) = self.budget.get() {
            return Some(budget);
        }
        let budget = self.base.retrier.budgets.get(self.request.origin)?;
        Some(self.budget.get_or_init(|| budget))
    }

    fn has_budget(&self) -> bool {
        self.base.has_budget()
    }

    fn kept_error(&mut self) -> Option<&mut Option<E>> {
        self.base.kept_error()
    }

    fn is_observed(&self) -> bool {
        self.base.is_observed()
    }

    fn observe(&mut self, event: &Event<'_, E>) {
        if let Event::Failure { failure, .. } = event {
            self.resent |= failure.may_have_applied();
        }
        self.base.observe(event);
    }

    fn retries_timeouts(&self) -> bool {
        self.base.retries_timeouts()
    }
}

impl<H, V, E> Classifier<V, E> for HttpConfig<H, V, E>
where
    H: AsRetrier<Error = E> + Deref<Target = HttpRetrier<H::Clock, E>>,
{
    #[inline]
    fn classify(&mut self, outcome: &Result<V, E>, _: Option<Failure>) -> Option<Failure> {
        let (mut failure, status) = (self.describe)(&self.base.retrier.rules, outcome)?;
        // The request that first carried this key is still running (the Idempotency-Key draft, 2.7).
        if status == Some(StatusCode::CONFLICT) && self.request.has_key && self.resent {
            let busy = Failure::transient(Kind::Throttled);
            failure = failure.hint().map_or(busy, |hint| busy.with_hint(hint));
        }
        self.base.classify(outcome, Some(failure))
    }

    fn allows_retry(&mut self, error: &E) -> Option<bool> {
        Classifier::<V, E>::allows_retry(&mut self.base, error)
    }

    fn judges_timeouts(&self) -> bool {
        Classifier::<V, E>::judges_timeouts(&self.base)
    }
}
