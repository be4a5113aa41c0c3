use std::error::Error;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use retry_reqwest::*;
use serde_json::{Value, json};
use testbed::{Ending, Protocol, Reply, Server, closed_port};

use super::{IMPATIENT, QUICK};

pub fn builder(policy: Policy) -> ApiClientBuilder {
    ApiClient::builder().policy(policy).http(|http| http.no_proxy().tls_certs_only([]))
}

pub fn api(policy: Policy) -> ApiClient {
    builder(policy).build().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn chain(error: &ApiError) -> String {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.map(|error| format!("{error} {error:?} {error:#?}\n")).collect()
}

#[test]
fn a_call_is_bounded_by_default() {
    assert_eq!(ApiClient::new().unwrap().policy().worst_case(), Some(secs(33)));
    assert_eq!(api(Policy::new().max_attempts(1)).policy().worst_case(), Some(secs(10)));
}

#[tokio::test]
async fn json_text_and_bytes_retry_a_stalled_or_cut_body_alike() {
    for ending in [Ending::Stall, Ending::Cut] {
        let server = || Server::script([Reply::ok("[1,").ending(ending), Reply::ok("[1,2]")]);
        let (api, servers) = (api(IMPATIENT), [server(), server(), server()]);
        let get = |n: usize| api.get(servers[n].url("/"));
        let (json, text, bytes) =
            tokio::join!(get(0).json::<Vec<u8>>(), get(1).text(), get(2).bytes());
        assert_eq!(
            (json.unwrap(), text.unwrap(), bytes.unwrap()),
            (vec![1, 2], "[1,2]".into(), "[1,2]".into())
        );
    }
}

#[tokio::test]
async fn an_error_status_decides_alone_but_a_success_needs_its_body() {
    let cases = [
        (200, Ending::Stall, Kind::Timeout, 3),
        (200, Ending::Cut, Kind::Network, 3),
        (200, Ending::Repeat(1000, millis(50)), Kind::Timeout, 3),
        (404, Ending::Stall, Kind::NotFound, 1),
        (400, Ending::Cut, Kind::Client, 1),
        (503, Ending::Stall, Kind::Server, 3),
    ];
    join_all(cases.map(async |(status, ending, kind, attempts)| {
        let server = Server::script([Reply::status(status)
            .body("so far")
            .header("x-request-id", "r")
            .ending(ending)]);
        let error = api(IMPATIENT).get(server.url("/")).bytes().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.attempts(), error.status().unwrap().as_u16()),
            (kind, attempts, status)
        );
        assert!(error.body().unwrap().starts_with(b"so far") && error.request_id() == Some("r"));
    }))
    .await;
}

#[tokio::test]
async fn the_error_describes_the_final_attempt() {
    let server = Server::start(Protocol::Http1, |seen| {
        let body = json!({"error": {"code": "BUSY", "message": format!("try {}", seen.index + 1)}});
        let reply = Reply::status(503).header("x-trace", format!("r{}", seen.index + 1));
        reply.header("retry-after-ms", "1.5").body(body.to_string())
    });
    let api =
        builder(QUICK).request_id_header(http::HeaderName::from_static("x-trace")).build().unwrap();
    let error = api.get(server.url("/")).json::<Value>().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.is_retryable(), error.may_have_applied()),
        (Kind::Server, true, true)
    );
    assert_eq!((error.attempts(), error.stop_reason()), (3, StopReason::Attempts));
    assert_eq!(
        (error.code(), error.message(), error.request_id()),
        (Some("BUSY"), Some("try 3"), Some("r3"))
    );
    assert_eq!(error.hint().unwrap().as_micros(), 1500);
    let text = error.to_string();
    assert!(
        text.starts_with(&format!("GET {} failed (server) after 3 attempts", server.url(""))),
        "{text}"
    );
    assert!(
        text.ends_with(r#"no attempts are left; status 503; code "BUSY"; request id "r3""#),
        "{text}"
    );

    let server = Server::script([Reply::status(503).header("x-request-id", "r1"), Reply::Reset]);
    let error = api.get(server.url("/")).text().await.unwrap_err();
    assert_eq!((error.kind(), error.status(), error.request_id()), (Kind::Network, None, None));
    assert!(error.source().unwrap().is::<reqwest::Error>());
}

