use std::io::{Error, ErrorKind};

use crate::error::Interrupted;
use crate::failure::{Failure, Kind};

/// "Host is down", "connection dropped on reset" and "no buffer space", which have no `ErrorKind`.
#[cfg(unix)]
const NETWORK_CODES: &[i32] = &[libc::EHOSTDOWN, libc::ENETRESET, libc::ENOBUFS];
#[cfg(windows)]
const NETWORK_CODES: &[i32] = &[10064, 10052, 10055];
#[cfg(not(any(unix, windows)))]
const NETWORK_CODES: &[i32] = &[];

/// Classifies an [`io::Error`](Error): timeouts and broken or refused connections are retried.
///
/// An error of an unfamiliar kind is not retried, unless it wraps an `io::Error` that is.
pub fn classify_io(error: &Error) -> Failure {
    use ErrorKind::*;
    let inner = error.get_ref();
    if let Some(interrupted) = inner.and_then(|inner| inner.downcast_ref::<crate::Interrupted>()) {
        return interrupted.failure();
    }
    if error.raw_os_error().is_some_and(|code| NETWORK_CODES.contains(&code)) {
        return Failure::transient(Kind::Network);
    }
    match error.kind() {
        // A socket's read or write timeout is `WouldBlock` on Unix.
        TimedOut | WouldBlock => Failure::timeout(),
        ConnectionRefused | AddrNotAvailable | AddrInUse => {
            Failure::transient(Kind::Network).not_applied()
        }
        // An established connection can report "unreachable" too, so it proves nothing.
        ConnectionReset
        | ConnectionAborted
        | NotConnected
        | BrokenPipe
        | UnexpectedEof
        | HostUnreachable
        | NetworkUnreachable
        | NetworkDown
        | StaleNetworkFileHandle => Failure::transient(Kind::Network),
        Interrupted | ResourceBusy | ExecutableFileBusy => Failure::transient(Kind::Unknown),
        NotFound => Failure::permanent(Kind::NotFound),
        PermissionDenied => Failure::permanent(Kind::Auth),
        InvalidData => Failure::permanent(Kind::InvalidResponse),
        InvalidInput | AlreadyExists | Unsupported => Failure::permanent(Kind::Client),
        _ => match inner.and_then(|inner| inner.downcast_ref()) {
            Some(inner) => classify_io(inner),
            None => Failure::permanent(Kind::Unknown),
        },
    }
}

/// A timeout becomes `TimedOut` and anything else `Other`. A cancellation is not
/// `ErrorKind::Interrupted`, because the standard library's loops retry that.
impl From<Interrupted> for Error {
    fn from(interrupted: Interrupted) -> Self {
        let timed_out = interrupted.kind() == Some(Kind::Timeout)
            || interrupted.reason() == crate::StopReason::Deadline;
        Self::new(if timed_out { ErrorKind::TimedOut } else { ErrorKind::Other }, interrupted)
    }
}
