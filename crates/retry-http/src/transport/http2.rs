//! Errors of HTTP/2.

use h2::Reason;
use retry_core::Failure;

use super::{INVALID, LASTING, NETWORK, Stage, tls};

pub(super) fn classify(error: &h2::Error) -> Option<Failure> {
    if let Some(io) = error.get_io() {
        // h2 keeps only the message of the error that broke its connection.
        return Some(tls::classify(io, Stage::Connected).unwrap_or(NETWORK));
    }
    Some(match error.reason()? {
        // h2 resets a stream whose own reply is malformed. An oversized frame means that the peer
        // does not speak HTTP/2. When it closes the connection otherwise, any stream may be to blame.
        reason
            if error.is_library() && (error.is_reset() || reason == Reason::FRAME_SIZE_ERROR) =>
        {
            INVALID
        }
        Reason::HTTP_1_1_REQUIRED | Reason::INADEQUATE_SECURITY if is_unprocessed(error) => {
            LASTING.not_applied()
        }
        Reason::HTTP_1_1_REQUIRED | Reason::INADEQUATE_SECURITY => LASTING,
        _ if is_unprocessed(error) => NETWORK.not_applied(),
        _ => NETWORK,
    })
}

/// RFC 9113, section 8.7. h2 gives a peer's GOAWAY only to the streams above its last id.
fn is_unprocessed(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM))
}
