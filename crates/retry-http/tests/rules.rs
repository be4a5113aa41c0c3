//! The rules and parsers, with no network.

use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use retry_core::{Failure, Jitter, Kind, Policy, millis, secs};
use retry_http::integration::{Collector, Origin, PerOrigin};
use retry_http::*;

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).unwrap();
    pairs.iter().map(|(name, text)| (name.parse().unwrap(), value(text))).collect()
}

/// The local clock stands 100 s before the dates below.
fn hint(pairs: &[(&'static str, &str)]) -> Option<Duration> {
    parse_hint(&headers(pairs), || UNIX_EPOCH + secs(784111777 - 100))
}

#[test]
fn retry_after_is_digits_or_a_date() {
    for (text, seconds) in [
        ("0", 0),
        ("1000", 1000),
        ("\t42 ", 42),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 100),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 100),
        ("Sun Nov  6 08:49:37 1994", 100),
        ("Sat, 05 Nov 1994 08:49:37 GMT", 0),
    ] {
        assert_eq!(hint(&[("retry-after", text)]), Some(secs(seconds)), "{text}");
    }
    for (text, wait) in [("2.0", 2000), ("4.25", 4250), ("2,4", 4000), ("4, 2.5", 4000)] {
        assert_eq!(hint(&[("retry-after", text)]), Some(millis(wait)), "{text}");
    }
    assert_eq!(hint(&[("x-ms-retry-after-ms", "1500"), ("retry-after", "9")]), Some(millis(1500)));
    assert_eq!(hint(&[("retry-after", &"9".repeat(40))]), Some(Duration::MAX));
    for text in ["-1", "+1", "²", "", "1.", "1e3", "soon", "1, x", "1,"] {
        assert_eq!(hint(&[("retry-after", text)]), None, "{text}");
    }
    assert_eq!(
        hint(&[("retry-after", "3"), ("retry-after", "9"), ("retry-after", "x")]),
        Some(secs(9))
    );
}

#[test]
fn a_date_is_measured_on_the_servers_clock() {
    let then = ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT");
    assert_eq!(hint(&[then, ("date", "Sun, 06 Nov 1994 08:49:30 GMT")]), Some(secs(7)));
    assert_eq!(hint(&[then, ("date", "yesterday")]), Some(secs(100)));
    let soon = httpdate::fmt_http_date(std::time::SystemTime::now() + secs(1000));
    let failure = Rules::standard()
        .classify_status(StatusCode::BAD_GATEWAY, &headers(&[("retry-after", &soon)]));
    assert!((secs(900)..=secs(1000)).contains(&failure.unwrap().hint().unwrap()));
}

#[test]
fn milliseconds_come_first() {
    let both = |text: &str| hint(&[("retry-after", "9"), ("retry-after-ms", text)]).unwrap();
    assert_eq!((both("250"), both("0.5")), (millis(250), Duration::from_micros(500)));
    assert_eq!(both(&"9".repeat(400)), Duration::MAX);
    for text in ["-1", "NaN", "inf", "1e3", "1.", ".5", ""] {
        assert_eq!(both(text), secs(9), "{text}");
    }
}

#[test]
fn rules_can_be_adjusted() {
    let rules = Rules::default().method(Method::PUT, true).method(Method::GET, false);
    let eligible = |method| rules.eligibility(&method, None) == Eligibility::Always;
    assert_eq!([Method::PUT, Method::GET, Method::HEAD].map(eligible), [true, false, true]);

    let rules =
        rules.status(StatusCode::ACCEPTED, true).status(StatusCode::TOO_MANY_REQUESTS, false);
    let rules =
        rules.status_with_hint(StatusCode::SERVICE_UNAVAILABLE).status(StatusCode::CONFLICT, true);
    let retried = |status: u16| {
        [&[][..], &[("retry-after", "1")]].map(|pairs| {
            rules
                .classify_status(status.try_into().unwrap(), &headers(pairs))
                .map(|f| f.is_retryable())
        })
    };
    assert_eq!([200, 399].map(retried), [[None; 2]; 2]);
    assert_eq!([202, 409].map(retried), [[Some(true); 2]; 2]);
    assert_eq!([429, 501, 999].map(retried), [[Some(false); 2]; 3]);
    assert_eq!(retried(503), [Some(false), Some(true)]);
    assert!(format!("{rules:?}").contains("{202, 408, 409, 500, 502, 504}"));
    assert_eq!(Rules::OPT_IN_POLICY, Policy::new().jitter(Jitter::Full));
}

