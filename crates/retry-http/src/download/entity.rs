//! What a download knows of the entity that it is receiving, and how a later reply compares.

use std::hash::{DefaultHasher, Hash, Hasher};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::Head;

const SAVED: [HeaderName; 5] = [ETAG, LAST_MODIFIED, DATE, CONTENT_TYPE, CONTENT_ENCODING];

/// One version of a resource.
#[derive(Clone, Debug)]
pub(super) struct Entity {
    /// The headers that it began with.
    headers: HeaderMap,
    /// Stands for its URL, which may hold a secret.
    resource: u64,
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
        let validator = strong_validator(head.headers);
        Self {
            headers: head.headers.clone(),
            resource: resource(head.url, validator.as_ref()),
            validator,
            length,
            at_least: 0,
            may_be_decoded,
        }
    }

    /// All that a later process needs to tell whether a reply belongs to it.
    pub fn save(&self) -> Value {
        let headers = SAVED.iter().flat_map(|name| {
            let values = self.headers.get_all(name).into_iter();
            values.map(|value| (name.as_str(), value.as_bytes()))
        });
        let headers = Vec::from_iter(headers);
        json!({ "resource": self.resource, "length": self.length, "headers": headers })
    }

    /// Reads what [`save`](Self::save) gave.
    pub fn restore(mut saved: Value) -> Option<Self> {
        let pairs: Vec<(String, Vec<u8>)> =
            serde_json::from_value(saved.get_mut("headers")?.take()).ok()?;
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.try_append(name.parse::<HeaderName>().ok()?, value.try_into().ok()?).ok()?;
        }
        Some(Self {
            resource: saved["resource"].as_u64()?,
            validator: strong_validator(&headers),
            length: saved["length"].as_u64(),
            at_least: 0,
            may_be_decoded: false,
            headers,
        })
    }

    /// The value for `If-Range`, if the entity has a strong validator.
    pub fn validator(&self) -> Option<&HeaderValue> {
        self.headers.get(self.validator.as_ref()?)
    }

    /// Whether `head` shows that it belongs to another version or another resource.
    pub fn differs_from(&self, head: &Head<'_>) -> bool {
        let same_resource = self.resource == resource(head.url, self.validator.as_ref());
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

    /// Whether `head` looks like no version of this entity, as a login page does: it has another
    /// type, or has lost the validator along with the length.
    pub fn is_unlike(&self, head: &Head<'_>, length: Option<u64>) -> bool {
        let is_bare = ![ETAG, LAST_MODIFIED].iter().any(|name| head.headers.contains_key(name));
        let is_other_length = length.is_none() || length != self.length;
        self.conflicts(CONTENT_TYPE, head)
            || (self.validator.is_some() && is_bare && is_other_length)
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

/// A hash of `url`. If another build hashes differently, a saved download only starts over.
fn resource(url: &str, validator: Option<&HeaderName>) -> u64 {
    let mut hasher = DefaultHasher::new();
    // An entity tag outlasts the signature of a signed URL. A date says nothing of another URL.
    if validator == Some(&ETAG) {
        Vec::from_iter(unsigned(url)).hash(&mut hasher);
    } else {
        url.hash(&mut hasher);
    }
    hasher.finish()
}

/// A URL's parts, less the query parameters that sign it or make it expire.
fn unsigned(url: &str) -> impl Iterator<Item = &str> {
    const WITHIN: [&str; 11] = [
        "sig", "token", "expir", "policy", "hmac", "jwt", "auth", "nonce", "key-pair", "x-amz-",
        "x-goog-",
    ];
    // Azure's times, and the short names that CDNs use.
    const WHOLE: [&str; 10] = ["se", "st", "ske", "skt", "e", "exp", "s", "t", "ts", "md5"];
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let identifies = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !WHOLE.contains(&name.as_str()) && !WITHIN.iter().any(|word| name.contains(word))
    };
    [path].into_iter().chain(query.split_terminator('&').filter(identifies))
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
