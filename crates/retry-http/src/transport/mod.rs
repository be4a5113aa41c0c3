//! The one classifier of transport errors.

#[cfg(feature = "h2")]
mod http2;
mod tls;
#[cfg(feature = "ureq")]
mod ureq;

use std::error::Error;
use std::io::{self, ErrorKind};

use retry_core::{Failure, Interrupted, Kind, classify_io};

use crate::collect::TooLarge;
use crate::status::StatusError;

type Cause<'a> = &'a (dyn Error + 'static);

const NETWORK: Failure = Failure::transient(Kind::Network);
const LASTING: Failure = Failure::permanent(Kind::Network);
const INVALID: Failure = Failure::permanent(Kind::InvalidResponse);

/// Where in a request an error arose, as far as the HTTP client says.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// No connection was made.
    Connecting,
    /// The connection was in use.
    #[allow(dead_code, reason = "only some features and targets can tell")]
    Connected,
    /// The error is not from a client that we know.
    Unknown,
}

/// Messages of lasting failures to connect. Their error types are private to hyper-util or reqwest.
const LASTING_MESSAGES: [&str; 7] = [
    "proxy authorization required",
    "credentials not accepted",
    "does not support user/pass authentication",
    "missing destination host",
    "invalid URL",
    "missing scheme",
    "unsupported scheme",
];

/// Classifies a transport error by its chain of causes.
///
/// A failure to connect is transient unless it is known to be lasting, as a bad certificate or a
/// proxy's 407 is. So is a connection that breaks. An error that is not recognised as either is
/// not retried.
///
/// "Worth retrying" and "never sent" are separate answers: an untrusted certificate was never sent
/// and is not retried. Both speak of one hop, so a client that follows redirects must not take
/// "never sent" as proof.
pub fn classify_error(error: &(dyn Error + 'static)) -> Failure {
    classify_at(stage(error), error)
}

/// The same for an error that its client says arose before there was a connection.
pub fn classify_connect_error(error: &(dyn Error + 'static)) -> Failure {
    classify_at(Stage::Connecting, error)
}

fn classify_at(stage: Stage, error: Cause<'_>) -> Failure {
    let known = causes(error).find_map(|cause| recognise(cause, stage));
    match stage {
        Stage::Connecting => {
            let is_lasting = |cause| has_message(cause, &LASTING_MESSAGES);
            let failure = if causes(error).any(is_lasting) { Some(LASTING) } else { known };
            failure.unwrap_or(NETWORK).not_applied()
        }
        Stage::Connected => known.unwrap_or(NETWORK),
        Stage::Unknown => known.unwrap_or(Failure::permanent(Kind::Unknown)),
    }
}

/// Whether an HTTP/2 server turned the request away unprocessed, by REFUSED_STREAM or GOAWAY.
pub fn is_refused_stream(error: &(dyn Error + 'static)) -> bool {
    stage(error) != Stage::Connecting && !classify_error(error).may_have_applied()
}

/// `error` and what caused it, outermost first.
pub fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    // `io::Error::source` skips the error that it wraps. The limit guards against a cycle.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as Cause<'_>),
        None => error.source(),
    })
    .take(32)
}

/// Only the outermost error of hyper's counts. One beneath it belongs to another request, such as
/// the one that a streamed body was being read from.
#[cfg(feature = "hyper")]
fn stage(error: Cause<'_>) -> Stage {
    use hyper_util::client::legacy;
    let stage = |cause: Cause<'_>| match cause.downcast_ref::<legacy::Error>() {
        Some(error) if error.is_connect() => Some(Stage::Connecting),
        _ => cause.is::<hyper::Error>().then_some(Stage::Connected),
    };
    causes(error).find_map(stage).unwrap_or(Stage::Unknown)
}

#[cfg(not(feature = "hyper"))]
fn stage(_: Cause<'_>) -> Stage {
    Stage::Unknown
}

fn has_message(cause: Cause<'_>, phrases: &[&str]) -> bool {
    let message = cause.to_string();
    phrases.iter().any(|phrase| message.contains(phrase))
}

fn recognise(cause: Cause<'_>, stage: Stage) -> Option<Failure> {
    #[cfg(feature = "hyper")]
    if let Some(error) = cause.downcast_ref() {
        return from_hyper(error);
    }
    #[cfg(feature = "h2")]
    if let Some(error) = cause.downcast_ref() {
        return http2::classify(error);
    }
    #[cfg(feature = "ureq")]
    if let Some(error) = cause.downcast_ref() {
        return Some(ureq::classify(error));
    }
    if let Some(error) = cause.downcast_ref::<StatusError>() {
        return Some(error.failure);
    }
    if cause.is::<TooLarge>() {
        return Some(INVALID);
    }
    if let Some(interrupted) = cause.downcast_ref::<Interrupted>() {
        return Some(interrupted.failure());
    }
    tls::classify(cause, stage).or_else(|| from_io(cause.downcast_ref()?, stage))
}

fn from_io(error: &io::Error, stage: Stage) -> Option<Failure> {
    if error.get_ref().is_some_and(|inner| tls::is_rustls(inner) || inner.is::<Interrupted>()) {
        return None;
    }
    match (error.kind(), classify_io(error).kind()) {
        (ErrorKind::Other, _) => None,
        // hyper reports a malformed chunk as either. Over HTTP/2, it reports a TLS error the same way.
        (ErrorKind::InvalidData | ErrorKind::InvalidInput, _) => (stage == Stage::Unknown
            || has_message(error, &["chunk", "trailer"]))
        .then_some(INVALID),
        // A refusal proves nothing unless the client says that it was connecting.
        (_, kind @ (Kind::Network | Kind::Timeout)) => Some(Failure::transient(kind)),
        _ => None,
    }
}

#[cfg(feature = "hyper")]
fn from_hyper(error: &hyper::Error) -> Option<Failure> {
    if error.is_parse() {
        Some(INVALID)
    } else if error.is_user() {
        Some(Failure::permanent(Kind::Client))
    } else {
        error.is_timeout().then_some(Failure::timeout())
    }
}
