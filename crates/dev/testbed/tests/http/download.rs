use std::path::Path;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use retry_reqwest::*;
use testbed::{Ending, Protocol, Reply, Seen, Server};

use super::api::{api, builder, gzip};
use super::{IMPATIENT, QUICK};

pub const V1: &str = "0123456789abcdefghij";
pub const V2: &str = "ZYXWVUTSRQPONMLKJIHG";

pub fn tagged(tag: &str, body: impl Into<Bytes>) -> Reply {
    Reply::ok(body).header("etag", format!("\"{tag}\""))
}

/// The first eight bytes of `V1`, and then a break.
pub fn broken(reply: Reply, ending: Ending) -> Reply {
    reply.body(&V1[..8]).header("content-length", V1.len()).ending(ending)
}

pub fn part(tag: &str, range: &str, body: impl Into<Bytes>) -> Reply {
    Reply::status(206)
        .header("etag", format!("\"{tag}\""))
        .header("content-range", format!("bytes {range}"))
        .body(body)
}

pub fn asked_from(seen: &Seen) -> Option<usize> {
    seen.headers
        .get("range")?
        .to_str()
        .unwrap()
        .strip_prefix("bytes=")?
        .strip_suffix('-')?
        .parse()
        .ok()
}

pub fn files(dir: &Path) -> Vec<String> {
    dir.read_dir()
        .unwrap()
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect()
}

/// Downloads over a file that says "old". Returns the error, and every file in the directory.
pub async fn save(request: ApiRequest<'_, impl Future>) -> (Option<ApiError>, Vec<String>) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("file"), "old").unwrap();
    (request.download_to(dir.path().join("file"), |_| ()).await.err(), files(dir.path()))
}

pub async fn stream(request: ApiRequest<'static>) -> (String, Option<ApiError>) {
    let response = tokio::spawn(request.download()).await.unwrap().unwrap();
    assert!(response.status() == 200 && response.headers().contains_key("date"));
    let items = tokio::spawn(response.into_body().collect::<Vec<_>>()).await.unwrap();
    let bytes = Vec::from_iter(items.iter().flatten().flatten().copied());
    (String::from_utf8(bytes).unwrap(), items.into_iter().find_map(Result::err))
}

#[tokio::test]
async fn a_break_resumes_where_it_left_off() {
    let (first, rest) = (tagged("1", ""), part("1", "8-19/20", &V1[8..]));
    let dated = |reply: Reply| reply.header("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");
    let undated_rest = Reply::status(206).header("content-range", "bytes 8-19/20").body(&V1[8..]);
    let scripts = [
        (vec![broken(first.clone(), Ending::Cut), rest.clone()], vec![None, Some(8)]),
        (vec![broken(first.clone(), Ending::Stall), rest.clone()], vec![None, Some(8)]),
        (vec![tagged("1", &V1[..8]).ending(Ending::Cut), rest.clone()], vec![None, Some(8)]),
        (
            vec![broken(dated(Reply::status(200)), Ending::Cut), dated(undated_rest)],
            vec![None, Some(8)],
        ),
        (
            vec![Reply::Stall, broken(first.clone(), Ending::Cut), Reply::status(503), rest],
            vec![None, None, Some(8), Some(8)],
        ),
        (
            vec![
                broken(first, Ending::Cut),
                part("1", "8-9/20", &V1[8..10]),
                part("1", "10-19/20", &V1[10..]),
            ],
            vec![None, Some(8), Some(10)],
        ),
    ];
    join_all(scripts.map(async |(script, asked)| {
        let (to_file, to_stream) = (Server::script(script.clone()), Server::script(script));
        // A client that can decompress does not resume a body of unknown length.
        let api = builder(IMPATIENT).http(|http| http.no_gzip()).build().unwrap();
        assert_eq!(save(api.get(to_file.url("/"))).await.1, [V1], "{asked:?}");
        assert!(matches!(stream(api.get(to_stream.url("/"))).await, (text, None) if text == V1));
        assert_eq!(Vec::from_iter(to_file.seen().iter().map(asked_from)), asked);
    }))
    .await;
}

