use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{DATE, HeaderName, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

use crate::quota::quotas;

const IN_MILLISECONDS: [HeaderName; 2] =
    [HeaderName::from_static("retry-after-ms"), HeaderName::from_static("x-ms-retry-after-ms")];

/// How long a response asks the client to stay away. A malformed hint is no hint.
///
/// It reads `retry-after-ms` and `x-ms-retry-after-ms`, and then `Retry-After` as seconds or as a
/// date. Failing those, it reads the reset of any rate limit that is used up, from `RateLimit` or a
/// vendor's headers.
///
/// A number may have a fraction. A date is measured against the response's own `Date`, so a
/// wrong local clock does no harm. Only without one is `now` called. If a header is repeated, or
/// lists several numbers, the longest hint wins.
pub fn parse_hint(headers: &HeaderMap, now: impl Fn() -> SystemTime) -> Option<Duration> {
    let values = |name: HeaderName| headers.get_all(name).into_iter().filter_map(text);
    let sent = || server_time(headers).unwrap_or_else(&now);
    let until = |value| {
        Some(httpdate::parse_http_date(value).ok()?.duration_since(sent()).unwrap_or_default())
    };
    let precise = IN_MILLISECONDS.into_iter().flat_map(values);
    let retry_after = |value| longest(value, 1.0).or_else(|| until(value));
    let precise = precise.filter_map(|value| longest(value, 1000.0)).max();
    precise.or_else(|| values(RETRY_AFTER).filter_map(retry_after).max()).or_else(|| {
        let used_up = quotas(headers, sent).into_iter().filter(|quota| quota.remaining == 0);
        used_up.filter_map(|quota| quota.reset).max()
    })
}

/// Whether the server says not to retry.
pub(crate) fn forbids_retry(headers: &HeaderMap) -> bool {
    let values = ["x-should-retry", "stripe-should-retry"].map(|name| headers.get_all(name));
    values.into_iter().flatten().filter_map(text).any(|value| value.eq_ignore_ascii_case("false"))
}

pub(crate) fn server_time(headers: &HeaderMap) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers.get(DATE)?)?).ok()
}

/// `SystemTime::now` panics in a browser.
pub(crate) fn system_now() -> SystemTime {
    UNIX_EPOCH + web_time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(crate) fn text(value: &HeaderValue) -> Option<&str> {
    value.to_str().ok().map(str::trim_ascii)
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The largest of a list of numbers, which is what a proxy makes of a repeated header.
pub(crate) fn longest(list: &str, units_per_second: f64) -> Option<Duration> {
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
