//! The API client and its builder.

mod decode;
#[cfg(not(target_family = "wasm"))]
mod download;
mod exchange;
mod request;
mod sender;
mod target;

use std::fmt;
use std::sync::Arc;

use http::{HeaderName, Method};
use reqwest::{ClientBuilder, IntoUrl};
use reqwest_middleware::{ClientWithMiddleware, Middleware};
use retry_core::{Breaker, Policy, secs};
use retry_http::front_end::{HttpRetrier, PerOrigin};
use retry_http::{BodyLimits, Rules};

#[cfg(not(target_family = "wasm"))]
pub use download::Progress;
pub use request::ApiRequest;

use crate::error::ApiError;
use crate::options::retrier_options;
use crate::platform::{Redirects, Timer, prepare, retrier};

/// An HTTP client whose calls retry safely, end in bounded time, and fail with one [`ApiError`].
///
/// By default it has the standard [`Rules`], three attempts and 10 s an attempt, so a call ends
/// within 33 s. The timeout covers reading the body. Clones share connections and budgets.
#[derive(Clone)]
pub struct ApiClient(Arc<Inner>);

struct Inner {
    http: ClientWithMiddleware,
    has_middleware: bool,
    shared: HttpRetrier<Timer, ApiError>,
    limits: BodyLimits,
    request_id: HeaderName,
    reporter: Option<Reporter>,
    /// The pattern for each origin's breaker.
    breaker: Option<Breaker>,
    breakers: PerOrigin<Breaker>,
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
            shared: HttpRetrier::new(retrier(bounded(Policy::new())), Rules::standard()),
            http: reqwest::Client::builder(),
            redirects: Redirects::default(),
            middleware: Vec::new(),
            limits: BodyLimits::new(),
            request_id: HeaderName::from_static("x-request-id"),
            reporter: None,
            breaker: None,
        }
    }

    /// Begins a request.
    pub fn request<'a>(&self, method: Method, url: impl IntoUrl) -> ApiRequest<'a> {
        ApiRequest::new(self.0.clone(), self.0.http.as_ref().request(method, url))
    }

    methods!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);

    /// The policy in effect, with its timeout. It can tell a call's worst case.
    pub fn policy(&self) -> Policy {
        *retry_core::driver::Terms::policy(&self.0.shared.retrier)
    }
}

/// Gives a policy with no time limit the default one, so that no call can hang.
fn bounded(policy: Policy) -> Policy {
    match policy.get_attempt_timeout().or(policy.get_deadline()) {
        Some(_) => policy,
        None => policy.attempt_timeout(secs(10)),
    }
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
    http: ClientBuilder,
    redirects: Redirects,
    middleware: Vec<Arc<dyn Middleware>>,
    limits: BodyLimits,
    request_id: HeaderName,
    reporter: Option<Reporter>,
    breaker: Option<Breaker>,
}

impl ApiClientBuilder {
    /// Replaces the default policy. If it has neither an attempt timeout nor a deadline, each
    /// attempt still gets 10 s.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.shared.retrier = self.shared.retrier.policy(bounded(policy));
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
    pub fn breaker(self, pattern: Breaker) -> Self {
        Self { breaker: Some(pattern), ..self }
    }

    /// Replaces [`BodyLimits::new`].
    pub fn body_limits(self, limits: BodyLimits) -> Self {
        Self { limits, ..self }
    }

    /// Reads request ids from this header in place of `X-Request-Id`.
    pub fn request_id_header(self, request_id: HeaderName) -> Self {
        Self { request_id, ..self }
    }

    /// Configures reqwest: default headers, certificates, proxies. Its `retry` is always off, so
    /// that attempts do not multiply, and its redirects are set by `redirect` here.
    pub fn http(self, configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        Self { http: configure(self.http), ..self }
    }

    /// Replaces reqwest's default of following up to ten redirects.
    #[cfg(not(target_family = "wasm"))]
    pub fn redirect(self, redirects: reqwest::redirect::Policy) -> Self {
        Self { redirects, ..self }
    }

    /// Adds a middleware that runs on each attempt. Our own retry middleware stands aside here.
    pub fn with(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Fails if reqwest cannot build its client, as when TLS cannot be set up.
    pub fn build(self) -> Result<ApiClient, ApiError> {
        let Self { shared, http, redirects, mut middleware, limits, request_id, reporter, breaker } =
            self;
        let has_middleware = !middleware.is_empty();
        middleware.push(Arc::new(sender::witness));
        let http = prepare(http, redirects).build().map_err(ApiError::unsent)?;
        Ok(ApiClient(Arc::new(Inner {
            has_middleware,
            http: ClientWithMiddleware::new(http, middleware),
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
