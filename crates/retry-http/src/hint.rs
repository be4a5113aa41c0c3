use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{DATE, HeaderName, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

const RETRY_AFTER_MS: HeaderName = HeaderName::from_static("retry-after-ms");

/// How long a response asks the client to stay away. A malformed hint is no hint.
///
/// It reads `retry-after-ms`, and then `Retry-After` as seconds or as a date. A date is measured
/// against the response's own `Date`, so a wrong local clock does no harm. Only without one is
/// `now` called. If a header is repeated, the longest hint wins.
pub fn parse_hint(headers: &HeaderMap, now: impl Fn() -> SystemTime) -> Option<Duration> {
    let values = |name: HeaderName| headers.get_all(name).into_iter().filter_map(text);
    let until = |value| {
        let then = httpdate::parse_http_date(value).ok()?;
        let sent = headers.get(DATE).and_then(|date| httpdate::parse_http_date(text(date)?).ok());
        Some(then.duration_since(sent.unwrap_or_else(&now)).unwrap_or_default())
    };
    let retry_after = |value| seconds(value).or_else(|| until(value));
    let precise = values(RETRY_AFTER_MS).filter_map(milliseconds).max();
    precise.or_else(|| values(RETRY_AFTER).filter_map(retry_after).max())
}

/// `SystemTime::now` panics in a browser.
pub(crate) fn system_now() -> SystemTime {
    UNIX_EPOCH + web_time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn text(value: &HeaderValue) -> Option<&str> {
    value.to_str().ok().map(str::trim_ascii)
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The grammar has no upper bound, so a number too large to hold is a very long hint.
fn seconds(text: &str) -> Option<Duration> {
    is_digits(text).then(|| text.parse().map_or(Duration::MAX, Duration::from_secs))
}

fn milliseconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let millis: f64 = (is_digits(whole) && is_digits(fraction)).then(|| text.parse().ok())??;
    Some(Duration::try_from_secs_f64(millis / 1000.0).unwrap_or(Duration::MAX))
}
