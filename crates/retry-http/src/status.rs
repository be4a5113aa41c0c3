use std::error::Error;
use std::fmt;

use http::{Response, StatusCode};
use retry_core::Failure;

use crate::rules::Rules;

impl Rules {
    /// Makes an error of a response that is a failure, for a client that has no front end here.
    /// [`classify_error`](crate::classify_error) gives these rules' verdict on it, with its hint.
    pub fn error_for_status<B>(&self, response: Response<B>) -> Result<Response<B>, StatusError> {
        let status = response.status();
        match self.classify_status(status, response.headers()) {
            // The client may have followed a redirect.
            Some(failure) => Err(StatusError { status, failure: failure.maybe_applied() }),
            None => Ok(response),
        }
    }
}

/// From [`Rules::error_for_status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatusError {
    status: StatusCode,
    pub(crate) failure: Failure,
}

impl StatusError {
    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }
}

impl fmt::Display for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server answered with status {}", self.status.as_u16())
    }
}

impl Error for StatusError {}