#[tokio::test]
async fn without_proof_a_file_starts_over_and_a_stream_fails() {
    let first = broken(tagged("1", ""), Ending::Cut);
    let invalid = (Kind::InvalidResponse, StopReason::Permanent);
    let scripts = [
        (vec![broken(Reply::status(200), Ending::Cut)], (Kind::Network, StopReason::NotResumable)),
        (
            vec![broken(Reply::status(200).header("etag", "W/\"1\""), Ending::Cut)],
            (Kind::Network, StopReason::NotResumable),
        ),
        (vec![first.clone()], invalid),
        (vec![first.clone(), part("2", "8-19/20", &V2[8..])], invalid),
        (vec![first.clone(), part("1", "4-19/20", &V1[4..])], invalid),
        (vec![first.clone(), part("1", "8-29/30", "x".repeat(22))], invalid),
        (vec![first, Reply::status(416)], invalid),
    ];
    join_all(scripts.map(async |(mut script, expected)| {
        // Shorter than what had arrived, so that leftovers would show.
        script.push(tagged("2", &V2[..5]));
        let (to_file, to_stream, api) =
            (Server::script(script.clone()), Server::script(script), api(QUICK));
        assert_eq!(save(api.get(to_file.url("/"))).await.1, [&V2[..5]]);
        let (text, error) = stream(api.get(to_stream.url("/"))).await;
        assert_eq!(
            (&text[..], error.map(|error| (error.kind(), error.stop_reason()))),
            (&V1[..8], Some(expected))
        );
    }))
    .await;
}

#[tokio::test]
async fn a_stored_gzip_is_never_resumed_at_a_decompressed_offset() {
    let text = String::from_iter(
        (0..20_000u64).map(|n| format!("{:x}", retry_core::SplitMix64::new(n).next_u64())),
    );
    let packed = Bytes::from(gzip(text.as_bytes()));
    let server = Server::start(Protocol::Http1, move |seen| {
        let reply = match asked_from(seen) {
            Some(start) => part(
                "1",
                &format!("{start}-{}/{}", packed.len() - 1, packed.len()),
                packed.slice(start..),
            ),
            None if seen.index == 0 => tagged("1", packed.slice(..40_000))
                .header("content-length", packed.len())
                .ending(Ending::Cut),
            None => tagged("1", packed.clone()),
        };
        reply.header("content-encoding", "gzip")
    });
    assert!(save(api(QUICK).get(server.url("/"))).await.1 == [text]);
    assert!(
        server.count() == 2
            && server.seen().iter().all(|seen| seen.headers["accept-encoding"] == "identity")
    );
}

#[tokio::test]
async fn progress_renews_the_attempts_and_nothing_else_does() {
    let byte_by_byte = Server::start(Protocol::Http1, |seen| match asked_from(seen) {
        Some(at) => part("1", &format!("{at}-19/20"), &V1[at..=at])
            .header("content-length", 20 - at)
            .ending(Ending::Cut),
        None => broken(tagged("1", ""), Ending::Cut),
    });
    let further_each_time = Server::start(Protocol::Http1, |seen| {
        Reply::ok(&V1[..2 * seen.index + 2]).header("content-length", 20).ending(Ending::Cut)
    });
    let never_further = Server::script([broken(Reply::status(200), Ending::Cut)]);
    let api = api(QUICK.max_attempts(2));
    assert_eq!(save(api.get(byte_by_byte.url("/"))).await.1, [V1]);
    assert_eq!(save(api.get(further_each_time.url("/"))).await.1, [V1]);
    let (error, files) = save(api.get(never_further.url("/"))).await;
    assert_eq!(
        (error.unwrap().stop_reason(), files, never_further.count()),
        (StopReason::Attempts, vec!["old".into()], 2)
    );
}

