//! The layer's settings, and the channel that it makes.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll};

use http::{Request, Response};
use retry_core::{Breaker, Budget, Observer, Policy, Retrying};
use retry_tokio::{Retrier, retrier};
use tonic::body::Body;
use tonic::{Code, Status};
use tower_layer::Layer;
use tower_service::Service;

use crate::body::ResponseBody;
use crate::call::call;
use crate::codes::Codes;
use crate::config::ServiceConfig;
use crate::plan::Plan;
use crate::status::BoxError;
use crate::throttle::Throttle;

/// Gives a channel retries. Each channel that it wraps has its own budget, breaker and memory.
#[derive(Clone, Debug)]
#[must_use]
pub struct RetryLayer {
    pub(crate) retrier: Retrier<Status>,
    pub(crate) config: ServiceConfig,
    pub(crate) idempotent: BTreeSet<String>,
    pub(crate) codes: Codes,
    pub(crate) breaker: Option<Arc<Breaker>>,
    pub(crate) replay_per_call: usize,
    replay_per_channel: usize,
}

impl RetryLayer {
    /// A layer that sends a call again only if it provably never reached the server.
    pub fn new() -> Self {
        Self {
            retrier: retrier(Policy::new()),
            config: ServiceConfig::default(),
            idempotent: BTreeSet::new(),
            codes: [Code::Unavailable].into_iter().collect(),
            breaker: None,
            replay_per_call: 1 << 20,
            replay_per_channel: 16 << 20,
        }
    }

    /// Follows a service config. Its `retryThrottling`, if it has one, replaces the budget.
    pub fn config(self, config: ServiceConfig) -> Self {
        Self { config, ..self }
    }

    /// Names services and methods that are safe to repeat, as `shop.Catalog` or `shop.Cart/Get`.
    pub fn idempotent(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for name in names {
            let name = name.as_ref().trim().trim_end_matches("/*").trim_matches('/');
            self.idempotent.insert(name.to_owned());
        }
        self
    }

    /// Replaces `Policy::new()` for the methods that have no `retryPolicy`. Its time limits apply to
    /// all. The attempt timeout covers the wait for a response's headers, and the deadline its body too.
    pub fn policy(self, policy: Policy) -> Self {
        Self { retrier: self.retrier.policy(policy), ..self }
    }

    /// Replaces UNAVAILABLE as the codes that the layer's own policy retries.
    pub fn codes(self, codes: impl IntoIterator<Item = Code>) -> Self {
        Self { codes: codes.into_iter().collect(), ..self }
    }

    /// Sets how many bytes are kept to send again: for one call, and for all of a channel's calls.
    /// The defaults are 1 MiB and 16 MiB. A request that does not fit is sent once, whole.
    pub fn replay_limits(self, per_call: usize, per_channel: usize) -> Self {
        Self { replay_per_call: per_call, replay_per_channel: per_channel, ..self }
    }

    /// Replaces the default budget's settings.
    pub fn budget(self, template: Budget) -> Self {
        Self { retrier: self.retrier.budget(template), ..self }
    }

    /// Removes the budget.
    pub fn no_budget(self) -> Self {
        Self { retrier: self.retrier.no_budget(), ..self }
    }

    /// Adds a circuit breaker with these settings. A call that it rejects is UNAVAILABLE.
    pub fn breaker(self, template: Breaker) -> Self {
        Self { breaker: Some(template.into()), ..self }
    }

    /// Fixes the jitter, so that the sequence of waits repeats from run to run.
    pub fn seed(self, seed: u64) -> Self {
        Self { retrier: self.retrier.seed(seed), ..self }
    }

    /// Calls `callback` for each failure that will be retried, before the wait.
    pub fn on_retry(
        self,
        callback: impl Fn(&Retrying<'_, Status>) + Send + Sync + 'static,
    ) -> Self {
        Self { retrier: self.retrier.on_retry(callback), ..self }
    }

    /// Adds an observer of every [`Event`](crate::Event).
    pub fn observe(self, observer: impl Observer<Status> + Send + Sync + 'static) -> Self {
        Self { retrier: self.retrier.observe(observer), ..self }
    }

    /// Wraps `channel`, for any generated client to use.
    pub fn wrap<S>(mut self, channel: S) -> RetryChannel<S> {
        let throttle = self.config.throttling.map(Throttle::new);
        self.retrier = match self.retrier.get_budget().map(Budget::fresh) {
            Some(budget) if throttle.is_none() => self.retrier.budget(budget),
            _ => self.retrier.no_budget(),
        };
        self.breaker = self.breaker.map(|template| template.fresh().into());
        let replay_room = Arc::new(self.replay_per_channel.into());
        RetryChannel { channel, shared: Arc::new(Shared { layer: self, throttle, replay_room }) }
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryChannel<S>;

    fn layer(&self, channel: S) -> RetryChannel<S> {
        self.clone().wrap(channel)
    }
}

/// What the calls on one channel share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub layer: RetryLayer,
    pub throttle: Option<Throttle>,
    /// How many more bytes they may keep between them.
    pub replay_room: Arc<AtomicUsize>,
}

impl Shared {
    /// Tells `retryThrottling` how an attempt ended. `None` is OK.
    pub fn on_status(&self, plan: &Plan, status: Option<&Status>) {
        match (&self.throttle, status) {
            (Some(throttle), None) => throttle.on_success(),
            (Some(throttle), Some(status)) if plan.counts_against_throttle(status) => {
                throttle.on_failure();
            }
            _ => {}
        }
    }
}

/// A channel with retries, from [`RetryLayer::wrap`]. Clones share its state.
#[derive(Clone, Debug)]
pub struct RetryChannel<S> {
    channel: S,
    shared: Arc<Shared>,
}

impl<S, B> Service<Request<Body>> for RetryChannel<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    B: Send + 'static,
{
    type Response = Response<ResponseBody<B>>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Status>> + Send>>;

    /// Each attempt waits for the channel's readiness itself, so that the deadline covers that too.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(call(self.shared.clone(), self.channel.clone(), request))
    }
}
