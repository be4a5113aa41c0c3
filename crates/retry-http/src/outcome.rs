//! An attempt's outcome as the caller's own classifier sees it.

use std::error::Error;
use std::fmt;

use http::{HeaderMap, StatusCode};

/// How an attempt ended: with a response, with an error, or with both if the body broke off.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// The response's status.
    pub status: Option<StatusCode>,
    /// The response's headers.
    pub headers: Option<&'a HeaderMap>,
    /// The response's body, if the front end has read it. An error's may have been cut short.
    pub body: Option<&'a [u8]>,
    /// The URL that answered, after any redirects. The tower layer does not know it.
    pub url: Option<&'a str>,
    /// The error. Our own timeout is one.
    pub error: Option<&'a (dyn Error + 'static)>,
}

impl<'a> Outcome<'a> {
    /// A response's head.
    #[inline]
    pub fn head(status: StatusCode, headers: &'a HeaderMap) -> Self {
        Self { status: Some(status), headers: Some(headers), ..Self::default() }
    }

    /// An error with no response.
    pub fn error(error: &'a (dyn Error + 'static)) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

/// Headers and bodies can hold secrets.
impl fmt::Debug for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Outcome");
        f.field("status", &self.status).field("error", &self.error).finish_non_exhaustive()
    }
}
