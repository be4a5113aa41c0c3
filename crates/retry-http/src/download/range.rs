//! `Content-Range` and `Content-Length`.

use http::header::{CONTENT_LENGTH, CONTENT_RANGE};
use http::{HeaderMap, StatusCode};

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
        let (range, total) = rest.split_once('/')?;
        let (start, last) = range.split_once('-')?;
        let total = if total == "*" { None } else { Some(number(total)?) };
        let (start, end) = (number(start)?, number(last)?.checked_add(1)?);
        let valid = unit.eq_ignore_ascii_case("bytes")
            && start < end
            && total.is_none_or(|total| end <= total);
        valid.then_some(Self { start, end, total })
    }

    /// The reply's range, if it has exactly one and that is valid.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(CONTENT_RANGE).into_iter();
        let first = values.next()?;
        values.all(|other| other == first).then(|| Self::parse(first.to_str().ok()?))?
    }
}

/// Whether a reply says that its body is only a part of the entity.
///
/// A `Content-Range` in another unit than bytes is how some APIs number a page of rows. It says
/// nothing about the body.
pub fn is_partial(status: StatusCode, headers: &HeaderMap) -> bool {
    let in_bytes =
        |value: &[u8]| value.get(..5).is_some_and(|unit| unit.eq_ignore_ascii_case(b"bytes"));
    match ContentRange::of(headers) {
        Some(range) => range.start > 0 || range.total != Some(range.end),
        None => {
            let mut ranges = headers.get_all(CONTENT_RANGE).into_iter().peekable();
            let unexplained = status == StatusCode::PARTIAL_CONTENT && ranges.peek().is_none();
            unexplained || ranges.any(|value| in_bytes(value.as_bytes()))
        }
    }
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<u64> {
    // A repeated length can arrive as a list. The transport refuses one whose members differ.
    number(headers.get(CONTENT_LENGTH)?.to_str().ok()?.split(',').next()?.trim_ascii())
}

/// The entity's length as any `Content-Range` gives it, even a 416's `bytes */20`.
pub(super) fn announced_total(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get(CONTENT_RANGE)?.to_str().ok()?;
    number(value.strip_prefix("bytes ")?.rsplit_once('/')?.1)
}

fn number(text: &str) -> Option<u64> {
    is_digits(text).then(|| text.parse().ok())?
}
