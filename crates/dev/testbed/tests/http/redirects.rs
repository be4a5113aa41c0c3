//! What the API client lets a redirect see and do.

use http::{HeaderMap, HeaderValue};
use reqwest::redirect;
use retry_reqwest::*;
use testbed::{Protocol, Reply, Server};

use super::QUICK;
use super::api::{api, builder, chain};

/// Redirects within its own origin, and then to `other`.
fn redirecting(status: u16, other: &Server) -> Server {
    let away = other.url("/there?signature=1");
    Server::start(Protocol::Http1, move |seen| match seen.uri.path() {
        "/here" => Reply::status(status).header("location", &away),
        _ => Reply::status(307).header("location", "/here?key=SECRET"),
    })
}

#[tokio::test]
async fn no_secret_follows_a_redirect_to_another_origin() {
    let mut marked = HeaderValue::from_static("SECRET");
    marked.set_sensitive(true);
    let secrets = [
        ("x-api-key", "SECRET".parse().unwrap()),
        ("authorization", "SECRET".parse().unwrap()),
        ("x-tenant", marked),
    ];
    for ((name, value), as_default) in
        secrets.iter().flat_map(|secret| [(secret, false), (secret, true)])
    {
        for policy in [redirect::Policy::default(), redirect::Policy::limited(2)] {
            let other = Server::script([Reply::ok("there")]);
            let server = redirecting(307, &other);
            let secret = HeaderMap::from_iter([(name.parse().unwrap(), value.clone())]);
            let (defaults, own) =
                if as_default { (secret, HeaderMap::new()) } else { (HeaderMap::new(), secret) };
            let api = builder(QUICK)
                .redirect(policy)
                .http(|http| http.default_headers(defaults))
                .build()
                .unwrap();
            // The second call finds a connection open, on which a request would leave at once.
            for _ in 0..2 {
                let request =
                    api.post(server.url("/?key=SECRET")).http(|http| http.headers(own.clone()));
                let request =
                    request.header("x-version", "7").mark(Mark::IdempotencyKey).body("order");
                assert_eq!(request.text().await.unwrap(), "there");
            }
            assert!(server.seen().iter().all(|seen| seen.headers[*name] == "SECRET"));
            assert_eq!(other.count(), 2);
            for seen in other.seen() {
                assert!(
                    seen.headers.values().all(|value| !value.to_str().unwrap().contains("SECRET")),
                    "{seen:?}"
                );
                assert!(
                    seen.headers["x-version"] == "7"
                        && seen.headers.contains_key("idempotency-key")
                );
                assert!(
                    !seen.headers.contains_key("authorization")
                        && !seen.headers.contains_key("referer")
                );
                assert_eq!((seen.method.as_str(), &seen.body[..]), ("POST", &b"order"[..]));
            }
        }
    }
}

#[tokio::test]
async fn a_redirect_with_a_secret_changes_the_method_as_any_other_does() {
    for (status, method) in
        [301, 302, 303, 308].into_iter().flat_map(|status| [(status, "POST"), (status, "PUT")])
    {
        let other = Server::script([Reply::ok("")]);
        let server = redirecting(status, &other);
        for header in ["x-plain", "x-api-key"] {
            let request = api(QUICK).request(method.parse().unwrap(), server.url("/"));
            request.header(header, "1").json_body(&[1]).text().await.unwrap();
        }
        let seen = other.seen().into_iter();
        let seen = Vec::from_iter(seen.map(|seen| {
            (seen.method, seen.uri, seen.body, seen.headers.contains_key("content-type"))
        }));
        assert_eq!(seen[0], seen[1]);
    }
}

#[tokio::test]
async fn the_users_redirect_policy_wins_or_is_refused() {
    let other = Server::script([Reply::ok("")]);
    let server = redirecting(307, &other);
    for policy in [redirect::Policy::none(), redirect::Policy::limited(1)] {
        let api = builder(QUICK).redirect(policy).build().unwrap();
        let error = api.post(server.url("/")).header("x-api-key", "1").text().await.unwrap_err();
        assert_eq!((error.kind(), other.count()), (Kind::InvalidResponse, 0));
    }
    let refused = builder(QUICK).http(|http| http.redirect(redirect::Policy::none())).build();
    assert!(refused.unwrap_err().to_string().contains("ApiClientBuilder::redirect"));
}

#[tokio::test]
async fn a_refused_redirect_leaves_its_url_out_of_the_error() {
    let plain = Server::script([Reply::ok("")]);
    let reply = Reply::status(302).header("location", plain.url("/private?token=SECRET"));
    let server = Server::script_on(Protocol::Tls, [reply]);
    let root = reqwest::Certificate::from_der(server.certificate.as_ref().unwrap()).unwrap();
    let strict = |http: reqwest::ClientBuilder| {
        http.no_proxy().https_only(true).tls_certs_only([root.clone()])
    };
    let error =
        builder(QUICK).http(strict).build().unwrap().get(server.url("/")).text().await.unwrap_err();
    let text = chain(&error);
    assert!(
        text.contains("scheme") && !text.contains("SECRET") && !text.contains("private"),
        "{text}"
    );
    assert_eq!(error.kind(), Kind::InvalidResponse);

    let stack =
        reqwest_middleware::ClientBuilder::new(strict(reqwest::Client::builder()).build().unwrap());
    let error = stack
        .with(RetryMiddleware::new(QUICK))
        .build()
        .get(server.url("/"))
        .send()
        .await
        .unwrap_err();
    assert!(!format!("{error:?} {error:#}").contains("SECRET") && server.count() == 2, "{error:?}");
}

#[tokio::test]
async fn an_error_says_whether_its_status_came_after_a_redirect() {
    let server = Server::start(Protocol::Http1, |seen| match seen.uri.path() {
        "/orders" => Reply::status(303).header("location", "/receipt"),
        _ => Reply::status(401),
    });
    for api in [api(QUICK), builder(QUICK).with(RetryMiddleware::default()).build().unwrap()] {
        for (path, expected) in [("/orders", true), ("/other", false)] {
            let error = api.post(server.url(path)).text().await.unwrap_err();
            assert_eq!((error.kind(), error.was_redirected()), (Kind::Auth, expected));
        }
    }
}
