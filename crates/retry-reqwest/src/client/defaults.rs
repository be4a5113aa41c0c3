//! What a client gives every request: a base URL and headers.

use http::HeaderMap;
use reqwest::{Request, Url};

use crate::error::ApiError;

#[derive(Default)]
pub(super) struct Defaults {
    pub base: Option<Url>,
    pub headers: HeaderMap,
}

impl Defaults {
    pub fn parse_base(url: &str) -> Result<Url, ApiError> {
        let is_usable = |url: &Url| is_web(url) && url.query().or(url.fragment()).is_none();
        Url::parse(url).ok().filter(is_usable).ok_or_else(|| {
            ApiError::refused(
                "`base_url` must begin with http:// or https://, and have no query or fragment",
            )
        })
    }

    /// Appends a relative `url` to the base. `None` means that `url` is not relative.
    pub fn resolve(&self, url: &str) -> Option<Result<Url, ApiError>> {
        let start = url.split(['/', '?']).next().unwrap_or_default();
        if start.ends_with(':') {
            return None;
        }
        let Some(base) = &self.base else {
            return Some(Err(ApiError::refused(
                "the URL is relative: begin it with http:// or https://, or give the client a \
                 `base_url`",
            )));
        };
        let joined = if url.is_empty() || url.starts_with('?') {
            format!("{base}{url}")
        } else {
            format!("{}/{}", base.as_str().trim_end_matches('/'), url.trim_start_matches('/'))
        };
        let is_inside = |joined: &Url| {
            let rest = joined.path().strip_prefix(base.path().trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let joined = Url::parse(&joined).ok().filter(is_inside);
        Some(joined.ok_or_else(|| ApiError::refused("the URL's `..` leads out of the `base_url`")))
    }

    /// The headers for a request to `url`. With a base URL, they are meant for its origin alone.
    pub fn headers_for(&self, url: &Url) -> Option<&HeaderMap> {
        let is_meant = || self.base.as_ref().is_none_or(|base| base.origin() == url.origin());
        (!self.headers.is_empty() && is_meant()).then_some(&self.headers)
    }

    /// Adds those that `request` has no value for.
    pub fn add_headers(&self, request: &mut Request) {
        for (name, value) in self.headers_for(request.url()).into_iter().flatten() {
            let mut value = value.clone();
            // A redirect to another origin drops what is sensitive.
            value.set_sensitive(value.is_sensitive() || self.base.is_some());
            request.headers_mut().entry(name).or_insert(value);
        }
    }
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}
