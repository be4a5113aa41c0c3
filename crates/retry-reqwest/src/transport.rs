//! reqwest's types in the terms of `retry-http`.

use reqwest::Request;
use reqwest_middleware::Error;
use retry_core::{Failure, Kind, Policy};
use retry_http::integration::{Origin, RequestFacts};
use retry_http::{Mark, PaceKey, Rules, classify_error};

use crate::redact::Redacted;

/// An extension which tells our middleware that the API client above it is doing the retrying.
#[derive(Clone, Copy)]
pub(crate) struct AlreadyRetried;

#[inline]
pub(crate) fn request_facts(
    rules: &Rules,
    request: &mut Request,
    mark: Option<Mark>,
    pace_key: Option<PaceKey>,
) -> RequestFacts {
    let origin = Origin::new(request.url().scheme() == "https", request.url().authority());
    RequestFacts::new(
        rules,
        &request.method().clone(),
        request.headers_mut(),
        origin,
        mark,
        pace_key,
    )
}

/// The request's `own` policy, changed so that the client's attempt timeout does not cut short a
/// `timeout` that the request has from reqwest.
#[inline]
pub(crate) fn request_policy(
    client: &Policy,
    request: &Request,
    own: Option<Policy>,
) -> Option<Policy> {
    match request.timeout() {
        Some(&timeout) if client.get_attempt_timeout().is_some_and(|ours| ours < timeout) => {
            let policy = own.unwrap_or(client.get_schedule().into());
            Some(policy.or_limits(&Policy::new().attempt_timeout(timeout)))
        }
        _ => own,
    }
}

/// `single` is whether the attempt is known to have been one request with no redirect. Only then
/// does "never sent" speak of the attempt as a whole.
pub(crate) fn classify(error: &Error, single: bool) -> Failure {
    let error = match error {
        Error::Reqwest(error) if single => return classify_reqwest(error),
        Error::Reqwest(error) => return classify_reqwest(error).maybe_applied(),
        Error::Middleware(error) => error,
    };
    // A middleware may have failed in a request of its own, after ours went through.
    let failure = if let Some(wrapped) = error.downcast_ref() {
        classify(wrapped, false)
    } else if let Some(error) = error.downcast_ref() {
        classify_reqwest(error)
    } else if let Some(redacted) = error.downcast_ref::<Redacted>() {
        redacted.failure
    } else {
        classify_error(error.as_ref())
    };
    failure.maybe_applied()
}

fn classify_reqwest(error: &reqwest::Error) -> Failure {
    let failure = classify_error(error);
    match failure.kind() {
        _ if error.is_builder() => Failure::permanent(Kind::Client).not_applied(),
        _ if error.is_redirect() => Failure::permanent(Kind::InvalidResponse),
        Kind::Unknown | Kind::Network if error.is_timeout() => {
            if failure.may_have_applied() {
                Failure::timeout()
            } else {
                Failure::timeout().not_applied()
            }
        }
        // A browser hides why a fetch failed.
        Kind::Unknown if cfg!(target_family = "wasm") => Failure::transient(Kind::Network),
        Kind::Unknown if error.is_decode() => Failure::permanent(Kind::InvalidResponse),
        _ => failure,
    }
}
