//! The status that a call ends with, and what the caller can learn from it.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use retry_core::{Instant, Interrupted, Report, StopReason, Timer, millis};
use retry_http::integration::causes;
use retry_tokio::TokioTimer;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

use crate::attempt::PREVIOUS_ATTEMPTS;
use crate::status::describe;

/// How many attempts a call made, from the metadata of its response or of its status.
pub fn attempts(metadata: &MetadataMap) -> u32 {
    let previous = metadata.get(PREVIOUS_ATTEMPTS);
    previous
        .and_then(|count| count.to_str().ok()?.parse::<u32>().ok())
        .unwrap_or(0)
        .saturating_add(1)
}

/// Whether a call that failed may have had its effect. It is `false` only if no attempt reached the
/// server. An interceptor's own status cannot be told from a server's, so it gives `true`.
pub fn may_have_applied(status: &Status) -> bool {
    Ending::of(status).map_or(describe(status).may_have_applied(), |ending| ending.may_have_applied)
}

/// Why a call stopped retrying. It is `None` if the failure came after the response's headers.
pub fn report(status: &Status) -> Option<Report> {
    let rejection = || causes(status).find_map(|cause| cause.downcast_ref::<Interrupted>());
    Ending::of(status).map(|ending| ending.report).or_else(|| rejection().map(|found| **found))
}

/// The source of a call's last status.
struct Ending {
    report: Report,
    may_have_applied: bool,
    /// The last attempt's status, if that has a source or a different code.
    last: Option<Status>,
}

impl Ending {
    fn of(status: &Status) -> Option<&Self> {
        causes(status).find_map(|cause| cause.downcast_ref())
    }
}

/// A status prints its source with `Debug`.
impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl Error for Ending {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.last.as_ref().map(|status| status as _)
    }
}

/// Whether `deadline` has come. The server's timer can end a call a moment before ours does.
pub(crate) fn is_due(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| TokioTimer.now() + millis(2) >= deadline)
}

pub(crate) fn end(
    last: Status,
    report: Report,
    may_have_applied: bool,
    deadline: Option<Instant>,
) -> Status {
    let left = deadline.map(|deadline| deadline - TokioTimer.now());
    let has_run_out = match report.reason() {
        StopReason::Deadline => true,
        StopReason::Hint => left.is_some_and(|left| Some(left) <= report.hint()),
        StopReason::Budget => is_due(deadline),
        _ => false,
    };
    let (mut status, last) = if has_run_out && last.code() != Code::DeadlineExceeded {
        let message = format!("out of time, after {:?}: {:?}", last.code(), last.message());
        (Status::deadline_exceeded(message), Some(last))
    } else if has_run_out && !may_have_applied {
        (Status::deadline_exceeded("out of time before any request reached the server"), Some(last))
    } else {
        (last.clone(), last.source().is_some().then_some(last))
    };
    if let previous @ 1.. = report.attempts().saturating_sub(1) {
        status.metadata_mut().insert(PREVIOUS_ATTEMPTS, previous.into());
    }
    status.set_source(Arc::new(Ending { report, may_have_applied, last }));
    status
}
