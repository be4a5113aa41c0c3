//! How the API client uses reqwest in a browser.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Request, Response};

use crate::error::ApiError;

pub(super) struct TransportBuilder {
    pub http: ClientBuilder,
}

impl TransportBuilder {
    pub fn new() -> Self {
        Self { http: Client::builder() }
    }

    pub fn build(self, _needs_proof: bool) -> Result<Transport, ApiError> {
        let client = self.http.build().map_err(ApiError::unsent)?;
        Ok(Transport { client, timeout: None, default_headers: Vec::new(), hides_requests: true })
    }
}

pub(super) struct Transport {
    pub client: Client,
    pub timeout: Option<Duration>,
    pub default_headers: Vec<http::HeaderName>,
    /// A browser redirects and resends unseen, so no error proves that nothing was sent.
    pub hides_requests: bool,
}

impl Transport {
    /// Sends `request`, and says whether another URL answered it.
    pub async fn execute(&self, request: Request) -> (reqwest::Result<Response>, bool) {
        let mut url = request.url().clone();
        url.set_fragment(None);
        let result = self.client.execute(request).await;
        let was_redirected = result.as_ref().is_ok_and(|response| *response.url() != url);
        (result, was_redirected)
    }
}