#[test]
fn keys_go_to_mutations_only_and_an_opt_out_beats_everything() {
    let rules = Rules::opt_in().idempotency_keys(true);
    let eligibility = |method: &str| rules.eligibility(&method.parse().unwrap(), None);
    assert_eq!(
        ["GET", "QUERY", "POST"].map(eligibility),
        [Eligibility::Never, Eligibility::Never, Eligibility::WithKey]
    );
    assert_eq!(
        rules.resend_unprocessed(true).eligibility(&Method::POST, Some(Mark::Once)),
        Eligibility::Never
    );
}

#[test]
fn envelopes_are_read_leniently() {
    let read = |content_type, body: &str| {
        let envelope =
            Envelope::parse(&headers(&[("content-type", content_type)]), body.as_bytes());
        format!("{}/{}", envelope.code.unwrap_or_default(), envelope.message.unwrap_or_default())
    };
    let (json, problem) = ("application/json", "Application/Problem+JSON; charset=utf-8");
    assert_eq!(read(json, "\u{feff}{\"error\": {\"code\": \"A\", \"message\": \"b\"}}"), "A/b");
    assert_eq!(read(json, r#"{"error": {"code": 7, "message": []}}"#), "7/");
    assert_eq!(
        read(problem, r#"{"type": "/out-of-stock", "title": "t", "detail": "d"}"#),
        "/out-of-stock/d"
    );
    assert_eq!(read(problem, r#"{"type": "about:blank", "title": "t", "detail": 1}"#), "/t");
    for body in [
        "",
        "<html>",
        "[]",
        r#"{"error": "text"}"#,
        r#"{"type": "x"}"#,
        r#"{"error": {"code": "A""#,
    ] {
        assert_eq!(read(json, body), "/", "{body}");
    }
}

#[test]
fn a_buried_cause_is_found_and_a_stranger_is_not_retried() {
    let bury = |kind: ErrorKind| io::Error::other(io::Error::other(io::Error::from(kind)));
    assert_eq!(
        classify_error(&bury(ErrorKind::ConnectionReset)),
        Failure::transient(Kind::Network)
    );
    // With no word from the client that it was connecting, a refusal proves nothing.
    assert_eq!(
        classify_error(&bury(ErrorKind::ConnectionRefused)),
        Failure::transient(Kind::Network)
    );
    assert_eq!(classify_error(&bury(ErrorKind::TimedOut)), Failure::timeout());
    assert_eq!(
        classify_error(&bury(ErrorKind::InvalidInput)),
        Failure::permanent(Kind::InvalidResponse)
    );
    for error in
        [bury(ErrorKind::NotFound), bury(ErrorKind::StorageFull), io::Error::other(std::fmt::Error)]
    {
        assert_eq!(classify_error(&error), Failure::permanent(Kind::Unknown));
    }
    let inner =
        retry_core::Retrier::new(Policy::new().deadline(secs(1)), retry_core::MockTimer::auto(), 0);
    let timed_out =
        pollster::block_on(inner.run(std::future::pending::<io::Result<()>>)).unwrap_err();
    assert_eq!(classify_error(&timed_out), Failure::permanent(Kind::Timeout));
}

#[test]
fn a_collector_keeps_to_its_limit() {
    let limits = BodyLimits::default().success(5).error(3);
    assert!(
        Collector::new(limits, true, Some(6)).unwrap_err().to_string().contains("limit of 5 bytes")
    );
    for (success, length, chunks, error, kept) in [
        (true, Some(5), &["ab", "cd", "e"][..], "", "abcde"),
        (true, Some(5), &["ab"], "the response ended early", "ab"),
        (
            false,
            Some(9),
            &["ab", "cd", "e"],
            "the response body is over the limit of 3 bytes",
            "abc",
        ),
    ] {
        let (mut collector, mut chunks) =
            (Collector::new(limits, success, length).unwrap(), chunks.iter());
        let polled =
            collector.poll_collect(|| Poll::Ready(chunks.next().map(|&chunk| Ok(chunk.into()))));
        let Poll::Ready(result) = polled else { panic!("pending") };
        assert!(result.map_or_else(
            |actual| !error.is_empty() && actual.to_string().starts_with(error),
            |()| error.is_empty()
        ));
        assert_eq!(collector.finish(), kept);
    }
}

#[test]
fn origins_differ_by_scheme_host_and_port_only() {
    let origin = |uri: &str| Origin::from(&uri.parse::<http::Uri>().unwrap());
    assert_eq!(origin("https://a.example/x?y"), origin("https://a.example"));
    for other in ["http://a.example", "https://b.example", "https://a.example:444"] {
        assert_ne!(origin("https://a.example"), origin(other));
    }
}

#[test]
fn a_million_origins_take_bounded_memory_and_a_busy_one_is_kept() {
    let (table, busy) = (PerOrigin::default(), Origin::new(true, "busy.example"));
    assert_eq!(table.get(busy), None);
    let used = allocation_counter::measure(|| {
        for host in 0..1_000_000u32 {
            table.get_or_insert(Origin::new(true, &host.to_string()), || host);
            if host % 100 == 0 {
                table.get_or_insert(busy, || host);
            }
        }
    });
    assert!(used.bytes_max < 4 << 20, "{} bytes", used.bytes_max);
    assert_eq!(table.get(busy).as_deref(), Some(&0));
}

#[test]
fn a_limit_that_is_used_up_is_a_hint_by_the_servers_clock() {
    let hint = |lines: &str| {
        let pairs = lines.lines().filter_map(|line| line.split_once(": "));
        let pairs = pairs.chain([("date", "Tue, 14 Nov 2023 22:13:20 GMT")]);
        let pairs = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let hint = parse_hint(&HeaderMap::from_iter(pairs), || unreachable!());
        hint.map(|hint| hint.as_millis())
    };
    let openai = "x-ratelimit-reset-requests: 20ms\nx-ratelimit-reset-tokens: 6m0.5s";
    for (headers, expected) in [
        (r#"ratelimit: "a";r=5;t=90, "b";r=0;t=30"#, Some(30_000)),
        ("ratelimit: \"api\";r=0;t=55\nretry-after: 2", Some(2000)),
        (r#"ratelimit: "api";r=1;t=55"#, None),
        (r#"ratelimit: "api";r=0;t=-5"#, None),
        ("ratelimit: r=0;;", None),
        ("ratelimit: limit=10, remaining=0, reset=4", Some(4000)),
        ("x-ratelimit-remaining: 0\nx-ratelimit-reset: 1700000040", Some(40_000)),
        ("x-ratelimit-remaining: 0\nx-ratelimit-reset: 1700000040000", Some(40_000)),
        ("x-ratelimit-remaining: 0\nx-ratelimit-reset: 1699999999", Some(0)),
        ("x-ratelimit-remaining: 0\nx-ratelimit-reset: 12", Some(12_000)),
        ("x-ratelimit-remaining: 7\nx-ratelimit-reset: 1700000040", None),
        ("x-ratelimit-reset: 1700000040", None),
        (
            "x-ratelimit-remaining: 0\nx-ratelimit-reset: 9\nx-ratelimit-reset-after: 1.25",
            Some(1250),
        ),
        (&format!("{openai}\nx-ratelimit-remaining-requests: 0"), Some(20)),
        (&format!("{openai}\nx-ratelimit-remaining-tokens: 0"), Some(360_500)),
        (
            "anthropic-ratelimit-tokens-remaining: 0\nanthropic-ratelimit-tokens-reset: 2023-11-14T22:13:27Z",
            Some(7000),
        ),
    ] {
        assert_eq!(hint(headers), expected, "{headers}");
    }
}

#[test]
fn only_the_web_api_rules_take_a_403_for_a_throttle() {
    let limited = HeaderMap::from_iter([(http::header::RETRY_AFTER, 5.into())]);
    let verdict = |rules: Rules, headers| {
        let failure = rules.classify_status(StatusCode::FORBIDDEN, headers).unwrap();
        (failure.kind(), failure.is_retryable())
    };
    assert_eq!(verdict(Rules::web_api(), &limited), (Kind::Throttled, true));
    assert_eq!(verdict(Rules::standard(), &limited), (Kind::Auth, false));
    assert_eq!(verdict(Rules::web_api(), &HeaderMap::new()), (Kind::Auth, false));
}
