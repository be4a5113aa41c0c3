//! Removing URLs from reqwest's errors, which print them whole.

use std::error::Error as StdError;
use std::fmt;

use reqwest::Url;
use reqwest_middleware::Error;
use retry_core::Failure;
use retry_http::integration::causes;

use crate::transport::classify;

/// A copy of an error's chain of messages, with its URLs cut down. It stands in for an error that
/// has a URL where it cannot be changed.
#[derive(Debug)]
pub(crate) struct Redacted {
    pub failure: Failure,
    message: String,
    source: Option<Box<Self>>,
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Redacted {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Removes all but the origin.
pub(crate) fn keep_origin(url: &mut Url) {
    keep_path(url);
    url.set_path("");
}

/// Removes the credentials, the query and the fragment.
pub(crate) fn keep_path(url: &mut Url) {
    url.set_query(None);
    url.set_fragment(None);
    let _ = (url.set_username(""), url.set_password(None));
}

/// Applies `cut` to every URL in `error`, at any depth.
pub(crate) fn redact(error: &mut Error, cut: fn(&mut Url)) {
    if let Some(url) = reqwest_error(error).and_then(reqwest::Error::url_mut) {
        cut(url);
    }
    let top: &(dyn StdError + 'static) = match error {
        Error::Reqwest(error) => error,
        Error::Middleware(error) => (*error).as_ref(),
    };
    if let Some(copy) = redacted_copy(top, cut) {
        *error = Error::middleware(Redacted { failure: classify(error, false), ..copy });
    }
}

/// A redacted copy of `error`, if `cut` would change any URL in it.
pub(crate) fn redacted_copy(
    error: &(dyn StdError + 'static),
    cut: fn(&mut Url),
) -> Option<Redacted> {
    let replacements = Vec::from_iter(causes(error).filter_map(|cause| {
        let url = cause.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::url);
        let url = url.or_else(|| cause.downcast_ref::<Error>()?.url())?;
        let mut short = url.clone();
        cut(&mut short);
        (short != *url).then_some((url, short))
    }));
    if replacements.is_empty() {
        return None;
    }
    let failure = retry_http::classify_error(error);
    Vec::from_iter(causes(error)).into_iter().rfold(None, |source, cause| {
        let mut message = cause.to_string();
        for (url, short) in &replacements {
            message = message.replace(url.as_str(), short.as_str());
        }
        Some(Redacted { failure, message, source: source.map(Box::new) })
    })
}

/// reqwest's own error, however many middlewares have wrapped it or added context to it.
fn reqwest_error(error: &mut Error) -> Option<&mut reqwest::Error> {
    match error {
        Error::Reqwest(error) => Some(error),
        Error::Middleware(error) => {
            if error.is::<Error>() {
                reqwest_error(error.downcast_mut()?)
            } else {
                error.downcast_mut()
            }
        }
    }
}
