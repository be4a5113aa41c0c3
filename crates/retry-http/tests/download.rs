//! A download's decisions, case by case.

use http::{HeaderMap, StatusCode};
use retry_http::Rules;
use retry_http::integration::Decision::{self, *};
use retry_http::integration::{ContentRange, Download, DownloadOptions, Head};

type Pairs<'a> = &'a [(&'static str, &'a str)];

const TAG: (&str, &str) = ("etag", "\"a\"");
const TEN: (&str, &str) = ("content-length", "10");
const SIX: (&str, &str) = ("content-length", "6");
const REST: (&str, &str) = ("content-range", "bytes 4-9/10");
const GZIP: (&str, &str) = ("content-encoding", "gzip");
const MODIFIED: (&str, &str) = ("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");
const LATER: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:38 GMT");
const URL: &str = "http://a.example/get?id=a";

fn reply(download: &mut Download, status: u16, url: &str, pairs: Pairs) -> Decision {
    let headers = pairs.iter().map(|(name, text)| (name.parse().unwrap(), text.parse().unwrap()));
    let (status, headers) = (StatusCode::from_u16(status).unwrap(), &HeaderMap::from_iter(headers));
    let failure = Rules::standard().classify_status(status, headers);
    download.on_reply(&Head { status, headers, url, failure })
}

/// A download that began with `first`, and broke off after four bytes.
fn cut(client_decodes: bool, first: Pairs) -> Download {
    let mut download =
        Download::new(DownloadOptions { is_get: true, client_decodes, ..Default::default() });
    assert_eq!(reply(&mut download, 200, URL, first), Replace);
    download.on_bytes(4).unwrap();
    assert!(!download.on_reply_end(false));
    download
}

