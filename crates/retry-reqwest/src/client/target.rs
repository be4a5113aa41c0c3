//! What surrounds a call of the API client: its settings, its breaker, and the reporter.

use std::sync::Arc;

use http::Method;
use reqwest::{Request, Url};
use retry_core::Policy;
use retry_core::driver::{Classify, Guarded, Terms};
use retry_http::front_end::{HttpRetrier, HttpSettings, RequestFacts};
use retry_http::{Mark, Rules};

use super::{Inner, bounded};
use crate::error::ApiError;
use crate::platform::Timer;
use crate::transport::request_facts;

pub(super) type Settings<'a, T> = HttpSettings<&'a HttpRetrier<Timer, ApiError>, T, ApiError>;

pub(super) struct Target {
    pub client: Arc<Inner>,
    facts: RequestFacts,
    method: Method,
    url: Url,
}

impl Target {
    pub fn new(
        client: Arc<Inner>,
        request: &Request,
        mark: Option<Mark>,
        own: Option<Policy>,
    ) -> Self {
        let (rules, base) = (&client.shared.rules, Terms::policy(&client.shared.retrier));
        let mut facts = request_facts(rules, base, request, mark, own);
        if let Some(policy) = &mut facts.policy {
            // The default timeout comes last, so that a request's own deadline does without it.
            **policy = bounded(policy.or_limits(&client.given_policy), &client.transport);
        }
        Self { client, facts, method: request.method().clone(), url: request.url().clone() }
    }

    pub fn settings<T>(&self) -> Settings<'_, T> {
        let judge = |_: &Rules, outcome: &Result<T, ApiError>| {
            outcome.as_ref().err().map(|error| (error.failure(), error.status()))
        };
        HttpSettings::new(&self.client.shared, judge, self.facts.clone()).allow_unprocessed()
    }

    /// Runs `call`, under the origin's breaker if it `begins` a request, and reports its failure if
    /// something is broken.
    pub async fn complete<T>(
        &self,
        begins: bool,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let result = match self.client.breaker.as_ref().filter(|_| begins) {
            Some(pattern) => {
                let breaker =
                    self.client.breakers.get_or_insert(self.facts.origin, || pattern.fresh());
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
