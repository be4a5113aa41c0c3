//! Whether a download can go on where it broke off, and whether a reply really continues it.

use http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::hint::is_digits;

/// A `Content-Range`: bytes `start..end` of `total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContentRange {
    /// The first byte.
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    /// The whole entity's length, unless the server wrote `*`.
    pub total: Option<u64>,
}

impl ContentRange {
    /// Reads `bytes 10-19/20`. A range that is backwards or past its total is no range.
    pub fn parse(text: &str) -> Option<Self> {
        let (unit, rest) = text.trim_ascii().split_once(' ')?;
        let ((start, last), total) = rest
            .split_once('/')
            .and_then(|(range, total)| Some((range.split_once('-')?, total)))?;
        let total = if total == "*" { None } else { Some(number(total)?) };
        let (start, end) = (number(start)?, number(last)?.checked_add(1)?);
        let valid = unit.eq_ignore_ascii_case("bytes")
            && start < end
            && total.is_none_or(|total| end <= total);
        valid.then_some(Self { start, end, total })
    }
}

fn number(text: &str) -> Option<u64> {
    is_digits(text).then(|| text.parse().ok())?
}

fn length(headers: &HeaderMap) -> Option<u64> {
    number(headers.get(CONTENT_LENGTH)?.to_str().ok()?)
}

/// One version of a resource, as a strong validator identifies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entity {
    validator: (HeaderName, HeaderValue),
    encoding: Option<HeaderValue>,
    total: Option<u64>,
}

impl Entity {
    /// Reads the headers of a 200. It needs a strong `ETag`, or with no `ETag` at all a
    /// `Last-Modified` at least a second before the `Date` (RFC 9110, sections 8.8.2.2 and 13.1.5).
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let date = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
        let validator = match headers.get(ETAG) {
            Some(tag) => tag.as_bytes().starts_with(b"\"").then_some(ETAG)?,
            None => (date(LAST_MODIFIED)? < date(DATE)?).then_some(LAST_MODIFIED)?,
        };
        let value = headers.get(&validator)?.clone();
        Some(Self {
            validator: (validator, value),
            encoding: headers.get(CONTENT_ENCODING).cloned(),
            total: length(headers),
        })
    }

    /// The headers that ask for this entity from byte `start` on.
    pub fn request_from(&self, start: u64) -> HeaderMap {
        let range =
            HeaderValue::try_from(format!("bytes={start}-")).expect("digits are a valid value");
        HeaderMap::from_iter([(RANGE, range), (IF_RANGE, self.validator.1.clone())])
    }

    /// Checks that a 206 continues this entity at `start`, and returns its range with a total.
    ///
    /// A client that decompresses removes `Content-Length`, and its offsets are then not the
    /// server's. So at least one of the two responses must still have that header.
    pub fn continued_by(&self, start: u64, headers: &HeaderMap) -> Option<ContentRange> {
        let range = ContentRange::parse(headers.get(CONTENT_RANGE)?.to_str().ok()?)?;
        let total = self.total.or(range.total)?;
        let same = headers.get(&self.validator.0) == Some(&self.validator.1)
            && headers.get(CONTENT_ENCODING) == self.encoding.as_ref()
            && range.total.is_none_or(|theirs| theirs == total);
        let fits = range.start == start
            && range.end <= total
            && length(headers).map_or(self.total.is_some(), |length| length == range.end - start);
        (same && fits).then_some(ContentRange { total: Some(total), ..range })
    }
}
