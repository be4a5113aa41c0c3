//! ureq's errors. It follows redirects, so none of them proves that a request was never sent.

use http::{HeaderMap, StatusCode};
use retry_core::{Failure, Kind};
use ureq::Error;

use super::{INVALID, LASTING, NETWORK, classify_error, has_message};
use crate::rules::Rules;

pub(super) fn classify(error: &Error) -> Failure {
    match error {
        // The standard library gives a failed lookup no kind.
        Error::Io(error) if has_message(error, &["failed to lookup"]) => NETWORK,
        Error::Io(error) => classify_error(error).maybe_applied(),
        Error::Timeout(_) => Failure::timeout(),
        Error::HostNotFound | Error::ConnectionFailed => NETWORK,
        // Its headers are gone, and with them any hint.
        Error::StatusCode(status) => StatusCode::from_u16(*status)
            .ok()
            .and_then(|status| Rules::standard().classify_status(status, &HeaderMap::new()))
            .unwrap_or(INVALID),
        Error::Http(_) | Error::BadUri(_) | Error::InvalidProxyUrl | Error::RequireHttpsOnly(_) => {
            Failure::permanent(Kind::Client)
        }
        Error::Tls(_) | Error::TlsRequired | Error::ConnectProxyFailed(_) => LASTING,
        Error::Protocol(_)
        | Error::BodyExceedsLimit(_)
        | Error::LargeResponseHeader(..)
        | Error::TooManyRedirects
        | Error::RedirectFailed => INVALID,
        _ => Failure::permanent(Kind::Unknown),
    }
}