#[tokio::test]
async fn a_slow_download_outlasts_the_timeout_even_when_it_starts_over() {
    let slow = |chunks| {
        Reply::ok("ab").header("content-length", 60).ending(Ending::Repeat(chunks, millis(40)))
    };
    let server = Server::script([slow(25), slow(30)]);
    let api =
        builder(Policy::new().backoff(Backoff::constant(millis(1))).attempt_timeout(millis(600)))
            .build()
            .unwrap();
    let (dir, mut progress) = (tempfile::tempdir().unwrap(), Vec::new());
    let saved = api
        .get(server.url("/"))
        .download_to(dir.path().join("new"), |at| progress.push((at.bytes, at.total)));
    assert_eq!((saved.await.unwrap(), files(dir.path())), (60, vec!["ab".repeat(30)]));
    assert!(progress.is_sorted() && progress.last() == Some(&(60, Some(60))));
}

#[tokio::test]
async fn a_restart_that_begins_late_has_the_whole_timeout_between_chunks() {
    let reply = |body, ending| Reply::ok(body).header("content-length", 4).ending(ending);
    let server = Server::script([reply("aba", Ending::Cut), reply("ab", Ending::Twice(secs(2)))]);
    // The restart spends two of its three seconds before it is sent.
    let api = api(QUICK.max_attempts(2).attempt_timeout(secs(3)));
    let request = api.get(server.url("/")).rebuild(|request, attempt| async move {
        tokio::time::sleep(secs(if attempt.number() == 1 { 0 } else { 2 })).await;
        Ok(request)
    });
    assert_eq!((save(request).await.1, server.count()), (vec!["abab".into()], 2));
}

#[tokio::test]
async fn a_deadline_ends_a_restart_that_only_drips() {
    let whole = |reply: Reply| reply.header("content-length", 10_000);
    let first = whole(Reply::ok("a".repeat(9000))).ending(Ending::Cut);
    let server =
        Server::script([first, whole(Reply::ok("a")).ending(Ending::Repeat(10_000, millis(40)))]);
    let (error, files) = save(api(QUICK.deadline(secs(2))).get(server.url("/"))).await;
    assert_eq!((error.unwrap().stop_reason(), files), (StopReason::Deadline, vec!["old".into()]));
}

#[tokio::test]
async fn a_hint_leaves_a_download_less_time_for_what_follows() {
    // The worst case is three attempts and two waits of a second each. After the hint, no wait fits.
    let policy = Policy::new()
        .backoff(Backoff::constant(secs(1)))
        .jitter(Jitter::None)
        .attempt_timeout(secs(1));
    let server = Server::script([Reply::status(503).header("retry-after", 4), Reply::status(503)]);
    let mut left = Vec::new();
    let request = api(policy).get(server.url("/")).rebuild(|request, attempt| {
        left.extend(attempt.time_left());
        async { Ok(request) }
    });
    let error = save(request).await.0.unwrap();
    assert_eq!(error.stop_reason(), StopReason::Deadline);
    assert!(
        error.attempts() <= 2 && left[0] == secs(1) && left[1..].iter().all(|&left| left < secs(1))
    );
}

