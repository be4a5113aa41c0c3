//! The headers in which servers tell how much of a rate limit is left.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue};
use sfv::{BareItem, Dictionary, Item, List, ListEntry, Parser};

use crate::hint::{longest, text};

/// What is left of one rate limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub remaining: u64,
    pub reset: Option<Duration>,
    /// It counts requests, and gets none back before the reset. Otherwise it counts something
    /// else, or refills all the time.
    pub is_window: bool,
}

/// The header of what remains, those of the reset by preference, and whether it is a window.
const VENDORS: [(&str, &[&str], bool); 9] = [
    // GitHub, Discord and many more.
    ("x-ratelimit-remaining", &["x-ratelimit-reset-after", "x-ratelimit-reset"], true),
    ("x-rate-limit-remaining", &["x-rate-limit-reset"], true),
    // The IETF's early drafts.
    ("ratelimit-remaining", &["ratelimit-reset"], true),
    // OpenAI.
    ("x-ratelimit-remaining-requests", &["x-ratelimit-reset-requests"], false),
    ("x-ratelimit-remaining-tokens", &["x-ratelimit-reset-tokens"], false),
    ("anthropic-ratelimit-requests-remaining", &["anthropic-ratelimit-requests-reset"], false),
    ("anthropic-ratelimit-tokens-remaining", &["anthropic-ratelimit-tokens-reset"], false),
    (
        "anthropic-ratelimit-input-tokens-remaining",
        &["anthropic-ratelimit-input-tokens-reset"],
        false,
    ),
    (
        "anthropic-ratelimit-output-tokens-remaining",
        &["anthropic-ratelimit-output-tokens-reset"],
        false,
    ),
];

/// Every limit that the headers describe. `sent` gives the server's time.
pub(crate) fn quotas(headers: &HeaderMap, sent: impl Fn() -> SystemTime) -> Vec<Quota> {
    let get = |name: &str| text(headers.get(name)?);
    let vendors = VENDORS.iter().filter_map(|&(remaining, resets, is_window)| {
        let remaining = get(remaining)?.parse::<f64>().ok().filter(|count| *count >= 0.0)? as u64;
        let reset = resets.iter().find_map(|&name| parse_reset(get(name)?, &sent));
        Some(Quota { remaining, reset, is_window })
    });
    vendors.chain(headers.get_all("ratelimit").iter().flat_map(standard)).collect()
}

/// Reads a list of `"name";r=50;t=30`, or draft 7's `remaining=50, reset=30`.
fn standard(value: &HeaderValue) -> Vec<Quota> {
    let number = |value: Option<&BareItem>| u64::try_from(value?.as_integer()?).ok();
    let quota = |remaining: Option<u64>, reset: Option<u64>| {
        Some(Quota {
            remaining: remaining?,
            reset: reset.map(Duration::from_secs),
            is_window: true,
        })
    };
    if let Ok(list) = Parser::new(value).parse::<List>() {
        let items = list.iter().filter_map(item).map(|item| &item.params);
        return items
            .filter_map(|item| quota(number(item.get("r")), number(item.get("t"))))
            .collect();
    }
    let members = Parser::new(value).parse::<Dictionary>().unwrap_or_default();
    let member = |key| number(members.get(key).and_then(item).map(|item| &item.bare_item));
    Vec::from_iter(quota(member("remaining"), member("reset")))
}

fn item(entry: &ListEntry) -> Option<&Item> {
    if let ListEntry::Item(item) = entry { Some(item) } else { None }
}

/// Reads seconds, a Unix time in seconds or milliseconds, a duration such as `6m0s`, or a date.
fn parse_reset(value: &str, sent: impl Fn() -> SystemTime) -> Option<Duration> {
    let Some(number) = longest(value, 1.0) else {
        let date =
            || humantime::parse_rfc3339(value).ok().or(httpdate::parse_http_date(value).ok());
        let until_date = || Some(date()?.duration_since(sent()).unwrap_or_default());
        return humantime::parse_duration(value).ok().or_else(until_date);
    };
    let since_epoch = || sent().duration_since(UNIX_EPOCH).unwrap_or_default();
    Some(match number.as_secs() {
        // No wait is as long as ten years, and no server's clock is that close to 1970.
        ..315_360_000 => number,
        315_360_000..315_360_000_000 => number.saturating_sub(since_epoch()),
        _ => (number / 1000).saturating_sub(since_epoch()),
    })
}