#[tokio::test]
async fn bodies_decode_as_servers_really_send_them() {
    let get = async |reply: Reply| {
        let (server, api) = (Server::script([reply]), api(QUICK));
        (
            api.get(server.url("/")).json::<Value>().await.ok(),
            api.get(server.url("/")).text().await.ok(),
        )
    };
    assert_eq!(get(Reply::status(204)).await, (Some(Value::Null), Some("".into())));
    assert_eq!(get(Reply::ok("\u{feff}7")).await, (Some(json!(7)), Some("7".into())));
    let latin = Reply::ok(&b"caf\xe9"[..]);
    assert_eq!(
        get(latin.clone().header("content-type", "text/plain; charset=latin1")).await,
        (None, Some("café".into()))
    );
    assert_eq!(get(latin).await, (None, None));
}

#[test]
fn a_hostile_reply_is_a_quick_clear_error_in_bounded_memory() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let bomb = gzip(&vec![0; 32 << 20]);
    let capped = async { tokio::time::timeout(secs(50), hostile_replies(bomb)).await };
    let used = allocation_counter::measure(|| runtime.block_on(capped).unwrap());
    assert!(used.bytes_max < 8 << 20, "{} bytes, the server's included", used.bytes_max);
}

async fn hostile_replies(bomb: Vec<u8>) {
    let trickle = Server::script([Reply::ok("1").ending(Ending::Repeat(usize::MAX, secs(1)))]);
    let error = api(QUICK.deadline(millis(1500))).get(trickle.url("/")).bytes().await.unwrap_err();
    assert_eq!((error.kind(), error.stop_reason()), (Kind::Timeout, StopReason::Deadline));

    let endless = Ending::Repeat(usize::MAX, millis(0));
    for (reply, cause) in [
        (Reply::ok("{oops"), "not the JSON"),
        (Reply::ok("[".repeat(100_000)), "recursion limit"),
        (Reply::ok(vec![0; 1 << 16]).ending(endless), "over the limit of 1048576 bytes"),
        (
            Reply::ok("x").header("content-length", u64::MAX >> 8).ending(Ending::Stall),
            "over the limit",
        ),
        (Reply::ok(bomb).header("content-encoding", "gzip"), "over the limit"),
        (
            Reply::ok("not gzip, whatever the header says").header("content-encoding", "gzip"),
            "decod",
        ),
        (Reply::status(302).header("location", "/again"), "too many redirects"),
        (Reply::status(304), "status 304"),
    ] {
        let server = Server::script([reply]);
        let api = builder(QUICK).body_limits(BodyLimits::new().success(1 << 20)).build().unwrap();
        let error = api.get(server.url("/")).json::<Value>().await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (Kind::InvalidResponse, 1), "{error:?}");
        assert!(chain(&error).contains(cause), "{}", chain(&error));
    }
    let server = Server::script([Reply::status(422).body("[".repeat(1000)).ending(endless)]);
    let error = api(QUICK).get(server.url("/")).bytes().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.body().unwrap().len(), error.code()),
        (Kind::Client, 64 << 10, None)
    );
}

#[tokio::test]
async fn cancelling_works_in_the_request_the_body_and_the_wait() {
    for reply in [
        Reply::Stall,
        Reply::ok("a").ending(Ending::Stall),
        Reply::status(500).body("a").ending(Ending::Stall),
        Reply::status(503).header("retry-after", 50),
    ] {
        let (server, start) = (Server::script([reply]), Instant::now());
        let signal = async {
            server.until_seen(1).await;
            tokio::time::sleep(millis(30)).await;
        };
        let api = builder(QUICK).reporter(|error| panic!("reported {error}")).build().unwrap();
        let error = api.get(server.url("/")).cancel_on(signal).text().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.stop_reason(), error.user_message()),
            (Kind::Aborted, StopReason::Cancelled, None)
        );
        assert!(start.elapsed() < secs(20) && server.count() == 1 && !error.is_retryable());
    }
}

#[tokio::test]
async fn the_reporter_hears_once_of_each_operational_failure() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let api = builder(IMPATIENT)
        .reporter(move |error| log.lock().unwrap().push((error.kind(), error.attempts())));
    let (api, mut messages) = (api.build().unwrap(), std::collections::BTreeSet::new());
    let statuses =
        [400, 401, 404, 429, 500].map(|status| Reply::status(status).body("SERVER TEXT"));
    for reply in statuses.into_iter().chain([Reply::Reset, Reply::Stall, Reply::ok("SERVER TEXT")])
    {
        let server = Server::script([reply]);
        messages.insert(
            api.get(server.url("/")).json::<u8>().await.unwrap_err().user_message().unwrap(),
        );
    }
    let server = Server::script([Reply::status(503), Reply::ok("1")]);
    api.get(server.url("/")).json::<u8>().await.unwrap();
    let expected =
        [(Kind::Server, 3), (Kind::Network, 3), (Kind::Timeout, 3), (Kind::InvalidResponse, 1)];
    assert_eq!(*heard.lock().unwrap(), expected);
    assert!(messages.len() == 8 && messages.iter().all(|message| !message.contains("SERVER")));
}

