//! What surrounds a call of the API client: its configuration, its breaker, and the reporter.

use std::sync::Arc;

use http::Method;
use reqwest::{Request, Url};
use retry_core::integration::{Classify, Guarded};
use retry_core::{Failure, Policy};
use retry_http::integration::{HttpConfig, HttpRetrier, RequestFacts};
use retry_http::{Outcome, Rules};

use super::{Inner, bounded};
use crate::error::ApiError;
use crate::platform::Timer;
use crate::transport::request_policy;

pub(super) type Config<'a, T> = HttpConfig<&'a HttpRetrier<Timer, ApiError>, T, ApiError>;

pub(super) struct Target {
    client: Arc<Inner>,
    facts: RequestFacts,
    /// The request's own policy, with all its limits filled in.
    own_policy: Option<Policy>,
    method: Method,
    url: Url,
}

impl Target {
    pub fn new(
        client: Arc<Inner>,
        request: &Request,
        facts: RequestFacts,
        own: Option<Policy>,
    ) -> Self {
        // The default timeout comes last, so that a request's own deadline does without it.
        let own_policy = request_policy(client.shared.retrier.get_policy(), request, own)
            .map(|own| bounded(own.or_limits(&client.given_policy), &client.transport));
        Self {
            client,
            facts,
            own_policy,
            method: request.method().clone(),
            url: request.url().clone(),
        }
    }

    pub fn set_policy(&mut self, policy: Policy) {
        self.own_policy = Some(policy);
    }

    pub fn policy(&self) -> &Policy {
        self.own_policy.as_ref().unwrap_or(self.client.shared.retrier.get_policy())
    }

    pub fn config<T>(&self) -> Config<'_, T> {
        HttpConfig::new(&self.client.shared, describe, self.facts, self.own_policy)
    }

    /// Runs `call`, under the origin's breaker if it `begins` a request, and reports its failure if
    /// something is broken.
    pub async fn complete<T>(
        &self,
        begins: bool,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let result = match self.client.breaker.as_ref().filter(|_| begins) {
            Some(template) => {
                let breaker =
                    self.client.breakers.get_or_insert(self.facts.origin, || template.fresh());
                Guarded::new(
                    breaker,
                    &self.client.shared,
                    Classify(ApiError::failure),
                    Into::into,
                    || call,
                )
                .await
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

fn describe<'a, T>(_: &Rules, outcome: &'a Result<T, ApiError>) -> (Option<Failure>, Outcome<'a>) {
    match outcome {
        Ok(_) => (None, Outcome::default()),
        Err(error) => (Some(error.failure()), error.outcome()),
    }
}
