use core::error::Error;
use core::fmt;
use core::ops::Deref;

use crate::failure::{Failure, Kind};
use crate::report::{Report, StopReason};

/// A call that ended with no outcome of its own: it timed out, was cancelled, or was rejected by
/// a circuit breaker.
///
/// It dereferences to its [`Report`]. `io::Error`, `anyhow::Error` and `Box<dyn Error>` convert
/// from it already; your own error type needs one `From`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Interrupted(pub(crate) Report);

impl Interrupted {
    /// The usual verdict on this error, for a classifier. The timeout of one attempt is worth
    /// retrying. The end of an inner call is not, since that call has done its own retrying.
    pub fn failure(&self) -> Failure {
        let failure = Failure::permanent(self.kind().unwrap_or(Kind::Unknown));
        failure.retryable(self.reason() == StopReason::AttemptTimeout)
    }
}

impl Deref for Interrupted {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Interrupted {}

/// Any failed call with its facts, from [`Call::detailed`](crate::Call::detailed).
///
/// It dereferences to its [`Report`]. The last error is its `source`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Failed<E> {
    pub(crate) report: Report,
    pub(crate) error: Option<E>,
}

impl<E> Failed<E> {
    /// The last attempt's error, unless the call was interrupted.
    pub const fn error(&self) -> Option<&E> {
        self.error.as_ref()
    }

    /// Takes the last attempt's error.
    pub fn into_error(self) -> Option<E> {
        self.error
    }
}

impl<E> Deref for Failed<E> {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

impl<E> fmt::Display for Failed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl<E: Error + 'static> Error for Failed<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.as_ref().map(|error| error as _)
    }
}
