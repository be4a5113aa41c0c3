//! Replies to a resumed download that look right and are not, or look wrong and are right.

use bytes::Bytes;
use futures_util::future::join_all;
use retry_reqwest::*;
use testbed::{Ending, Protocol, Reply, Server};

use super::api::{api, gzip};
use super::download::{V1, V2, asked_from, broken, part, save, stream, tagged};
use super::{IMPATIENT, QUICK};

const DATE: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

#[tokio::test]
async fn a_reply_that_is_not_the_rest_makes_a_file_start_over() {
    let slice = tagged("1", &V1[8..]);
    let labelled = slice.clone().header("content-range", "bytes 8-19/20");
    let replies = [202, 204, 404, 412].map(Reply::status).into_iter().chain([slice, labelled]);
    join_all(replies.map(async |reply| {
        let first = broken(tagged("1", ""), Ending::Cut);
        let recovers = Server::script([first.clone(), reply.clone(), tagged("1", V1)]);
        assert_eq!(save(api(QUICK).get(recovers.url("/"))).await.1, [V1], "{reply:?}");
        assert_eq!(Vec::from_iter(recovers.seen().iter().map(asked_from)), [None, Some(8), None]);

        let [persists, to_stream] = [(); 2].map(|()| Server::script([first.clone(), reply.clone()]));
        let (error, files) = save(api(QUICK).get(persists.url("/"))).await;
        assert!(error.is_some() && files == ["old"], "{reply:?}");
        assert!(matches!(stream(api(QUICK).get(to_stream.url("/"))).await, (text, Some(_)) if text == V1[..8]));
    }))
    .await;
}

#[tokio::test]
async fn a_202_or_204_never_replaces_a_file_but_a_stream_shows_it() {
    for status in [202, 204] {
        let server = Server::script([Reply::status(status)]);
        let (error, files) = save(api(QUICK).get(server.url("/"))).await;
        assert_eq!(
            (error.unwrap().status().unwrap().as_u16(), files),
            (status, vec!["old".into()])
        );
        assert_eq!(api(QUICK).get(server.url("/")).download().await.unwrap().status(), status);
    }
    let server = Server::script([Reply::ok("body")]);
    assert_eq!(save(api(QUICK).head(server.url("/"))).await.1, ["old"]);
}

#[tokio::test]
async fn raw_gzip_is_never_appended_to_decoded_text() {
    let text = String::from_iter(
        (0..20_000).map(|n| format!("{:x}", retry_core::SplitMix64::new(n).next_u64())),
    );
    let packed = Bytes::from(gzip(text.as_bytes()));
    let server = Server::start(Protocol::Http1, move |seen| {
        let whole = tagged("1", packed.clone()).header("content-encoding", "gzip");
        match asked_from(seen) {
            Some(start) => part(
                "1",
                &format!("{start}-{}/{}", packed.len() - 1, packed.len()),
                packed.slice(start..),
            ),
            None if seen.index == 0 => whole
                .body(packed.slice(..40_000))
                .header("content-length", packed.len())
                .ending(Ending::Cut),
            None => whole,
        }
    });
    assert!(save(api(QUICK).get(server.url("/"))).await.1 == [text]);
}

#[tokio::test]
async fn a_new_query_resumes_under_a_tag_and_not_under_a_date() {
    for (validator, rest, expected) in
        [(("etag", "\"1\""), V1, V1), (("last-modified", DATE), V2, V2)]
    {
        let server = Server::start(Protocol::Http1, move |seen| {
            let reply = match (seen.uri.query(), asked_from(seen)) {
                (None, _) => {
                    Reply::status(302).header("location", format!("/get?sig={}", seen.index.min(1)))
                }
                (Some("sig=0"), _) => broken(Reply::status(200), Ending::Cut),
                (_, Some(_)) => {
                    Reply::status(206).header("content-range", "bytes 8-19/20").body(&rest[8..])
                }
                (_, None) => Reply::ok(V2),
            };
            reply.header(validator.0, validator.1)
        });
        assert_eq!(save(api(QUICK).get(server.url("/latest"))).await.1, [expected]);
    }
}

#[tokio::test]
async fn a_strong_date_resumes_beside_a_malformed_tag_and_need_not_be_repeated() {
    let first = Reply::status(200).header("last-modified", DATE).header("etag", "unquoted");
    let rest = Reply::status(206).header("content-range", "bytes 8-19/20").body(&V1[8..]);
    let server = Server::script([broken(first, Ending::Cut), rest]);
    assert!(matches!(stream(api(QUICK).get(server.url("/"))).await, (text, None) if text == V1));
    assert_eq!(server.seen()[1].headers["if-range"], DATE);
}

#[tokio::test]
async fn a_stall_counts_towards_the_deadline_and_the_reported_time() {
    let long = QUICK.attempt_timeout(secs(50)).deadline(millis(700));
    for (policy, limit) in
        [(long, "`deadline` is 700ms"), (IMPATIENT.max_attempts(1), "`attempt_timeout` is 400ms")]
    {
        let (server, began) =
            (Server::script([broken(tagged("1", ""), Ending::Stall)]), std::time::Instant::now());
        let (sender, reports) = std::sync::mpsc::channel();
        let api = super::api::builder(policy).observe(move |event: &Event<ApiError>| {
            if let Event::Stop { report, .. } = event {
                sender.send(report.elapsed()).unwrap();
            }
        });
        let error = save(api.build().unwrap().get(server.url("/"))).await.0.unwrap();
        assert!(error.to_string().contains(limit) && began.elapsed() < secs(30), "{error}");
        assert!((millis(400)..began.elapsed()).contains(&reports.try_iter().last().unwrap()));
    }
}

#[tokio::test]
async fn a_server_that_sends_the_rest_in_short_parts_causes_no_retry() {
    let server = Server::start(Protocol::Http1, |seen| match asked_from(seen) {
        Some(at) => part("1", &format!("{at}-{}/20", at + 1), &V1[at..at + 2]),
        None => broken(tagged("1", ""), Ending::Cut),
    });
    let mut retries = 0;
    assert_eq!(save(api(QUICK).get(server.url("/")).on_retry(|_| retries += 1)).await.1, [V1]);
    assert_eq!((retries, server.count()), (1, 7));
}
