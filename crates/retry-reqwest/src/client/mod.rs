//! The API client and its builder.

#[cfg(target_family = "wasm")]
mod browser;
mod decode;
mod defaults;
mod dispatch;
#[cfg(not(target_family = "wasm"))]
mod download;
mod exchange;
#[cfg(not(target_family = "wasm"))]
mod native;
mod reading;
mod request;
mod sender;
mod series;
mod stream;
mod target;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use reqwest::{ClientBuilder, IntoUrl};
use reqwest_middleware::Middleware;
use retry_core::{Breaker, Policy, secs};
use retry_http::integration::{HttpRetrier, PerOrigin};
use retry_http::{BodyLimits, Rules};

#[cfg(not(target_family = "wasm"))]
pub use download::Progress;
pub use request::ApiRequest;
pub use stream::Commit;
#[cfg(feature = "sse")]
pub use stream::ServerEvent;

#[cfg(target_family = "wasm")]
use browser::{Transport, TransportBuilder};
#[cfg(not(target_family = "wasm"))]
use native::{Transport, TransportBuilder};

use defaults::Defaults;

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
    defaults: Defaults,
    idle_timeout: Duration,
    limits: BodyLimits,
    request_id: HeaderName,
    reporter: Option<Reporter>,
    /// The template for each origin's breaker.
    breaker: Option<Breaker>,
    breakers: PerOrigin<Breaker>,
}

impl Inner {
    /// Whether `request` has the header, or gets it as a default.
    fn sends_header(&self, request: &reqwest::Request, name: &HeaderName) -> bool {
        request.headers().contains_key(name)
            || self.defaults.headers_for(request.url()).is_some_and(|ours| ours.contains_key(name))
            || self.transport.default_headers.contains(name)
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
            defaults: Ok(Defaults::default()),
            idle_timeout: secs(300),
            limits: BodyLimits::new(),
            request_id: HeaderName::from_static("x-request-id"),
            reporter: None,
            breaker: None,
        }
    }

    /// Begins a request. A relative URL is appended to the [`base_url`](ApiClientBuilder::base_url).
    pub fn request<'a>(&self, method: Method, url: impl IntoUrl) -> ApiRequest<'a> {
        let http = &self.0.transport.client;
        let builder = match self.0.defaults.resolve(url.as_str()) {
            Some(resolved) => resolved.map(|url| http.request(method, url)),
            None => Ok(http.request(method, url)),
        };
        ApiRequest::new(self.0.clone(), builder)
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
    /// An error is the first setting that was refused.
    defaults: Result<Defaults, ApiError>,
    idle_timeout: Duration,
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

    /// Sets what relative URLs are appended to. With `https://api.example.com/v1`, both `users` and
    /// `/users` mean `https://api.example.com/v1/users`.
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        let base = Defaults::parse_base(url.as_ref());
        let defaults = self.defaults.and_then(|old| Ok(Defaults { base: Some(base?), ..old }));
        Self { defaults, ..self }
    }

    /// Gives this header to each request that does not set it. With a [`base_url`](Self::base_url),
    /// it goes only to that origin, so a link in a response cannot draw a key elsewhere.
    pub fn default_header(
        self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        let defaults = self.defaults.and_then(|mut defaults| {
            let (Ok(name), Ok(value)) = (name.try_into(), value.try_into()) else {
                return Err(ApiError::refused(
                    "a `default_header` has a character that HTTP does not allow, such as a newline",
                ));
            };
            defaults.headers.insert(name, value);
            Ok(defaults)
        });
        Self { defaults, ..self }
    }

    /// Sets how long a [stream](ApiRequest::stream) may be silent once its head has come. The default
    /// is five minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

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
        let (mut shared, defaults) = (self.shared, self.defaults?);
        let needs_proof = shared.rules.get_resend_unprocessed()
            || shared.rules.get_statuses_unprocessed().next().is_some();
        let transport = self.transport.build(needs_proof)?;
        let given_policy = *shared.retrier.get_policy();
        shared.retrier = shared.retrier.policy(bounded(given_policy, &transport));
        Ok(ApiClient(Arc::new(Inner {
            transport,
            middleware: self.middleware,
            given_policy,
            shared,
            defaults,
            idle_timeout: self.idle_timeout,
            limits: self.limits,
            request_id: self.request_id,
            reporter: self.reporter,
            breaker: self.breaker,
            breakers: PerOrigin::default(),
        })))
    }
}

impl fmt::Debug for ApiClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ApiClientBuilder").field(&self.shared).finish()
    }
}
