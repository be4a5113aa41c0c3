//! The three front ends behind one interface, so that one table of cases runs through all of them.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::ClientWithMiddleware;
use retry_core::{Event, Failure, Observer, Policy, Report};
use retry_reqwest::{ApiClient, Mark, Outcome, PaceKey, RetryMiddleware, Rules};
use retry_tokio::TokioTimer;
use retry_tower::{HttpRetryLayer, HttpRetryService};
use rustls::pki_types::CertificateDer;
use testbed::{Protocol, Server};
use tower::{Layer, ServiceExt};

type Classifier = fn(&Outcome, Option<Failure>) -> Option<Failure>;
type Hyper = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

#[derive(Clone)]
enum Inner {
    Tower(Box<HttpRetryService<Hyper, TokioTimer>>),
    Middleware(ClientWithMiddleware),
    Api(ApiClient),
}

#[derive(Clone)]
pub struct FrontEnd {
    pub name: &'static str,
    inner: Inner,
    last: LastReport,
}

#[derive(Clone, Default)]
struct LastReport(Arc<Mutex<Option<Report>>>);

impl<E> Observer<E> for LastReport {
    fn observe(&self, event: &Event<'_, E>) {
        if let Event::Stop { report, .. } = event {
            *self.0.lock().unwrap() = Some(*report);
        }
    }
}

#[derive(Clone)]
pub struct Setup {
    pub policy: Policy,
    pub rules: Rules,
    pub budget: bool,
    pub classifier: Option<Classifier>,
    pub protocol: Protocol,
    pub trusted: Option<CertificateDer<'static>>,
}

impl Setup {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            rules: Rules::standard(),
            budget: true,
            classifier: None,
            protocol: Protocol::Http1,
            trusted: None,
        }
    }

    pub fn speaking_to(self, server: &Server) -> Self {
        Self { protocol: server.protocol, trusted: server.certificate.clone(), ..self }
    }

    fn reqwest(&self, builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
        let roots = self.trusted.iter().map(|der| reqwest::Certificate::from_der(der).unwrap());
        let builder = builder.no_proxy().tls_certs_only(roots);
        if self.protocol == Protocol::Http2 { builder.http2_prior_knowledge() } else { builder }
    }

    /// `which` is 0, 1 or 2.
    pub fn build(&self, which: usize) -> FrontEnd {
        let (last, rules) = (LastReport::default(), self.rules.clone());
        // The three builders have these methods in common, but no trait.
        macro_rules! configured {
            ($builder:expr) => {{
                let builder = $builder.seed(1).observe(last.clone());
                if self.budget { builder } else { builder.no_budget() }
            }};
        }
        macro_rules! classified {
            ($builder:expr) => {
                match ($builder, self.classifier) {
                    (builder, Some(classifier)) => builder.classify(classifier),
                    (builder, None) => builder,
                }
            };
        }
        let (name, inner) = match which {
            0 => {
                let mut roots = rustls::RootCertStore::empty();
                roots.add_parsable_certificates(self.trusted.clone());
                let tls = rustls::ClientConfig::builder_with_provider(
                    rustls::crypto::aws_lc_rs::default_provider().into(),
                )
                .with_safe_default_protocol_versions()
                .expect("TLS versions")
                .with_root_certificates(roots);
                let connector =
                    HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
                let hyper = Client::builder(TokioExecutor::new())
                    .http2_only(self.protocol == Protocol::Http2)
                    .build(connector.https_or_http().enable_all_versions().build());
                let layer =
                    HttpRetryLayer::new(configured!(retry_tokio::retrier(self.policy)), rules);
                ("tower", Inner::Tower(classified!(layer).layer(hyper).into()))
            }
            1 => {
                let client =
                    self.reqwest(reqwest::Client::builder()).retry(reqwest::retry::never());
                let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
                let middleware = configured!(RetryMiddleware::new(self.policy)).rules(rules);
                let stack = reqwest_middleware::ClientBuilder::new(client);
                (
                    "middleware",
                    Inner::Middleware(stack.with(classified!(middleware).single_hop()).build()),
                )
            }
            _ => {
                let builder = configured!(ApiClient::builder().policy(self.policy)).rules(rules);
                (
                    "api client",
                    Inner::Api(
                        classified!(builder).http(|http| self.reqwest(http)).build().unwrap(),
                    ),
                )
            }
        };
        FrontEnd { name, inner, last }
    }
}

#[derive(Clone, Default)]
pub struct Sent {
    pub method: Method,
    pub mark: Option<Mark>,
    pub policy: Option<Policy>,
    pub pace_key: Option<&'static str>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Sent {
    pub fn new(method: &str, mark: Option<Mark>) -> Self {
        Self { method: method.parse().unwrap(), mark, ..Self::default() }
    }

    fn extensions(&self) -> http::Extensions {
        let mut extensions = http::Extensions::new();
        self.mark.map(|mark| extensions.insert(mark));
        self.policy.map(|policy| extensions.insert(policy));
        self.pace_key.map(|key| extensions.insert(PaceKey::new(key)));
        extensions
    }
}

impl FrontEnd {
    /// The last response, if there was one.
    pub async fn send(&self, url: &str, sent: &Sent) -> Option<(u16, HeaderMap, Bytes)> {
        let Sent { method, headers, body, .. } = sent.clone();
        match &self.inner {
            Inner::Tower(service) => {
                let request = http::Request::builder().method(method).uri(url);
                let mut request = request.body(Full::new(body)).unwrap();
                (*request.headers_mut(), *request.extensions_mut()) = (headers, sent.extensions());
                let (head, body) = service.clone().oneshot(request).await.ok()?.into_parts();
                Some((head.status.as_u16(), head.headers, body.collect().await.ok()?.to_bytes()))
            }
            Inner::Middleware(client) => {
                let mut request = client.request(method, url).headers(headers).body(body);
                *request.extensions() = sent.extensions();
                let response = request.send().await.ok()?;
                Some((
                    response.status().as_u16(),
                    response.headers().clone(),
                    response.bytes().await.ok()?,
                ))
            }
            Inner::Api(api) => {
                let mut request =
                    api.request(method, url).http(|http| http.headers(headers)).body(body);
                request = sent.mark.into_iter().fold(request, |request, mark| request.mark(mark));
                request = sent.policy.into_iter().fold(request, |request, own| request.policy(own));
                request =
                    sent.pace_key.into_iter().fold(request, |request, key| request.pace_key(key));
                match request.response().await.map(http::Response::into_parts) {
                    Ok((head, body)) => Some((head.status.as_u16(), head.headers, body)),
                    Err(error) => Some((
                        error.status()?.as_u16(),
                        error.headers()?.clone(),
                        error.body()?.clone(),
                    )),
                }
            }
        }
    }

    pub async fn report(&self, url: &str, sent: &Sent) -> Report {
        self.send(url, sent).await;
        self.last.0.lock().unwrap().take().expect("a report")
    }
}
