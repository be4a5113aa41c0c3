//! The API client and its builder.

#[cfg(target_family = "wasm")]
mod browser;
mod decode;
mod dispatch;
#[cfg(not(target_family = "wasm"))]
mod download;
mod exchange;
#[cfg(not(target_family = "wasm"))]
mod native;
mod reading;
mod request;
mod sender;
mod target;

use std::fmt;
use std::sync::Arc;

use http::{HeaderName, Method};
use reqwest::{ClientBuilder, IntoUrl};
use reqwest_middleware::Middleware;
use retry_core::{Breaker, Policy, secs};
use retry_http::integration::{HttpRetrier, PerOrigin};
use retry_http::{BodyLimits, Rules};

#[cfg(not(target_family = "wasm"))]
pub use download::Progress;
pub use request::ApiRequest;

#[cfg(target_family = "wasm")]
use browser::{Transport, TransportBuilder};
#[cfg(not(target_family = "wasm"))]
use native::{Transport, TransportBuilder};

use crate::error::ApiError;
use crate::options::retrier_options;
use crate::platform::{Timer, retrier};

/// An HTTP client whose calls retry safely, end in bounded time, and fail with one [`ApiError`].
///
/// By default it has the standard [`Rules`], three attempts and 10 s an attempt, so a call ends
/// within 33 s. The timeout covers reading the body. Clones share connections and budgets.
#[derive(Clone)]
pub struct ApiClient(Arc<Inner>);

struct Inner {
    transport: Transport,
    middleware: Vec<Arc<dyn Middleware>>,
    /// The policy as the user gave it, without the default timeout.
    given_policy: Policy,
    shared: HttpRetrier<Timer, ApiError>,
    limits: BodyLimits,
    request_id: HeaderName,
    reporter: Option<Reporter>,
    /// The template for each origin's breaker.
    breaker: Option<Breaker>,
    breakers: PerOrigin<Breaker>,
}

impl Inner {
    /// Whether `request` has the header, or gets it as one of reqwest's defaults.
    fn sends_header(&self, request: &reqwest::Request, name: &HeaderName) -> bool {
        request.headers().contains_key(name) || self.transport.default_headers.contains(name)
    }
}

type Reporter = Box<dyn Fn(&ApiError) + Send + Sync>;

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Begins a ", stringify!($method), " request.")]
        pub fn $name<'a>(&self, url: impl IntoUrl) -> ApiRequest<'a> {
            self.request(Method::$method, url)
        }
    )*};
}

impl ApiClient {
    /// A client with every default.
    pub fn new() -> Result<Self, ApiError> {
        Self::builder().build()
    }

    /// A client with other settings.
    pub fn builder() -> ApiClientBuilder {
        ApiClientBuilder {
            shared: HttpRetrier::new(retrier(Policy::new()), Rules::standard()),
            transport: TransportBuilder::new(),
            middleware: Vec::new(),
            limits: BodyLimits::new(),
            request_id: HeaderName::from_static("x-request-id"),
            reporter: None,
            breaker: None,
        }
    }

    /// Begins a request.
    pub fn request<'a>(&self, method: Method, url: impl IntoUrl) -> ApiRequest<'a> {
        ApiRequest::new(self.0.clone(), self.0.transport.client.request(method, url))
    }

    methods!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);

    /// The policy in effect, with its timeout. It can tell a call's worst case.
    pub fn policy(&self) -> Policy {
        *self.0.shared.retrier.get_policy()
    }
}

/// Gives a policy with no time limit an attempt timeout, so that no call can hang: 10 s, or a
/// longer timeout that the user has set in reqwest.
fn bounded(policy: Policy, transport: &Transport) -> Policy {
    let timeout = transport.timeout.unwrap_or_default().max(secs(10));
    policy.or_limits(&match policy.get_deadline() {
        Some(_) => Policy::new().no_attempt_timeout(),
        None => Policy::new().attempt_timeout(timeout),
    })
}

impl fmt::Debug for ApiClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ApiClient").field(&self.0.shared).finish()
    }
}

/// Builds an [`ApiClient`].
#[must_use]
pub struct ApiClientBuilder {
    shared: HttpRetrier<Timer, ApiError>,
    transport: TransportBuilder,
    middleware: Vec<Arc<dyn Middleware>>,
    limits: BodyLimits,
    request_id: HeaderName,
    reporter: Option<Reporter>,
    breaker: Option<Breaker>,
}

impl ApiClientBuilder {
    /// Replaces the default policy. If it has neither an attempt timeout nor a deadline, each
    /// attempt still gets 10 s, unless the policy says [`no_attempt_timeout`](Policy::no_attempt_timeout).
    pub fn policy(mut self, policy: Policy) -> Self {
        self.shared.retrier = self.shared.retrier.policy(policy);
        self
    }

    retrier_options!(ApiError);

    /// Calls `reporter` once for each call that finally fails because something is broken: a
    /// timeout, or a network, server, invalid-response or unknown error. It is not called for an
    /// abort or a 4xx. This is the place for an error tracker.
    pub fn reporter(self, reporter: impl Fn(&ApiError) + Send + Sync + 'static) -> Self {
        Self { reporter: Some(Box::new(reporter)), ..self }
    }

    /// Gives each origin a circuit breaker with these settings. There is none by default. A call
    /// that it rejects has the kind `Throttled`, the stop reason `CircuitOpen`, and a hint.
    pub fn breaker(self, template: Breaker) -> Self {
        Self { breaker: Some(template), ..self }
    }

    /// Replaces [`BodyLimits::new`].
    pub fn body_limits(self, limits: BodyLimits) -> Self {
        Self { limits, ..self }
    }

    /// Reads request ids from this header in place of `X-Request-Id`.
    pub fn request_id_header(self, request_id: HeaderName) -> Self {
        Self { request_id, ..self }
    }

    /// Configures reqwest: default headers, certificates, proxies, timeouts.
    ///
    /// The builder starts with reqwest's retries off, so that attempts do not multiply, and with no
    /// `Referer`. A redirect policy goes to `redirect` here, and `build` refuses one set there.
    pub fn http(mut self, configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        self.transport.http = configure(self.transport.http);
        self
    }

    /// Replaces reqwest's default of following up to ten redirects.
    ///
    /// Under any policy, another origin gets no header that is marked sensitive or named like a
    /// secret. If a request had one, the policy counts afresh from that redirect.
    #[cfg(not(target_family = "wasm"))]
    pub fn redirect(mut self, redirects: reqwest::redirect::Policy) -> Self {
        self.transport.redirects = redirects;
        self
    }

    /// Adds a middleware that runs on each attempt. Our own retry middleware stands aside here.
    pub fn with(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Fails if reqwest cannot build its client, as when TLS cannot be set up, or if a setting cannot
    /// be honoured.
    pub fn build(self) -> Result<ApiClient, ApiError> {
        let Self { mut shared, transport, middleware, limits, request_id, reporter, breaker } =
            self;
        let transport = transport.build(shared.rules.get_resend_unprocessed())?;
        let given_policy = *shared.retrier.get_policy();
        shared.retrier = shared.retrier.policy(bounded(given_policy, &transport));
        Ok(ApiClient(Arc::new(Inner {
            transport,
            middleware,
            given_policy,
            shared,
            limits,
            request_id,
            reporter,
            breaker,
            breakers: PerOrigin::default(),
        })))
    }
}

impl fmt::Debug for ApiClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ApiClientBuilder").field(&self.shared).finish()
    }
}