#[tokio::test]
async fn no_secret_and_no_control_character_reaches_an_error_or_a_log() {
    let (_socket, closed) = closed_port();
    let echo = json!({"error": {"code": "A\n\u{1b}[31m", "message": "no route for /?key=SECRET"}});
    let servers = [
        Reply::status(500).header("set-cookie", "SECRET").body(echo.to_string()),
        Reply::status(302).header("location", "/?key=SECRET"),
        Reply::status(302).header("location", "ftp://user:SECRET@127.0.0.1/?key=SECRET"),
        Reply::ok(r#""SECRET""#),
        Reply::ok("1").ending(Ending::Cut),
    ]
    .map(|reply| Server::script([reply]));
    let hosts = servers.iter().map(|server| server.address).chain([closed]);
    let urls = hosts.map(|host| format!("http://user:SECRET@{host}/SECRET?key=SECRET#SECRET"));
    let api = builder(QUICK)
        .on_retry(|retry| assert!(!format!("{retry} {retry:?}").contains("SECRET")))
        .build()
        .unwrap();
    for url in urls.chain(["ftp://127.0.0.1/?key=SECRET".into(), "SECRET".into()]) {
        let request = api.get(&url).bearer_auth("SECRET");
        let text =
            format!("{api:?} {request:?}") + &chain(&request.json::<u8>().await.unwrap_err());
        assert!(!text.contains("SECRET") && !text.contains('\u{1b}'), "{text}");
    }
}

#[tokio::test]
async fn a_refusal_after_a_redirect_does_not_prove_that_nothing_was_sent() {
    let (_socket, closed) = closed_port();
    let server =
        Server::script([Reply::status(303).header("location", format!("http://{closed}/"))]);
    let api = builder(QUICK).rules(Rules::standard().resend_unprocessed(true)).build().unwrap();
    let error = api.post(server.url("/")).body("order").bytes().await.unwrap_err();
    assert_eq!((server.count(), error.kind(), error.may_have_applied()), (1, Kind::Network, true));
}

#[tokio::test]
async fn a_stream_is_sent_once_but_a_rebuilt_request_is_retried() {
    let (api, file) = (api(QUICK), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "report").unwrap();
    let server = Server::script([Reply::status(503)]);
    let put = || api.put(server.url("/")).mark(Mark::IdempotencyKey);
    let error = put().body(tokio::fs::File::open(&file).await.unwrap()).bytes().await.unwrap_err();
    assert_eq!((server.count(), error.stop_reason()), (1, StopReason::NotReplayable));

    let upload = put().rebuild(|request, _| async {
        Ok(request.multipart(reqwest::multipart::Form::new().file("file", &file).await?))
    });
    assert_eq!(upload.bytes().await.unwrap_err().attempts(), 3);
    let seen = &server.seen()[1..];
    assert!(seen.iter().all(|seen| String::from_utf8_lossy(&seen.body).contains("report")));
    assert_eq!(seen[0].headers["idempotency-key"], seen[2].headers["idempotency-key"]);

    let missing =
        put().rebuild(|request, _| async { Ok(request.body(std::fs::read("/no/such/file")?)) });
    let error = missing.bytes().await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_applied(), server.count()), (Kind::Client, false, 4));
}

#[tokio::test]
async fn a_token_is_refreshed_after_a_401_in_a_spawned_task() {
    let server =
        Server::start(Protocol::Http1, |seen| match seen.headers["authorization"].as_bytes() {
            b"Bearer fresh" => {
                Reply::ok(format!("{} {}", seen.uri, String::from_utf8_lossy(&seen.body)))
            }
            _ => Reply::status(401),
        });
    let api = builder(QUICK).rules(Rules::standard().status(http::StatusCode::UNAUTHORIZED, true));
    let (api, url) = (api.build().unwrap(), server.url("/"));
    let task = tokio::spawn(async move {
        let request =
            api.post(url).mark(Mark::Retryable).query(&[("a", 1)]).header("b", "2").json_body(&[3]);
        let request = request.rebuild(|request, attempt| async move {
            let refused = attempt.previous_kind() == Some(Kind::Auth);
            Ok(request.bearer_auth(if refused { "fresh" } else { "stale" }))
        });
        request.text().await
    });
    assert_eq!(task.await.unwrap().unwrap(), "/?a=1 [3]");
    assert_eq!(server.seen()[1].headers.get_all("authorization").iter().count(), 1);
}

