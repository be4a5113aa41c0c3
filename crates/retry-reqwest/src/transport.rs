//! reqwest's types in the terms of `retry-http`.

use reqwest::Url;
use reqwest_middleware::Error;
use retry_core::{Failure, Kind};
use retry_http::classify_error;
use retry_http::front_end::Origin;

/// An extension which tells our middleware that the API client above it is doing the retrying.
#[derive(Clone, Copy)]
pub(crate) struct AlreadyRetried;

#[inline]
pub(crate) fn origin(url: &Url) -> Origin {
    Origin::new(url.scheme() == "https", url.authority())
}

/// Whether the body is a stream, which cannot be copied.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn is_one_shot(request: &reqwest::Request) -> bool {
    request.body().is_some_and(|body| body.as_bytes().is_none())
}

/// reqwest's own error, however many middlewares have wrapped it or added context to it.
pub(crate) fn reqwest_error(error: &mut Error) -> Option<&mut reqwest::Error> {
    match error {
        Error::Reqwest(error) => Some(error),
        Error::Middleware(error) => match error.is::<Error>() {
            true => reqwest_error(error.downcast_mut()?),
            false => error.downcast_mut(),
        },
    }
}

/// `first_hop` is whether the request is known not to have been redirected. Only then does "never
/// sent" speak of the request as a whole.
pub(crate) fn classify(error: &Error, first_hop: bool) -> Failure {
    let (failure, trusted) = match error {
        Error::Reqwest(error) => (classify_reqwest(error), first_hop),
        // A middleware may have failed in a request of its own, after ours went through.
        Error::Middleware(error) => match (error.downcast_ref(), error.downcast_ref()) {
            (Some(wrapped), _) => return classify(wrapped, false),
            (_, Some(error)) => (classify_reqwest(error), false),
            _ => (classify_error(error.as_ref()), false),
        },
    };
    if trusted {
        failure
    } else {
        Failure::permanent(failure.kind()).retryable(failure.is_retryable())
    }
}

fn classify_reqwest(error: &reqwest::Error) -> Failure {
    let failure = classify_error(error);
    match failure.kind() {
        _ if error.is_builder() => Failure::permanent(Kind::Client).not_applied(),
        _ if error.is_redirect() => Failure::permanent(Kind::InvalidResponse),
        Kind::Unknown if error.is_timeout() && failure.may_have_applied() => Failure::timeout(),
        Kind::Unknown if error.is_timeout() => Failure::timeout().not_applied(),
        // A browser hides why a fetch failed.
        Kind::Unknown if cfg!(target_family = "wasm") => Failure::transient(Kind::Network),
        Kind::Unknown if error.is_decode() => Failure::permanent(Kind::InvalidResponse),
        _ => failure,
    }
}
