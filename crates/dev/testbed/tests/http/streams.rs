//! Streamed replies and server-sent events.

use futures_util::{Stream, StreamExt};
use retry_reqwest::*;
use testbed::{Ending, Reply, Server};

use super::api::{api, builder};
use super::{IMPATIENT, QUICK};

fn sse(body: impl Into<String>) -> Reply {
    Reply::ok(body.into()).header("content-type", "Text/Event-Stream; charset=utf-8")
}

/// Each event's data, and the error that ended the stream.
async fn read(
    opening: impl Future<
        Output = Result<
            http::Response<impl Stream<Item = Result<ServerEvent, ApiError>> + Send>,
            ApiError,
        >,
    > + Send
    + 'static,
) -> (Vec<String>, Option<ApiError>) {
    let items = tokio::spawn(async move {
        match opening.await {
            Ok(response) => response.into_body().collect().await,
            Err(error) => vec![Err(error)],
        }
    });
    let items = items.await.unwrap();
    let data = Vec::from_iter(items.iter().flatten().map(|event| event.data.clone()));
    (data, items.into_iter().find_map(Result::err))
}

fn last_ids(server: &Server) -> Vec<String> {
    let id = |seen: &testbed::Seen| Some(seen.headers.get("last-event-id")?.to_str().ok()?.into());
    server.seen().iter().map(|seen| id(seen).unwrap_or("-".into())).collect()
}

fn unless_error(event: &ServerEvent) -> Commit {
    match &*event.name {
        "start" => Commit::NotYet,
        "error" => Commit::Fail(Failure::transient(Kind::Server).not_applied()),
        _ => Commit::Yes,
    }
}

#[tokio::test]
async fn a_get_resumes_from_its_last_id_with_fresh_attempts_and_ends_at_a_204() {
    let server = Server::script([
        sse("\u{feff}id: 1\rdata: a\r\ndata: b\n\nid: 9\ndata: unfinished").ending(Ending::Cut),
        Reply::status(503),
        sse("data: c\n\n"),
        Reply::Reset,
        sse("id: 2\ndata: d\n\n").ending(Ending::Stall),
        sse(": ping\n\nid: 3\n\n"),
        sse("id\ndata: e\n\n"),
        Reply::status(204),
    ]);
    let request = api(QUICK).get(server.url("/")).header("last-event-id", "0");
    let (data, error) = read(request.idle_timeout(millis(500)).events()).await;
    assert!(data == ["a\nb", "c", "d", "e"] && error.is_none(), "{data:?} {error:?}");
    assert_eq!(last_ids(&server), ["0", "1", "1", "1", "1", "2", "3", "-"]);
    assert_eq!(server.seen()[0].headers["accept"], "text/event-stream");
}

