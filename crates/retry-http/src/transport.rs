use std::error::Error;
use std::io::{self, ErrorKind};

use retry_core::{Failure, Interrupted, Kind, classify_io};

use crate::collect::TooLarge;

type Cause<'a> = &'a (dyn Error + 'static);

const NETWORK: Failure = Failure::transient(Kind::Network);

/// Classifies a transport error by the first cause in its chain that is recognised. An error with
/// no such cause is not retried.
///
/// "Worth retrying" and "never sent" are separate answers: an untrusted certificate was never sent
/// and is not retried. Both speak of one hop, so a client that follows redirects must not take
/// "never sent" as proof.
pub fn classify_error(error: &(dyn Error + 'static)) -> Failure {
    let connecting = causes(error).any(is_connect);
    let known = causes(error).find_map(|cause| recognise(cause, connecting));
    let failure = known.unwrap_or(Failure::permanent(Kind::Unknown));
    if connecting { failure.not_applied() } else { failure }
}

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    // `io::Error::source` skips the error that it wraps. The limit guards against a cycle.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as Cause<'_>),
        None => error.source(),
    })
    .take(32)
}

fn is_connect(_cause: Cause<'_>) -> bool {
    #[cfg(feature = "hyper")]
    if let Some(error) = _cause.downcast_ref::<hyper_util::client::legacy::Error>() {
        return error.is_connect();
    }
    false
}

fn recognise(cause: Cause<'_>, connecting: bool) -> Option<Failure> {
    #[cfg(feature = "hyper")]
    if let Some(error) = cause.downcast_ref() {
        return from_hyper(error);
    }
    #[cfg(feature = "h2")]
    if let Some(error) = cause.downcast_ref() {
        return from_h2(error);
    }
    if is_tls(cause) {
        return Some(Failure::permanent(Kind::Network));
    }
    if cause.is::<TooLarge>() {
        return Some(Failure::permanent(Kind::InvalidResponse));
    }
    if let Some(interrupted) = cause.downcast_ref::<Interrupted>() {
        // An inner call has done its own retrying.
        return Some(Failure::permanent(interrupted.kind().unwrap_or(Kind::Unknown)));
    }
    from_io(cause.downcast_ref()?, connecting)
}

fn is_tls(_cause: Cause<'_>) -> bool {
    #[cfg(feature = "rustls")]
    if _cause.is::<rustls::Error>() {
        return true;
    }
    false
}

fn from_io(error: &io::Error, connecting: bool) -> Option<Failure> {
    if error.get_ref().is_some_and(|inner| is_tls(inner) || inner.is::<Interrupted>()) {
        return None;
    }
    let failure = classify_io(error);
    match (error.kind(), failure.kind()) {
        (ErrorKind::Other, _) => None,
        // hyper reports a malformed chunk as either.
        (ErrorKind::InvalidData | ErrorKind::InvalidInput, _) if !connecting => {
            Some(Failure::permanent(Kind::InvalidResponse))
        }
        (_, Kind::Network | Kind::Timeout) => {
            // A refusal proves nothing unless the client says that it was connecting.
            Some(Failure::transient(failure.kind()))
        }
        // A failed name lookup has no kind of its own.
        (_, Kind::Unknown) if connecting => Some(NETWORK),
        _ => None,
    }
}

#[cfg(feature = "hyper")]
fn from_hyper(error: &hyper::Error) -> Option<Failure> {
    if error.is_parse() {
        Some(Failure::permanent(Kind::InvalidResponse))
    } else if error.is_user() {
        Some(Failure::permanent(Kind::Client))
    } else if error.is_timeout() {
        Some(Failure::timeout())
    } else {
        // These include the race with a server that is closing an idle connection.
        (error.is_incomplete_message() || error.is_canceled() || error.is_closed())
            .then_some(NETWORK)
    }
}

#[cfg(feature = "h2")]
fn from_h2(error: &h2::Error) -> Option<Failure> {
    use h2::Reason;
    if let Some(io) = error.get_io() {
        return from_io(io, false);
    }
    Some(match error.reason()? {
        _ if error.is_library() => Failure::permanent(Kind::InvalidResponse),
        // RFC 9113, section 8.7. h2 gives a GOAWAY only to the streams above its last id.
        Reason::REFUSED_STREAM if error.is_reset() && error.is_remote() => NETWORK.not_applied(),
        Reason::NO_ERROR if error.is_go_away() && error.is_remote() => NETWORK.not_applied(),
        Reason::HTTP_1_1_REQUIRED | Reason::INADEQUATE_SECURITY => NETWORK.retryable(false),
        _ => NETWORK,
    })
}