#[tokio::test]
async fn attempts_do_not_multiply_over_our_middleware() {
    let server = Server::script([Reply::status(503)]);
    let api = builder(QUICK).with(RetryMiddleware::new(QUICK)).build().unwrap();
    assert_eq!(api.get(server.url("/")).bytes().await.unwrap_err().attempts(), 3);
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn each_origin_has_its_own_breaker() {
    let breaker = Breaker::new().min_calls(4).probes(1).window(secs(1 << 30)).cool_down(secs(1));
    let api = builder(QUICK.max_attempts(2)).breaker(breaker).build().unwrap();
    let down = Server::start(Protocol::Http1, |seen| {
        Reply::status(if seen.index < 8 { 503 } else { 200 })
    });
    let missing = Server::script([Reply::status(404)]);
    for _ in 0..4 {
        assert_eq!(api.get(down.url("/")).bytes().await.unwrap_err().attempts(), 2);
    }
    let error = api.post(down.url("/")).bytes().await.unwrap_err();
    assert_eq!(
        (error.stop_reason(), error.attempts(), error.may_have_applied(), down.count()),
        (StopReason::CircuitOpen, 0, false, 8)
    );
    for _ in 0..8 {
        assert_eq!(api.get(missing.url("/")).bytes().await.unwrap_err().kind(), Kind::NotFound);
    }
    tokio::time::sleep(error.hint().unwrap()).await;
    api.get(down.url("/")).bytes().await.unwrap();
}

#[tokio::test]
async fn a_value_that_a_type_rejects_is_not_quoted() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(try_from = "String")]
    struct Picky;
    impl TryFrom<String> for Picky {
        type Error = String;
        fn try_from(text: String) -> Result<Self, String> {
            Err(format!("no good: {text}"))
        }
    }
    let server = Server::script([Reply::ok(r#"["SECRET"]"#)]);
    let text = chain(&api(QUICK).get(server.url("/")).json::<Vec<Picky>>().await.unwrap_err());
    assert!(text.contains("an invalid value at line 1") && !text.contains("SECRET"), "{text}");
}

#[tokio::test]
async fn a_page_comes_with_its_headers() {
    let server = Server::script([Reply::ok("[1]").header("link", "next")]);
    let page = api(QUICK).get(server.url("/")).json_response::<Vec<u8>>().await.unwrap();
    assert_eq!((page.body(), page.headers()["link"].as_bytes()), (&vec![1], &b"next"[..]));
}

#[tokio::test]
async fn a_304_to_a_conditional_request_is_a_healthy_answer() {
    let server = Server::script([Reply::status(304).header("etag", "\"1\"")]);
    let api = builder(QUICK)
        .breaker(Breaker::new().min_calls(1))
        .reporter(|error| panic!("reported {error}"));
    let api = api.build().unwrap();
    let get = || api.get(server.url("/")).header("if-none-match", "\"1\"");
    assert_eq!(get().response().await.unwrap().status(), 304);
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("file"), "old").unwrap();
    for error in [
        get().json::<Option<u8>>().await.unwrap_err(),
        get().text().await.unwrap_err(),
        get().bytes().await.unwrap_err(),
        get().download_to(dir.path().join("file"), |_| ()).await.unwrap_err(),
    ] {
        assert!(
            error.is_not_modified() && error.to_string().contains("is not modified"),
            "{error}"
        );
    }
    assert_eq!((super::download::files(dir.path()), server.count()), (vec!["old".into()], 5));
}

#[tokio::test]
async fn a_part_is_a_success_only_if_it_was_asked_for() {
    for status in [200, 206] {
        let server = Server::script([Reply::status(status)
            .header("content-range", "bytes 2-3/9")
            .body("cd")]);
        let get = || api(QUICK).get(server.url("/"));
        assert_eq!(get().text().await.unwrap_err().kind(), Kind::InvalidResponse);
        assert_eq!(get().header("range", "bytes=2-3").text().await.unwrap(), "cd");
    }
    let page = Server::script([Reply::status(206).header("content-range", "0-24/319").body("[]")]);
    assert_eq!(api(QUICK).get(page.url("/")).text().await.unwrap(), "[]");
}
