//! What surrounds a call of the API client: its settings, its breaker, and the reporter.

use std::sync::Arc;

use futures_util::TryFutureExt;
use http::{Extensions, Method};
use reqwest::{Request, Url};
use retry_core::Failed;
use retry_core::driver::{Classify, Guarded};
use retry_http::Rules;
use retry_http::front_end::{HttpRetrier, HttpSettings};

use super::Inner;
use crate::error::ApiError;
use crate::platform::Timer;
use crate::transport::origin;

type Settings<'a, T> = HttpSettings<&'a HttpRetrier<Timer, ApiError>, T, ApiError>;

pub(super) struct Target {
    pub client: Arc<Inner>,
    pub extensions: Extensions,
    method: Method,
    url: Url,
}

impl Target {
    pub fn new(client: Arc<Inner>, request: &Request, extensions: Extensions) -> Self {
        Self { client, extensions, method: request.method().clone(), url: request.url().clone() }
    }

    pub fn settings<T>(&self) -> Settings<'_, T> {
        let judge = |_: &Rules, outcome: &Result<T, ApiError>| {
            outcome.as_ref().err().map(ApiError::failure)
        };
        HttpSettings::new(
            &self.client.shared,
            judge,
            &self.method,
            origin(&self.url),
            &self.extensions,
        )
    }

    /// Runs `call`, under the origin's breaker if it `begins` a request, and reports its failure if
    /// something is broken.
    pub async fn complete<T>(
        &self,
        begins: bool,
        call: impl Future<Output = Result<T, Failed<ApiError>>>,
    ) -> Result<T, ApiError> {
        let call = call.map_err(ApiError::stopped);
        let result = match self.client.breaker.as_ref().filter(|_| begins) {
            Some(pattern) => {
                let breaker =
                    self.client.breakers.get_or_insert(origin(&self.url), || pattern.fresh());
                let guard = (breaker, &self.client.shared.retrier);
                Guarded::new(guard, Classify(ApiError::failure), || call).await
            }
            None => call.await,
        };
        result.map_err(|error| {
            let error = error.with_target(&self.method, &self.url);
            if let Some(reporter) =
                self.client.reporter.as_ref().filter(|_| error.kind().is_operational())
            {
                reporter(&error);
            }
            error
        })
    }
}
