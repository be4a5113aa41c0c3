//! The `llm` example against a mock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use testbed::{Ending, Protocol, Reply, Server};

use super::{client, complete};

/// The words from `from` to `to`, and the end if that is the sixth.
fn words(from: usize, to: usize) -> Reply {
    let events = String::from_iter((from..to).map(|id| format!("id: {id}\ndata: w{id} \n\n")));
    let (end, ending) = if to == 6 {
        ("event: done\ndata:\n\n", Ending::Complete)
    } else {
        ("data: w", Ending::Cut)
    };
    let reply = Reply::ok(format!(": ping\nretry: 10\n\n{events}{end}")).ending(ending);
    reply.header("content-type", "text/event-stream")
}

#[tokio::test]
async fn completions_stream_through_429s_529s_and_drops_and_each_starts_once() {
    let posts = Arc::new(Mutex::new(HashMap::<_, u32>::new()));
    let counts = posts.clone();
    let server = Server::start(Protocol::Http1, move |seen| {
        assert_eq!(seen.headers["x-api-key"], "k");
        if let Some(id) = seen.headers.get("last-event-id") {
            let next = id.to_str().unwrap().parse::<usize>().unwrap() + 1;
            return words(next, next + 2);
        }
        match counts.lock().unwrap().entry(seen.body.clone()).and_modify(|n| *n += 1).or_insert(1) {
            1 => Reply::status(429).header("retry-after-ms", 50),
            2 => Reply::status(529),
            _ => words(0, 2).header("content-location", "completions/7"),
        }
    });
    let api = client(&server.url("/v1"), "k").unwrap();
    let texts = (0..4).map(async |prompt| {
        let mut text = String::new();
        complete(&api, &prompt.to_string(), |word| text += word).await.map(|()| text).unwrap()
    });
    assert_eq!(join_all(texts).await, ["w0 w1 w2 w3 w4 w5 "; 4]);
    assert_eq!(Vec::from_iter(posts.lock().unwrap().values().copied()), [3; 4]);
}

#[tokio::test]
async fn spent_credit_and_a_post_that_is_dropped_are_not_sent_again() {
    let no_credit = Reply::status(429).body(r#"{"error": {"code": "no_credit"}}"#);
    for reply in [no_credit, Reply::Reset, words(0, 2)] {
        let server = Server::script([reply]);
        let api = client(&server.url("/v1"), "k").unwrap();
        assert!(complete(&api, "hello", |_| ()).await.is_err());
        assert_eq!(server.count(), 1);
    }
}