#[test]
fn content_range_is_read_strictly() {
    let read = |text| ContentRange::parse(text).map(|range| (range.start, range.end, range.total));
    assert_eq!(
        ["bytes 0-0/1", " Bytes 10-19/* "].map(read),
        [Some((0, 1, Some(1))), Some((10, 20, None))]
    );
    let too_large = "bytes 0-18446744073709551615/*";
    for text in [
        "bytes 5-4/9",
        "bytes 0-9/9",
        "bytes */9",
        "items 0-1/9",
        "bytes +0-1/9",
        too_large,
        "bytes 0-1",
        "",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn only_a_strong_validator_allows_a_range() {
    let cases: [(Pairs, _); 7] = [
        (&[TAG, MODIFIED, LATER], Some(TAG.1)),
        (&[MODIFIED, LATER], Some(MODIFIED.1)),
        (&[("etag", "unquoted"), MODIFIED, LATER], Some(MODIFIED.1)),
        (&[("etag", "\"open"), TEN], None),
        (&[("etag", "W/\"a\""), MODIFIED, LATER], None),
        (&[MODIFIED, ("date", MODIFIED.1)], None),
        (&[MODIFIED], None),
    ];
    for (first, if_range) in cases {
        let headers = cut(false, first).range_headers();
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap());
        assert_eq!((text("if-range"), text("range")), (if_range, if_range.and(Some("bytes=4-"))));
    }
}

#[test]
fn a_body_that_may_have_been_decoded_is_never_resumed() {
    assert!(!cut(true, &[TAG]).can_resume());
    assert_eq!(reply(&mut cut(true, &[TAG, TEN]), 206, URL, &[TAG, REST]), StartOver);
    assert_eq!(reply(&mut cut(true, &[TAG, TEN]), 206, URL, &[TAG, REST, SIX]), Append);
}

#[test]
fn a_reply_to_a_range_is_used_only_with_proof() {
    let range = |text| ("content-range", text);
    let cases: [(Pairs, u16, Pairs, Decision); 26] = [
        (&[TAG, TEN], 206, &[TAG, REST], Append),
        (&[TAG, TEN], 206, &[TAG, range("bytes 4-9/*")], Append),
        (&[TAG, TEN], 206, &[TAG, range("bytes 4-6/10"), ("content-length", "3")], Append),
        (&[TAG], 206, &[TAG, REST], Append),
        (&[MODIFIED, LATER, TEN], 206, &[REST], Append),
        (&[TAG, TEN, GZIP], 206, &[TAG, REST], Append),
        (&[TAG], 206, &[TAG, range("bytes 4-9/*"), SIX], StartOver),
        (&[TAG, TEN], 206, &[TAG, range("bytes 4-10/*")], StartOver),
        (&[TAG, TEN], 206, &[TAG, range("bytes 3-9/10")], StartOver),
        (&[TAG, TEN], 206, &[TAG, range("bytes 4-9/11")], StartOver),
        (&[TAG, TEN], 206, &[TAG, REST, range("bytes 3-8/10")], StartOver),
        (&[TAG, TEN], 206, &[TAG, REST, TEN], StartOver),
        (&[TAG, TEN], 206, &[TAG, REST, GZIP], StartOver),
        (&[TAG, TEN], 206, &[("etag", "\"b\""), REST], StartOver),
        (&[TAG, TEN], 206, &[REST], StartOver),
        (&[TAG, TEN], 206, &[TAG], StartOver),
        (&[TAG, TEN], 200, &[TAG, TEN], Replace),
        (&[TAG, TEN], 200, &[TAG, REST, SIX], StartOver),
        (&[TAG, TEN], 200, &[SIX], StartOver),
        (&[TAG, TEN], 202, &[], StartOver),
        (&[TAG, TEN], 204, &[], StartOver),
        (&[TAG, TEN], 404, &[], StartOver),
        (&[TAG, TEN], 412, &[], StartOver),
        (&[TAG, TEN], 416, &[], StartOver),
        (&[TAG, TEN], 429, &[], Fail),
        (&[TAG, TEN], 503, &[], Fail),
    ];
    for (first, status, second, expected) in cases {
        let mut download = cut(false, first);
        assert_eq!(reply(&mut download, status, URL, second), expected, "{status} {second:?}");
        assert_eq!(download.can_resume(), matches!(expected, Append | Fail));
    }
}

#[test]
fn a_date_holds_for_one_url_and_a_tag_for_any_signature() {
    let signed = "http://a.example/get?id=a&X-Amz-Signature=2";
    assert_eq!(
        reply(&mut cut(false, &[MODIFIED, LATER, TEN]), 206, signed, &[MODIFIED, REST]),
        StartOver
    );
    for (url, expected) in [
        (signed, Append),
        ("http://a.example/get?id=b", StartOver),
        ("http://a.example/b", StartOver),
        ("http://b.example/get", StartOver),
    ] {
        assert_eq!(reply(&mut cut(false, &[TAG, TEN]), 206, url, &[TAG, REST]), expected);
    }
}

#[test]
fn a_reply_is_whole_only_if_nothing_says_otherwise() {
    let html = ("content-type", "text/html");
    let cases: [(Pairs, u16, Pairs, bool); 11] = [
        (&[TAG, TEN], 200, &[("etag", "\"b\""), SIX], true),
        (&[TEN], 200, &[SIX], true),
        (&[TEN], 200, &[("content-range", "rows 0-24/319"), SIX], true),
        (&[TEN], 206, &[("content-range", "bytes 0-9/10"), TEN], true),
        (&[TAG, TEN], 200, &[TAG, SIX], false),
        (&[TAG, TEN], 200, &[SIX], false),
        (&[TEN], 200, &[REST, SIX], false),
        (&[TEN], 200, &[("content-range", "bytes 0-9/10"), SIX], false),
        (&[TEN, ("content-type", "image/png")], 200, &[html, SIX], false),
        (&[TEN], 202, &[], false),
        (&[TEN], 204, &[], false),
    ];
    for (first, status, second, is_whole) in cases {
        let mut download = cut(false, first);
        reply(&mut download, 416, URL, &[]);
        let decision = reply(&mut download, status, URL, second);
        assert!(
            matches!((decision, is_whole), (Replace, true) | (Invalid(_), false)),
            "{second:?}"
        );
    }
}

#[test]
fn a_login_page_does_not_replace_a_download() {
    let mut download = cut(false, &[TAG, TEN]);
    let replies = [(); 2].map(|()| reply(&mut download, 200, "http://a.example/login", &[SIX]));
    assert!(matches!(replies, [StartOver, Invalid(_)]));
}
