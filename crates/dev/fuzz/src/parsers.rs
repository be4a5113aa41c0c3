//! Gives each input to everything of ours that reads a server's or a user's text.

#![no_main]

use std::time::UNIX_EPOCH;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use retry_core::{Failure, Instant, Step};
use retry_http::integration::{ContentRange, Decision, Download, DownloadOptions, Head};
use retry_http::{Config, Envelope, parse_hint};

const HEADERS: [&str; 8] = [
    "retry-after",
    "date",
    "retry-after-ms",
    "content-range",
    "content-length",
    "etag",
    "last-modified",
    "content-type",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Each line is one header's value.
    let lines = HEADERS.into_iter().zip(bytes.split(|&byte| byte == b'\n'));
    let headers = lines.filter_map(|(name, line)| {
        Some((HeaderName::from_static(name), HeaderValue::from_bytes(line).ok()?))
    });
    let headers = HeaderMap::from_iter(headers);
    let hint = parse_hint(&headers, || UNIX_EPOCH);
    Envelope::parse(&headers, bytes.rsplit(|&byte| byte == b'\n').next().unwrap_or_default());
    let mut download = Download::new(DownloadOptions { is_get: true, ..Default::default() });
    for status in [StatusCode::OK, StatusCode::PARTIAL_CONTENT] {
        let decision =
            download.on_reply(&Head { status, headers: &headers, url: "", failure: None });
        if matches!(decision, Decision::Append | Decision::Replace) && download.on_bytes(1).is_ok()
        {
            assert!(download.length().is_none_or(|length| download.position() <= length));
        }
    }

    let Ok(text) = std::str::from_utf8(bytes) else { return };
    if let Some(range) = ContentRange::parse(text) {
        assert!(range.start < range.end && range.total.is_none_or(|total| range.end <= total));
    }
    let Some(config) =
        toml::from_str::<Config>(text).ok().or_else(|| serde_json::from_str(text).ok())
    else {
        return;
    };
    let again: Config = toml::from_str(&toml::to_string(&config).unwrap()).unwrap();
    assert_eq!((config.policy, &config.rules), (again.policy, &again.rules));
    assert!(config.policy.to_string().lines().count() < 14);
    let failure = hint.map_or(Failure::timeout(), |hint| Failure::timeout().with_hint(hint));
    let mut machine = config.policy.start(0, Instant::ZERO);
    assert!((0..20).all(|_| machine.on_failure(failure, Instant::ZERO) != Step::Attempt));
});
