//! What a user sets in reqwest is honoured or refused.

use futures_util::future::join_all;
use reqwest::ClientBuilder;
use retry_reqwest::*;
use testbed::{Ending, Reply, Server};

use super::api::{api, builder};
use super::{IMPATIENT, QUICK};

#[test]
fn the_default_timeout_does_not_cut_a_longer_one_of_reqwests_short() {
    let settings: [fn(ClientBuilder, _) -> _; 3] =
        [ClientBuilder::timeout, ClientBuilder::read_timeout, ClientBuilder::connect_timeout];
    let timeout =
        |builder: ApiClientBuilder| builder.build().unwrap().policy().get_attempt_timeout();
    for set in settings {
        let with = |policy, limit| timeout(builder(policy).http(|http| set(http, limit)));
        assert_eq!(with(Policy::new(), millis(120_500)), Some(millis(120_500)));
        assert_eq!(with(Policy::new(), secs(2)), Some(secs(10)));
        assert_eq!(with(Policy::new().attempt_timeout(secs(5)), secs(120)), Some(secs(5)));
    }
    assert_eq!(timeout(builder(Policy::new().no_attempt_timeout())), None);
}

#[tokio::test]
async fn a_request_has_the_time_that_it_or_its_client_was_given() {
    let (long, twice) = (Policy::new().attempt_timeout(secs(120)), Policy::new().max_attempts(2));
    let server = Server::script([Reply::ok("")]);
    for (client, own, reqwests, seconds) in [
        (long, Some(twice), None, 120),
        (Policy::new(), Some(twice), None, 10),
        (Policy::new(), None, Some(120), 120),
        (Policy::new(), Some(twice), Some(120), 120),
        (Policy::new(), Some(twice.deadline(secs(300))), None, 300),
        (long, Some(twice.attempt_timeout(secs(30))), Some(200), 30),
    ] {
        let mut request =
            own.into_iter().fold(api(client).get(server.url("/")), ApiRequest::policy);
        if let Some(timeout) = reqwests {
            request = request.http(|http| http.timeout(secs(timeout)));
        }
        let mut left = None;
        let request = request.rebuild(|request, attempt| {
            left = attempt.time_left();
            async { Ok(request) }
        });
        request.text().await.unwrap();
        assert!(
            (secs(seconds - 5)..=secs(seconds)).contains(&left.unwrap()),
            "{left:?}, not {seconds}"
        );
    }
}

#[tokio::test]
async fn a_timeouts_message_names_its_limit() {
    let cases = [
        (IMPATIENT, None, "`attempt_timeout` is 400ms"),
        (QUICK.deadline(millis(300)), None, "`deadline` is 300ms"),
        (QUICK, Some(millis(200)), "a timeout set in reqwest"),
    ];
    join_all(cases.map(async |(policy, reqwests, limit)| {
        let server = Server::script([Reply::ok("a").ending(Ending::Stall)]);
        let request = api(policy).post(server.url("/"));
        let request =
            request.http(|http| reqwests.into_iter().fold(http, reqwest::RequestBuilder::timeout));
        let error = request.text().await.unwrap_err();
        assert!(error.kind() == Kind::Timeout && error.to_string().contains(limit), "{error}");
    }))
    .await;
}

#[tokio::test]
async fn reqwests_retries_are_the_users_to_turn_on_but_then_nothing_is_proven() {
    let own = |http: ClientBuilder| {
        http.retry(reqwest::retry::for_host("127.0.0.1").classify_fn(|outcome| outcome.retryable()))
    };
    let server = Server::script([Reply::status(400)]);
    let api = builder(QUICK).http(own).build().unwrap();
    assert_eq!(
        (api.get(server.url("/")).text().await.unwrap_err().attempts(), server.count()),
        (1, 3)
    );
    let (_socket, closed) = testbed::closed_port();
    assert!(api.post(format!("http://{closed}")).text().await.unwrap_err().may_have_applied());
    let refused =
        builder(QUICK).http(own).rules(Rules::standard().resend_unprocessed(true)).build();
    assert!(refused.unwrap_err().to_string().contains("resend_unprocessed"));
}

#[tokio::test]
async fn a_default_header_can_make_a_request_conditional() {
    let server = Server::script([Reply::status(304)]);
    let defaults =
        http::HeaderMap::from_iter([(http::header::IF_NONE_MATCH, "*".parse().unwrap())]);
    let api = builder(QUICK).http(|http| http.default_headers(defaults)).build().unwrap();
    assert_eq!(api.get(server.url("/")).response().await.unwrap().status(), 304);
}

#[tokio::test]
async fn a_download_keeps_the_users_accept_encoding() {
    let server = Server::script([Reply::ok("a")]);
    let defaults =
        http::HeaderMap::from_iter([(http::header::ACCEPT_ENCODING, "br".parse().unwrap())]);
    let by_default = builder(QUICK).http(|http| http.default_headers(defaults)).build().unwrap();
    for request in [
        api(QUICK).get(server.url("/")).header("accept-encoding", "br"),
        by_default.get(server.url("/")),
    ] {
        request.download().await.unwrap();
    }
    assert!(server.seen().iter().all(|seen| seen.headers["accept-encoding"] == "br"));
}
