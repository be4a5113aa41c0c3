//! What a download knows of the entity that it is receiving, and how a later reply compares.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Head;

/// One version of a resource.
#[derive(Clone, Debug)]
pub(super) struct Entity {
    /// The headers that it began with.
    headers: HeaderMap,
    url: String,
    /// The header that is its strong validator, if it has one.
    validator: Option<HeaderName>,
    /// Its length, if any reply has announced that.
    pub length: Option<u64>,
    /// The most bytes that any reply has delivered of it.
    pub at_least: u64,
    /// Whether the client may have decompressed it, so that our offsets are not the server's.
    pub may_be_decoded: bool,
}

impl Entity {
    pub fn new(head: &Head<'_>, length: Option<u64>, may_be_decoded: bool) -> Self {
        Self {
            headers: head.headers.clone(),
            url: head.url.to_owned(),
            validator: strong_validator(head.headers),
            length,
            at_least: 0,
            may_be_decoded,
        }
    }

    /// The value for `If-Range`, if the entity has a strong validator.
    pub fn validator(&self) -> Option<&HeaderValue> {
        self.headers.get(self.validator.as_ref()?)
    }

    /// Whether `head` shows that it belongs to another version or another resource.
    pub fn differs_from(&self, head: &Head<'_>) -> bool {
        // An entity tag outlasts the query of a signed URL. A date says nothing of another URL.
        let same_resource = match self.validator {
            Some(ETAG) => without_query(&self.url) == without_query(head.url),
            _ => self.url == head.url,
        };
        !same_resource || self.conflicts(ETAG, head) || self.conflicts(LAST_MODIFIED, head)
    }

    /// Whether `head` is proven to belong to this entity. A 206 must repeat the entity tag, but it
    /// may leave out the date (RFC 9110, section 15.3.7).
    pub fn is_same_as(&self, head: &Head<'_>) -> bool {
        let confirmed = match &self.validator {
            Some(LAST_MODIFIED) if head.status == 206 => true,
            Some(validator) => head.headers.contains_key(validator),
            None => false,
        };
        confirmed && !self.differs_from(head)
    }

    /// Whether both name the same content coding, or both name none.
    pub fn has_encoding_of(&self, head: &Head<'_>) -> bool {
        encodings(&self.headers).eq(encodings(head.headers))
    }

    pub fn has_other_type_than(&self, head: &Head<'_>) -> bool {
        self.conflicts(CONTENT_TYPE, head)
    }

    /// Whether both have the header, with different values.
    fn conflicts(&self, name: HeaderName, head: &Head<'_>) -> bool {
        let mut theirs = head.headers.get_all(&name).into_iter();
        self.headers.get(&name).is_some_and(|ours| theirs.any(|value| value != ours))
    }
}

pub(super) fn encodings(headers: &HeaderMap) -> impl Iterator<Item = &HeaderValue> {
    headers.get_all(CONTENT_ENCODING).into_iter().filter(|&coding| coding != "identity")
}

fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(path, _)| path)
}

/// A strong `ETag`, or with no valid one a `Last-Modified` at least a second before the `Date`
/// (RFC 9110, sections 8.8.2.2 and 13.1.5).
fn strong_validator(headers: &HeaderMap) -> Option<HeaderName> {
    let date = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
    match headers.get(ETAG).map(HeaderValue::as_bytes) {
        Some([b'"', .., b'"']) => Some(ETAG),
        Some([b'W', b'/', ..]) => None,
        _ => (date(LAST_MODIFIED)? < date(DATE)?).then_some(LAST_MODIFIED),
    }
}
