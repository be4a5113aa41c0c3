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
        Ok(Transport { client: self.http.build().map_err(ApiError::unsent)?, timeout: None })
    }
}

pub(super) struct Transport {
    pub client: Client,
    pub timeout: Option<Duration>,
}

impl Transport {
    /// A browser follows redirects unseen, so no request is known to be a single exchange.
    pub async fn execute(&self, request: Request) -> (reqwest::Result<Response>, bool) {
        (self.client.execute(request).await, false)
    }
}
