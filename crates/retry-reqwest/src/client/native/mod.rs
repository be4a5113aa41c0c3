//! How the API client uses reqwest outside a browser.

mod redirect;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use reqwest::{Client, ClientBuilder, Request, Response};

use crate::error::ApiError;
use settings::Settings;

/// reqwest's builder, and what we know of the changes that the user has made to it.
pub(super) struct TransportBuilder {
    pub http: ClientBuilder,
    pub redirects: reqwest::redirect::Policy,
    /// Our retry policy holds a clone, so this is unique once the user has replaced that policy.
    retries_off: Arc<()>,
}

impl TransportBuilder {
    /// reqwest's defaults, except that its retries would multiply ours, and that a `Referer` would
    /// give a URL's query to another origin.
    pub fn new() -> Self {
        let retries_off = Arc::new(());
        let held = retries_off.clone();
        let never = reqwest::retry::never().classify_fn(move |outcome| {
            let _held = &held;
            outcome.success()
        });
        let http = Client::builder().retry(never).referer(false);
        Self { http, redirects: Default::default(), retries_off }
    }

    /// `needs_proof` is whether the rules resend a request on the proof that it was never sent.
    pub fn build(self, needs_proof: bool) -> Result<Transport, ApiError> {
        let hides_requests = Arc::strong_count(&self.retries_off) == 1;
        if hides_requests && needs_proof {
            return Err(ApiError::refused(
                "`resend_unprocessed`, `web_api` and `status_unprocessed` must see every request, but \
                 `http(..)` replaced reqwest's `retry` policy or its whole builder: leave both as \
                 they are",
            ));
        }
        let before = Settings::of(&self.http);
        if before.has_redirect_policy() {
            return Err(ApiError::refused(
                "a redirect policy inside `http(..)` would hide redirects from the client: pass it \
                 to `ApiClientBuilder::redirect` instead",
            ));
        }
        let http = self.http.redirect(redirect::noting_hops(self.redirects));
        let client = http.build().map_err(ApiError::unsent)?;
        let built = Settings::of(&client);
        let patience = [before.duration("connect_timeout"), built.duration("read_timeout")];
        Ok(Transport {
            secret_defaults: built.secret_default_headers(),
            default_headers: built.default_headers(),
            decodes: built.decodes(),
            timeout: before.duration("timeout").or(patience.into_iter().flatten().max()),
            hides_requests,
            client,
        })
    }
}

/// A reqwest client.
pub(super) struct Transport {
    pub client: Client,
    /// Whether it decompresses bodies.
    pub decodes: bool,
    pub default_headers: Vec<HeaderName>,
    /// Its own timeout, or else the longer of its timeouts for connecting and reading.
    pub timeout: Option<Duration>,
    secret_defaults: Vec<HeaderName>,
    /// Whether it can send a request again unseen, so that no error proves that nothing was sent.
    pub hides_requests: bool,
}

impl Transport {
    /// Sends `request`, and says whether it was redirected.
    pub async fn execute(&self, request: Request) -> (reqwest::Result<Response>, bool) {
        redirect::follow(&self.client, request, &self.secret_defaults).await
    }
}
