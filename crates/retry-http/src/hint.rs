use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{DATE, HeaderName, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

const IN_MILLISECONDS: [HeaderName; 2] =
    [HeaderName::from_static("retry-after-ms"), HeaderName::from_static("x-ms-retry-after-ms")];

/// How long a response asks the client to stay away. A malformed hint is no hint.
///
/// It reads `retry-after-ms` and `x-ms-retry-after-ms`, and then `Retry-After` as seconds or as a
/// date. A number may have a fraction. A date is measured against the response's own `Date`, so a
/// wrong local clock does no harm. Only without one is `now` called. If a header is repeated, or
/// lists several numbers, the longest hint wins.
pub fn parse_hint(headers: &HeaderMap, now: impl Fn() -> SystemTime) -> Option<Duration> {
    let values = |name: HeaderName| headers.get_all(name).into_iter().filter_map(text);
    let until = |value| {
        let then = httpdate::parse_http_date(value).ok()?;
        let sent = headers.get(DATE).and_then(|date| httpdate::parse_http_date(text(date)?).ok());
        Some(then.duration_since(sent.unwrap_or_else(&now)).unwrap_or_default())
    };
    let precise = IN_MILLISECONDS.into_iter().flat_map(values);
    let retry_after = |value| longest(value, 1.0).or_else(|| until(value));
    let precise = precise.filter_map(|value| longest(value, 1000.0)).max();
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

/// The largest of a list of numbers, which is what a proxy makes of a repeated header.
fn longest(list: &str, units_per_second: f64) -> Option<Duration> {
    let mut longest = 0f64;
    for number in list.split(',').map(str::trim_ascii) {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        longest = longest.max(number.parse().ok()?);
    }
    // The grammar has no upper bound, so a number too large to hold is a very long hint.
    Some(Duration::try_from_secs_f64(longest / units_per_second).unwrap_or(Duration::MAX))
}