#[tokio::test]
async fn connections_with_no_event_use_up_the_attempts() {
    let server = Server::script([sse("data: a\n\n"), sse(": ping\n\n")]);
    let (data, error) = read(api(QUICK).get(server.url("/")).events()).await;
    assert_eq!((data.len(), error.unwrap().stop_reason()), (1, StopReason::Attempts));
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn the_retry_field_sets_the_wait_even_past_the_schedule_or_the_worst_case() {
    let slow = Policy::new().backoff(Backoff::constant(secs(50)));
    let brief = Policy::new().backoff(Backoff::constant(millis(2))).attempt_timeout(millis(400));
    for (policy, wait) in [(slow, 0), (slow, 300), (brief, 1500)] {
        let server =
            Server::script([sse(format!("retry: {wait}\ndata: a\n\n")), Reply::status(204)]);
        assert!(read(api(policy).get(server.url("/")).events()).await.1.is_none());
        let gap = server.seen()[1].at - server.seen()[0].at;
        assert!(gap >= millis(wait.max(100)) && gap < secs(20), "{gap:?}");
    }
}

#[tokio::test]
async fn a_post_is_never_replayed_and_a_break_is_an_error() {
    let api = builder(QUICK).rules(Rules::web_api()).build().unwrap();
    for (reply, events, fails) in [
        (sse("data: a\n\n: bye\n"), 1, false),
        (sse("data: a\n\n").ending(Ending::Cut), 1, true),
        (sse("data: a\n\ndata: b"), 1, true),
        (sse(": ping\n\n").ending(Ending::Cut), 0, true),
        (sse("event: error\ndata: x\n\n"), 0, true),
    ] {
        let server = Server::script([Reply::status(529), reply]);
        let (data, error) = read(api.post(server.url("/")).events_when(unless_error)).await;
        assert_eq!((data.len(), error.is_some(), server.count()), (events, fails, 2), "{error:?}");
        assert!(error.is_none_or(|error| error.may_have_applied()));
    }
}

#[tokio::test]
async fn a_repeatable_request_is_retried_until_its_test_accepts_and_never_after() {
    let server = Server::script([
        sse(": ping\n\nevent: start\nid: 1\ndata: lost\n\nevent: error\ndata: busy\n\n"),
        sse("event: start\ndata: lost\n\n").ending(Ending::Cut),
        sse("event: start\ndata: a\n\ndata: b\n\nevent: error\ndata: c\n\n").ending(Ending::Cut),
    ]);
    let request = api(QUICK.max_attempts(9)).post(server.url("/")).mark(Mark::Retryable);
    let (data, error) = read(request.events_when(unless_error)).await;
    assert_eq!(data, ["a", "b", "c"]);
    assert_eq!((error.unwrap().stop_reason(), server.count()), (StopReason::NotResumable, 3));
}

#[tokio::test]
async fn events_that_a_test_discarded_are_asked_for_again() {
    let server = Server::script([
        sse("id: 1\ndata: a\n\n"),
        sse(
            "event: start\nid: 2\ndata: b\n\nevent: error\nid: 3\ndata: {\"error\": {\"code\": \"busy\"}}\n\n",
        ),
    ]);
    let (data, error) = read(api(QUICK).get(server.url("/")).events_when(unless_error)).await;
    assert!(data == ["a"] && last_ids(&server) == ["-", "1", "1"]);
    assert_eq!(error.unwrap().code(), Some("busy"));
}

#[tokio::test]
async fn a_wrong_type_or_an_event_over_the_limit_is_invalid() {
    let api = builder(QUICK).body_limits(BodyLimits::new().event(8)).build().unwrap();
    for (reply, events, says) in [
        (Reply::ok("data: a\n\n").header("content-type", "text/html"), 0, "text/event-stream"),
        (Reply::ok("data: a\n\n"), 0, "text/event-stream"),
        (sse("data: 12345678\n\ndata: 123456789").ending(Ending::Stall), 1, "BodyLimits::event"),
    ] {
        let server = Server::script([reply]);
        let (data, error) = read(api.get(server.url("/")).events()).await;
        let error = error.unwrap();
        assert_eq!((data.len(), error.kind(), server.count()), (events, Kind::InvalidResponse, 1));
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[tokio::test]
async fn the_head_a_silence_and_the_first_item_each_have_their_own_limit() {
    let api = api(Policy::new().max_attempts(1).attempt_timeout(millis(400)));
    let slow = Server::script([sse("data: a\n\n").ending(Ending::Repeat(2, millis(600)))]);
    let (data, error) = read(api.post(slow.url("/")).events()).await;
    assert!(data.len() == 2 && error.is_none(), "{error:?}");

    let pings = sse(": ping\n\n").ending(Ending::Repeat(10_000, millis(10)));
    for (reply, policy, says) in [
        (Reply::Stall, Policy::new(), "`attempt_timeout`"),
        (sse(": ping\n\n").ending(Ending::Stall), Policy::new(), "`idle_timeout`"),
        (pings, Policy::new().deadline(secs(1)), "`deadline`"),
    ] {
        let server = Server::script([reply]);
        let request = api.post(server.url("/")).policy(policy).idle_timeout(millis(700));
        let error = read(request.events()).await.1.unwrap();
        let text = error.to_string();
        assert!(error.kind() == Kind::Timeout && text.contains(says), "{text}");
        assert_eq!(text.contains("`attempt_timeout`"), says == "`attempt_timeout`", "{text}");
    }
}

#[tokio::test]
async fn cancelling_ends_a_stream_that_is_waiting() {
    let server = Server::script([sse("data: a\n\n").ending(Ending::Stall)]);
    let request = api(QUICK).get(server.url("/")).cancel_on(tokio::time::sleep(secs(1)));
    let (data, error) = read(request.events()).await;
    assert_eq!((data.len(), error.unwrap().kind(), server.count()), (1, Kind::Aborted, 1));
}

#[tokio::test]
async fn raw_bytes_are_retried_until_the_test_accepts_them() {
    let server = Server::script([
        Reply::ok("\n").ending(Ending::Cut),
        Reply::ok("\nerror"),
        Reply::ok("\n{}").ending(Ending::Twice(millis(5))),
        Reply::ok("ab").ending(Ending::Cut),
    ]);
    let test = |so_far: &[u8]| match so_far.trim_ascii_start().first() {
        None => Commit::NotYet,
        Some(b'{') => Commit::Yes,
        Some(_) => Commit::Fail(Failure::transient(Kind::Server)),
    };
    let opening = api(IMPATIENT).get(server.url("/")).stream_when(test);
    let body = tokio::spawn(opening).await.unwrap().unwrap().into_body();
    assert_eq!(body.map(Result::unwrap).collect::<Vec<_>>().await.concat(), b"\n{}\n{}");

    let mut body = api(QUICK).get(server.url("/")).stream().await.unwrap().into_body();
    assert_eq!(body.next().await.unwrap().unwrap(), "ab");
    assert_eq!(body.next().await.unwrap().unwrap_err().kind(), Kind::Network);
    assert!(body.next().await.is_none() && server.count() == 4);
}
