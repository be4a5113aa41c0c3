//! The configuration of an HTTP call: a retrier under the rules, with a budget for each origin.

use std::cmp::Reverse;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use http::header::HeaderName;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use retry_core::integration::{AsRetrier, Classifier, Clock, Config, PolicyRef, RetrierConfig};
use retry_core::{Budget, Event, Failure, Kind, Pacer, Policy, Retrier, Ticket};

use crate::hint::{parse_hint, server_time, system_now};
use crate::origins::{Origin, PaceKey, PerOrigin};
use crate::outcome::Outcome;
use crate::quota::quotas;
use crate::rules::{Eligibility, Mark, Rules};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The caller's own classifier.
pub type Revise = Arc<dyn Fn(&Outcome<'_>, Option<Failure>) -> Option<Failure> + Send + Sync>;

/// What all the calls of one client share.
pub struct HttpRetrier<T, E> {
    /// Each origin gets a copy of its budget. Its classifier, if any, has the last word on errors.
    pub retrier: Retrier<T, E>,
    /// The rules.
    pub rules: Rules,
    /// Revises the rules' verdict.
    pub classifier: Option<Revise>,
    budgets: PerOrigin<Budget>,
    pacers: PerOrigin<Pacer>,
}

impl<T: Clock, E> HttpRetrier<T, E> {
    /// Joins the two.
    pub fn new(retrier: Retrier<T, E>, rules: Rules) -> Self {
        let (budgets, pacers) = Default::default();
        Self { retrier, rules, classifier: None, budgets, pacers }
    }

    /// Lets the caller's classifier revise `verdict`. It can neither make a success of an error,
    /// nor claim that a request went unprocessed. The server's hint holds unless it gives its own.
    #[inline]
    pub fn revise(&self, outcome: &Outcome<'_>, verdict: Option<Failure>) -> Option<Failure> {
        let Some(classifier) = &self.classifier else { return verdict };
        let Some(mut own) = classifier(outcome, verdict) else {
            return Some(verdict.filter(|_| outcome.error.is_some())?.retryable(false));
        };
        if verdict.is_none_or(|verdict| verdict.may_have_applied()) {
            own = own.maybe_applied();
        }
        let headers = outcome.headers.filter(|_| self.rules.hints && own.hint().is_none());
        let hint = headers.and_then(|headers| parse_hint(headers, system_now));
        Some(hint.map_or(own, |hint| own.with_hint(hint)))
    }

    /// Tells the request's pacer, if it has one, what a response says is left of its rate limit.
    #[inline]
    pub fn note_quota(&self, request: &RequestFacts, headers: &HeaderMap) {
        let Some(pacer) = self.pacer(request).filter(|_| self.rules.hints) else { return };
        // The origin has several limits, and nothing says which one its next request counts against.
        let is_named =
            ["x-ratelimit-resource", "x-ratelimit-bucket"].map(|name| headers.contains_key(name));
        if is_named.contains(&true) && request.pace_key.is_none() {
            return;
        }
        let quotas = quotas(headers, || server_time(headers).unwrap_or_else(system_now));
        let windows = quotas.into_iter().filter(|quota| quota.is_window);
        let windows = windows.filter_map(|quota| Some((quota.remaining, Reverse(quota.reset?))));
        if let Some((remaining, Reverse(reset))) = windows.min() {
            pacer.on_quota(remaining, reset, self.retrier.get_timer().time());
        }
    }

    #[inline]
    fn pacer(&self, request: &RequestFacts) -> Option<Arc<Pacer>> {
        let whole_origin = self.rules.pacing.then_some(request.origin);
        let paced = request.pace_key.map(|key| request.origin.with_key(key)).or(whole_origin)?;
        Some(self.pacers.get_or_insert(paced, Pacer::new))
    }
}

/// The clone has budgets and pacers of its own.
impl<T: Clock + Clone, E> Clone for HttpRetrier<T, E> {
    fn clone(&self) -> Self {
        let fresh = Self::new(self.retrier.clone(), self.rules.clone());
        Self { classifier: self.classifier.clone(), ..fresh }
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
    /// The rate limit that it counts against, if that is not its origin's.
    pub pace_key: Option<PaceKey>,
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
        pace_key: Option<PaceKey>,
    ) -> Self {
        let eligibility = rules.eligibility(method, mark);
        if eligibility == Eligibility::WithKey {
            add_idempotency_key(headers);
        }
        Self { origin, eligibility, pace_key, has_key: headers.contains_key(IDEMPOTENCY_KEY) }
    }
}

/// Gives a request a random key, unless it has one.
pub fn add_idempotency_key(headers: &mut HeaderMap) {
    headers.entry(IDEMPOTENCY_KEY).or_insert_with(|| {
        HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).expect("a UUID is ASCII")
    });
}

/// Finds the rules' verdict on a front end's own response and error types, and describes them.
/// The description is empty if the front end has asked the caller's classifier already.
pub type Describe<V, E> = for<'a> fn(&Rules, &'a Result<V, E>) -> (Option<Failure>, Outcome<'a>);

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

impl<H, V, E> HttpConfig<H, V, E>
where
    H: AsRetrier<Error = E> + Deref<Target = HttpRetrier<H::Clock, E>>,
{
    /// `policy` is the request's own. The limits that it leaves unset come from the retrier's.
    #[inline]
    pub fn new(
        shared: H,
        describe: Describe<V, E>,
        request: RequestFacts,
        policy: Option<Policy>,
    ) -> Self {
        let policy = policy.map(|own| own.or_limits(shared.as_retrier().get_policy()));
        let mut base = RetrierConfig::new(shared, policy);
        if let Some(pacer) = base.retrier.pacer(&request) {
            base.set_pacer(&pacer);
        }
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

    fn ticket(&mut self) -> Option<&mut Ticket> {
        self.base.ticket()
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
        let shared = &self.base.retrier;
        let (mut verdict, described) = (self.describe)(&shared.rules, outcome);
        // The request that first carried this key is still running (the Idempotency-Key draft, 2.7).
        if described.status == Some(StatusCode::CONFLICT) && self.request.has_key && self.resent {
            let (busy, hint) =
                (Failure::transient(Kind::Throttled), verdict.and_then(|old| old.hint()));
            verdict = Some(hint.map_or(busy, |hint| busy.with_hint(hint)));
        }
        if let Some(headers) = described.headers {
            shared.note_quota(&self.request, headers);
        }
        if described.headers.is_some() || described.error.is_some() {
            verdict = shared.revise(&described, verdict);
        }
        self.base.classify(outcome, Some(verdict?))
    }

    fn allows_retry(&mut self, error: &E) -> Option<bool> {
        Classifier::<V, E>::allows_retry(&mut self.base, error)
    }

    fn judges_timeouts(&self) -> bool {
        self.base.retrier.classifier.is_some() || Classifier::<V, E>::judges_timeouts(&self.base)
    }
}