#[tokio::test]
async fn a_failure_or_a_cancellation_leaves_the_old_file_and_nothing_else() {
    let api = builder(IMPATIENT).http(|http| http.no_gzip()).build().unwrap();
    let first = broken(tagged("1", ""), Ending::Cut);
    let too_long = part("1", "8-19/20", "x".repeat(13)).ending(Ending::Cut);
    for (script, kind) in [
        (vec![Reply::status(404).body("no").ending(Ending::Stall)], Kind::NotFound),
        (vec![part("1", "0-7/20", &V1[..8])], Kind::InvalidResponse),
        (vec![first.clone(), too_long], Kind::InvalidResponse),
        (vec![first.clone(), Reply::status(503)], Kind::Server),
    ] {
        let server = Server::script(script);
        let (error, files) = save(api.get(server.url("/"))).await;
        assert_eq!((error.unwrap().kind(), files), (kind, vec!["old".into()]));
    }
    let server = Server::script([first]);
    assert_eq!(
        save(api.post(server.url("/"))).await.0.unwrap().stop_reason(),
        StopReason::NotIdempotent
    );

    let server = Server::script([Reply::ok("a").ending(Ending::Repeat(usize::MAX, millis(5)))]);
    let (error, files) =
        save(api.get(server.url("/")).cancel_on(tokio::time::sleep(millis(100)))).await;
    assert_eq!((error.unwrap().kind(), files), (Kind::Aborted, vec!["old".into()]));
}

#[tokio::test]
async fn the_rules_and_the_worst_case_hold_for_downloads_too() {
    let server = Server::script([Reply::status(202).body("pending"), Reply::ok("ready")]);
    let patient = builder(QUICK)
        .rules(Rules::standard().status(http::StatusCode::ACCEPTED, true))
        .build()
        .unwrap();
    assert_eq!(save(patient.get(server.url("/"))).await.1, ["ready"]);

    let server = Server::script([Reply::status(503).header("retry-after", 59)]);
    let error = save(api(Policy::new()).get(server.url("/"))).await.0.unwrap();
    assert_eq!((error.stop_reason(), error.attempts()), (StopReason::Hint, 1));
}

#[tokio::test]
async fn a_redirect_to_another_file_is_not_resumed_even_with_the_same_tag() {
    let server = Server::start(Protocol::Http1, |seen| match (seen.uri.path(), asked_from(seen)) {
        ("/latest", _) => {
            Reply::status(302).header("location", if seen.index == 0 { "/v1" } else { "/v2" })
        }
        ("/v1", _) => broken(tagged("1", ""), Ending::Cut),
        (_, Some(_)) => part("1", "8-19/20", &V2[8..]),
        (_, None) => tagged("1", V2),
    });
    assert_eq!(save(api(QUICK).get(server.url("/latest"))).await.1, [V2]);
}

#[tokio::test]
async fn a_breaker_that_opens_meanwhile_does_not_hide_a_cancellation() {
    let server = Server::script([Reply::ok("a").ending(Ending::Stall), Reply::status(501)]);
    let api = builder(QUICK).breaker(Breaker::new().min_calls(1)).build().unwrap();
    let open_the_breaker = async {
        server.until_seen(1).await;
        tokio::time::sleep(millis(200)).await;
        api.get(server.url("/")).bytes().await
    };
    assert_eq!(
        save(api.get(server.url("/")).cancel_on(open_the_breaker)).await.0.unwrap().kind(),
        Kind::Aborted
    );
}

#[tokio::test]
async fn a_stream_begins_with_its_status_and_may_be_empty() {
    let (server, api) = (Server::script([Reply::status(404), Reply::ok("")]), api(QUICK));
    assert_eq!(api.get(server.url("/")).download().await.err().unwrap().kind(), Kind::NotFound);
    assert!(
        matches!(stream(api.get(server.url("/"))).await, (text, None) if text.is_empty() && server.count() == 2)
    );
}

#[tokio::test]
async fn a_hundred_downloads_survive_one_stall_under_the_default_budget() {
    let began = std::time::Instant::now();
    let server = Server::start(Protocol::Http1, move |seen| match asked_from(seen) {
        None => broken(tagged("1", ""), Ending::Stall),
        Some(_) if began.elapsed() < secs(3) => Reply::Stall,
        Some(_) => part("1", "8-19/20", &V1[8..]),
    });
    let api = api(Policy::new().max_attempts(20).attempt_timeout(secs(1)));
    for (error, files) in join_all((0..100).map(|_| save(api.get(server.url("/"))))).await {
        assert!(error.is_none() && files == [V1], "{error:?}");
    }
}
