//! What every HTTP front end shares, so that each only has to send requests.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use http::header::HeaderName;
use http::{Extensions, HeaderMap, HeaderValue, Method};
use retry_core::driver::{Clock, Hooks, Interest, Settings, Terms, Verdict};
use retry_core::{Budget, Event, Failure, Policy, Retrier, StopReason};

pub use crate::collect::Collector;
pub use crate::origins::{Origin, PerOrigin};
use crate::rules::{Eligibility, Rules};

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

/// Finds the failure, if any, in a front end's own response and error types.
pub type Judge<V, E> = fn(&Rules, &Result<V, E>) -> Option<Failure>;

/// The [`Settings`] of one request. `H` is a reference or an `Arc` to an [`HttpRetrier`].
#[derive(Debug)]
pub struct HttpSettings<H, V, E> {
    shared: H,
    judge: Judge<V, E>,
    policy: Option<Box<Policy>>,
    eligibility: Eligibility,
    origin: Origin,
    /// An origin gets a budget at its first failure, so a healthy one takes no memory.
    budget: OnceLock<Arc<Budget>>,
}

impl<T, V, E, H: Deref<Target = HttpRetrier<T, E>>> HttpSettings<H, V, E> {
    /// Reads the request's [`Mark`](crate::Mark) and [`Policy`] extensions.
    #[inline]
    pub fn new(
        shared: H,
        judge: Judge<V, E>,
        method: &Method,
        origin: Origin,
        extensions: &Extensions,
    ) -> Self {
        let eligibility = shared.rules.eligibility(method, extensions.get().copied());
        let policy = extensions.get().copied().map(Box::new);
        Self { shared, judge, policy, eligibility, origin, budget: OnceLock::new() }
    }

    /// Whether the request may be sent again.
    #[inline]
    pub fn eligibility(&self) -> Eligibility {
        self.eligibility
    }

    /// Gives the request its idempotency key, if it needs one and has none. Call it once, before
    /// any copy is made. The key comes from the operating system, never from the jitter's seed.
    #[inline]
    pub fn add_key(&self, headers: &mut HeaderMap) {
        if self.eligibility == Eligibility::WithKey {
            headers.entry(HeaderName::from_static("idempotency-key")).or_insert_with(|| {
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
        self.policy.as_deref().unwrap_or_else(|| Terms::policy(&self.shared.retrier))
    }

    fn seed(&self) -> u64 {
        Terms::seed(&self.shared.retrier)
    }

    fn budget(&self) -> Option<&Budget> {
        let pattern = Terms::budget(&self.shared.retrier)?;
        let find = || self.shared.budgets.get_or_insert(self.origin, || pattern.fresh());
        Some(self.budget.get_or_init(find))
    }

    #[inline(always)]
    fn budget_to_refill(&self) -> Option<&Budget> {
        let budget = self.shared.budgets.get(self.origin)?;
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
        let verdict = (self.judge)(&self.shared.rules, outcome).into();
        Hooks::classify(&mut &self.shared.retrier, outcome, verdict)
    }

    fn veto(&self, failure: &Failure) -> Option<StopReason> {
        match self.eligibility {
            Eligibility::Always | Eligibility::WithKey => None,
            Eligibility::IfUnprocessed if !failure.may_have_applied() => None,
            _ => Some(StopReason::NotIdempotent),
        }
    }

    #[inline]
    fn interest(&self) -> Interest {
        Hooks::<V, E>::interest(&self.shared.retrier)
    }

    #[inline]
    fn observe(&mut self, event: &Event<'_, E>) {
        Hooks::<V, E>::observe(&mut &self.shared.retrier, event);
    }
}
