//! Makes a `Status` of each way in which an attempt can fail.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use h2::Reason;
use http::{HeaderMap, Response};
use retry_core::{Failure, Interrupted, Kind, StopReason};
use retry_http::classify_error;
use retry_http::integration::{causes, classify_connect_error};
use tonic::{Code, ConnectError, Status, TimeoutExpired};
use tonic_types::StatusExt;

use crate::codes::kind;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// The source of a status that did not come from the server.
#[derive(Debug)]
pub(crate) struct Local {
    pub failure: Failure,
    /// No connection could be made.
    pub is_connect: bool,
    cause: BoxError,
}

impl Local {
    pub fn of(status: &Status) -> Option<&Self> {
        causes(status).find_map(|cause| cause.downcast_ref())
    }

    fn into_status(self, code: Code, message: String) -> Status {
        let mut status = Status::new(code, message);
        status.set_source(Arc::new(self));
        status
    }
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call got no status from the server")
    }
}

impl Error for Local {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.cause)
    }
}

/// The status in a response's head, if that is a failure.
pub(crate) fn from_head<B>(response: &mut Response<B>) -> Option<Status> {
    let (http_status, headers) = (response.status().as_u16(), response.headers_mut());
    if !headers.contains_key(Status::GRPC_STATUS) {
        let code = match http_status {
            200 => return None,
            400 => Code::Internal,
            401 => Code::Unauthenticated,
            403 => Code::PermissionDenied,
            404 => Code::Unimplemented,
            429 | 502 | 503 | 504 => Code::Unavailable,
            _ => Code::Unknown,
        };
        let message = format!("HTTP status {http_status}, with no gRPC status");
        let metadata = tonic::metadata::MetadataMap::from_headers(std::mem::take(headers));
        return Some(Status::with_metadata(code, message, metadata));
    }
    from_trailers(headers)
}

/// The status in `headers`, if that is a failure.
pub(crate) fn from_trailers(headers: &mut HeaderMap) -> Option<Status> {
    if headers.get(Status::GRPC_STATUS)? == "0" {
        return None;
    }
    // tonic panics on details that are not base64.
    let is_bad =
        |details| STANDARD.decode(details).is_err() && STANDARD_NO_PAD.decode(details).is_err();
    if headers.get(Status::GRPC_STATUS_DETAILS).is_some_and(is_bad) {
        headers.remove(Status::GRPC_STATUS_DETAILS);
    }
    Status::from_header_map(headers)
}

/// Maps an error of the channel by gRPC's table. tonic calls a broken connection UNKNOWN.
pub(crate) fn from_error(error: BoxError) -> Status {
    // An interceptor has turned the request down, or its own stream has failed.
    if let Some(own) = causes(&*error).find_map(|cause| cause.downcast_ref::<Status>()) {
        return own.clone();
    }
    from_transport(error, false)
}

/// The same for a response's body, whose errors tonic has wrapped in a status already.
pub(crate) fn from_body_error(error: BoxError) -> Status {
    if causes(&*error).any(|cause| cause.is::<hyper::Error>()) {
        from_transport(error, true)
    } else {
        from_error(error)
    }
}

fn from_transport(error: BoxError, has_answered: bool) -> Status {
    let cause = &*error as &(dyn Error + 'static);
    let is_connect = causes(cause).any(|cause| cause.is::<ConnectError>());
    let hyper = causes(cause).find_map(|cause| cause.downcast_ref::<hyper::Error>());
    let h2 = causes(cause).find_map(|cause| cause.downcast_ref::<h2::Error>());
    let failure = if is_connect {
        classify_connect_error(cause)
    } else if hyper.is_some_and(hyper::Error::is_canceled) {
        // hyper says this only of a request whose body it has not begun to send.
        Failure::transient(Kind::Network).not_applied()
    } else {
        classify_error(cause)
    };
    let failure = if has_answered { failure.maybe_applied() } else { failure };
    let reset =
        h2.filter(|h2| h2.is_reset() && failure.may_have_applied()).and_then(h2::Error::reason);
    let (code, failure) = match reset {
        _ if causes(cause).any(|cause| cause.is::<TimeoutExpired>()) => {
            (Code::DeadlineExceeded, Failure::timeout())
        }
        Some(Reason::CANCEL) => (Code::Cancelled, failure),
        Some(Reason::ENHANCE_YOUR_CALM) => (Code::ResourceExhausted, failure),
        Some(Reason::INADEQUATE_SECURITY) => (Code::PermissionDenied, failure),
        Some(_) => (Code::Internal, failure),
        None if matches!(failure.kind(), Kind::Network | Kind::Timeout) => {
            (Code::Unavailable, failure)
        }
        None => (Code::Unknown, failure),
    };
    let message = causes(cause).last().map(ToString::to_string).unwrap_or_default();
    Local { failure, is_connect, cause: error }.into_status(code, message)
}

/// The status for our own timeout, or for a breaker's rejection.
pub(crate) fn from_interrupted(interrupted: Interrupted) -> Status {
    let is_rejection = interrupted.reason() == StopReason::CircuitOpen;
    let code = if is_rejection { Code::Unavailable } else { Code::DeadlineExceeded };
    let failure =
        if is_rejection { interrupted.failure().not_applied() } else { Failure::timeout() };
    let local = Local { failure, is_connect: false, cause: interrupted.into() };
    local.into_status(code, interrupted.to_string())
}

/// What a status says about a retry, apart from its code.
pub(crate) enum Pushback {
    None,
    Stop,
    Exactly(Duration),
    AtLeast(Duration),
}

pub(crate) fn pushback(status: &Status) -> Pushback {
    let Some(value) = status.metadata().get("grpc-retry-pushback-ms") else {
        let info = (!status.details().is_empty()).then(|| status.get_details_retry_info());
        return info
            .flatten()
            .and_then(|info| info.retry_delay)
            .map_or(Pushback::None, Pushback::AtLeast);
    };
    match value.to_str().ok().and_then(|text| text.parse::<i32>().ok()) {
        Some(wait @ 0..) => Pushback::Exactly(Duration::from_millis(wait as u64)),
        _ => Pushback::Stop,
    }
}

/// The failure that a status stands for, before any rule makes it retryable.
pub(crate) fn describe(status: &Status) -> Failure {
    Local::of(status).map_or(Failure::permanent(kind(status.code())), |local| local.failure)
}
