//! Errors of TLS. A refused certificate or a mismatch of protocols is lasting. Anything else, such
//! as a damaged record or a peer's internal error, is a network failure.

use retry_core::Failure;

use super::{Cause, LASTING, Stage, has_message};

/// The lasting failures in words, for errors that have no type which we can name: those of
/// native-tls's three backends, and any that h2 passes on.
const LASTING_MESSAGES: [&str; 12] = [
    "certificate ",
    "certificate:",
    "alert: Certificate",
    "alert: BadCertificate",
    "alert: UnknownCA",
    "alert unknown ca",
    "alert handshake failure",
    "alert protocol version",
    "unsupported protocol",
    "wrong version number",
    "bad protocol version",
    "principal name is incorrect",
];

pub(super) fn classify(cause: Cause<'_>, stage: Stage) -> Option<Failure> {
    #[cfg(feature = "rustls")]
    if let Some(error) = cause.downcast_ref() {
        return Some(super::NETWORK.retryable(!is_lasting(error, stage)));
    }
    // In TLS 1.3, a server refuses a client's certificate after the client has finished connecting.
    let can_be_lasting = match stage {
        Stage::Connecting => true,
        Stage::Connected => has_message(cause, &["alert"]),
        Stage::Unknown => false,
    };
    (can_be_lasting && has_message(cause, &LASTING_MESSAGES)).then_some(LASTING)
}

#[cfg(feature = "rustls")]
pub(super) fn is_rustls(cause: Cause<'_>) -> bool {
    cause.is::<rustls::Error>()
}

#[cfg(not(feature = "rustls"))]
pub(super) fn is_rustls(_: Cause<'_>) -> bool {
    false
}

#[cfg(feature = "rustls")]
fn is_lasting(error: &rustls::Error, stage: Stage) -> bool {
    use rustls::AlertDescription::*;
    use rustls::{Error, InvalidMessage};
    match error {
        Error::InvalidCertificate(_)
        | Error::InvalidCertRevocationList(_)
        | Error::NoCertificatesPresented
        | Error::UnsupportedNameType
        | Error::PeerIncompatible(_)
        | Error::NoApplicationProtocol => true,
        // The peer does not speak TLS.
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => stage == Stage::Connecting,
        Error::AlertReceived(alert) => matches!(
            alert,
            BadCertificate
                | UnsupportedCertificate
                | CertificateRevoked
                | CertificateExpired
                | CertificateUnknown
                | CertificateRequired
                | UnknownCA
                | AccessDenied
                | HandshakeFailure
                | ProtocolVersion
                | InsufficientSecurity
                | UnrecognisedName
                | NoApplicationProtocol
        ),
        _ => false,
    }
}
