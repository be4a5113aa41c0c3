//! The rules for one call, from the layer's settings, the service config and the request.

use std::time::Duration;

use http::Request;
use retry_core::{Failure, Policy};
use retry_http::{Eligibility, Mark};
use tonic::{Code, Status};

use crate::codes::Codes;
use crate::config::names_of;
use crate::layer::RetryLayer;
use crate::status::{Local, Pushback, describe, pushback};
use crate::timeout;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    /// Its deadline is the shortest of all that apply.
    pub policy: Policy,
    pub eligibility: Eligibility,
    codes: Codes,
    /// The policy and the codes are a service config's.
    pub is_configured: bool,
    pub wait_for_ready: bool,
}

impl Plan {
    pub fn new<B>(layer: &RetryLayer, request: &Request<B>) -> Self {
        let (path, base) = (request.uri().path(), layer.retrier.get_policy());
        let (entry, own) = (layer.config.entry(path), request.extensions().get::<Policy>());
        let mark = request.extensions().get::<Mark>();
        let is_listed = || names_of(path)[..2].iter().any(|name| layer.idempotent.contains(*name));
        // A policy with no codes retries nothing, which an opt-in overrides.
        let retry = entry.and_then(|entry| entry.retry).filter(|retry| retry.1 != Codes::default());
        let eligibility = match mark {
            Some(Mark::Once) => Eligibility::Never,
            _ if mark.is_some() || retry.is_some() || is_listed() => Eligibility::Always,
            _ => Eligibility::IfUnprocessed,
        };
        let policy = own.or(retry.as_ref().map(|(policy, _)| policy));
        let mut policy = policy.map_or(*base, |policy| policy.or_limits(base));
        let timeouts = [timeout::read(request.headers()), entry.and_then(|entry| entry.timeout)];
        if let Some(timeout) = timeouts.into_iter().flatten().min() {
            let shortest = timeout.min(policy.get_deadline().unwrap_or(Duration::MAX));
            policy = policy.deadline(shortest.max(Duration::from_nanos(1)));
        }
        Self {
            policy,
            eligibility,
            codes: retry.map_or(layer.codes, |(_, codes)| codes),
            is_configured: retry.is_some(),
            wait_for_ready: entry.is_some_and(|entry| entry.wait_for_ready),
        }
    }

    pub fn classify(&self, status: &Status) -> Failure {
        let (failure, is_listed) = (describe(status), self.codes.contains(status.code()));
        if let Some(local) = Local::of(status) {
            // Our own policy's attempt timeout is there to be retried.
            let is_own_timeout = status.code() == Code::DeadlineExceeded && !self.is_configured;
            let is_unsent = !local.failure.may_have_applied();
            return failure
                .retryable(failure.is_retryable() && (is_listed || is_unsent || is_own_timeout));
        }
        // As with a 429, exhaustion is worth a retry if the server says when it ends.
        let is_hinted =
            is_listed || (status.code() == Code::ResourceExhausted && !self.is_configured);
        match pushback(status) {
            Pushback::None => failure.retryable(is_listed),
            Pushback::Stop => failure,
            Pushback::Exactly(wait) => failure.retryable(is_listed).with_exact_hint(wait),
            Pushback::AtLeast(wait) => failure.retryable(is_hinted).with_hint(wait),
        }
    }

    /// Whether `retryThrottling` counts it as a failure.
    pub fn counts_against_throttle(&self, status: &Status) -> bool {
        let is_listed =
            self.eligibility == Eligibility::Always && self.codes.contains(status.code());
        describe(status).may_have_applied()
            && (is_listed || matches!(pushback(status), Pushback::Stop))
    }
}
