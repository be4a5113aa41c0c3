use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, Error, Middleware, Next};
use retry_reqwest::*;
use testbed::{Reply, Server, closed_port};

use super::{IMPATIENT, QUICK};

fn stack(middleware: RetryMiddleware) -> ClientBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    ClientBuilder::new(client.build().unwrap()).with(middleware)
}

#[tokio::test]
async fn streams_and_forms_pass_through_once() {
    let server = Server::script([Reply::status(503)]);
    let client = stack(RetryMiddleware::new(QUICK)).build();
    let put = || client.put(server.url("/")).with_extension(Mark::Retryable);
    let stream = reqwest::Body::wrap_stream(futures_util::stream::iter([Ok::<_, Error>("chunk")]));
    for request in
        [put().body(stream), put().multipart(reqwest::multipart::Form::new().text("a", "b"))]
    {
        assert_eq!(request.send().await.unwrap().status(), 503);
    }
    assert_eq!((server.count(), &server.seen()[0].body[..]), (2, &b"chunk"[..]));
}

#[tokio::test]
async fn reqwests_own_timeout_stays_visible_and_loses_its_query() {
    let server = Server::script([Reply::Stall]);
    let client = stack(RetryMiddleware::new(QUICK)).build();
    let error =
        client.get(server.url("/a?key=SECRET")).timeout(millis(300)).send().await.unwrap_err();
    assert!(error.is_timeout() && matches!(error, Error::Reqwest(_)) && server.count() == 3);
    assert_eq!(error.url().unwrap().as_str(), server.url("/a"));
}

#[tokio::test]
async fn our_timeout_arrives_as_interrupted() {
    let server = Server::script([Reply::Stall]);
    let sent = stack(RetryMiddleware::new(IMPATIENT)).build().post(server.url("/")).send().await;
    let Err(Error::Middleware(error)) = sent else { panic!("{sent:?}") };
    assert!(error.downcast_ref::<Interrupted>().unwrap().may_have_applied());
}

/// Signs a request unless the extensions say that it is signed already.
struct Sign;

#[derive(Clone)]
struct Signed;

#[async_trait::async_trait]
impl Middleware for Sign {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if extensions.insert(Signed).is_none() {
            request.headers_mut().append("authorization", "signed".parse().unwrap());
        }
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn inner_middleware_starts_afresh_on_each_attempt() {
    let server = Server::script([Reply::status(503)]);
    stack(RetryMiddleware::new(QUICK))
        .with(Sign)
        .build()
        .get(server.url("/"))
        .send()
        .await
        .unwrap();
    let signatures =
        server.seen().into_iter().map(|seen| seen.headers.get_all("authorization").iter().count());
    assert_eq!(Vec::from_iter(signatures), [1, 1, 1]);
}

#[tokio::test]
async fn resending_the_unprocessed_is_refused_where_redirects_are_unseen() {
    let (_socket, closed) = closed_port();
    let client =
        stack(RetryMiddleware::default().rules(Rules::standard().resend_unprocessed(true))).build();
    let error = client.post(format!("http://{closed}")).send().await.unwrap_err();
    assert!(error.to_string().contains("single_hop"), "{error}");
}

/// Lets the request through, and then fails in a request of its own.
struct Audit {
    url: String,
    adds_context: bool,
}

#[async_trait::async_trait]
impl Middleware for Audit {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        next.run(request, extensions).await?;
        let error = Error::from(
            reqwest::Client::builder().no_proxy().build()?.get(&self.url).send().await.unwrap_err(),
        );
        Err(if self.adds_context {
            anyhow::Error::from(error).context("auditing").into()
        } else {
            error
        })
    }
}

#[tokio::test]
async fn another_middlewares_refused_request_proves_nothing_and_leaks_nothing() {
    let (_socket, closed) = closed_port();
    for adds_context in [false, true] {
        let audit = || Audit { url: format!("http://{closed}/?key=SECRET"), adds_context };
        let server = Server::script([Reply::ok("done")]);
        let api = super::api::builder(QUICK)
            .rules(Rules::standard().resend_unprocessed(true))
            .with(audit())
            .build()
            .unwrap();
        let error = api.post(server.url("/")).bytes().await.unwrap_err();
        assert_eq!(
            (server.count(), error.kind(), error.may_have_applied()),
            (1, Kind::Network, true)
        );
        assert_eq!(api.post(format!("http://{closed}/")).bytes().await.unwrap_err().attempts(), 3);
        let raw = stack(RetryMiddleware::new(QUICK))
            .with(audit())
            .build()
            .post(server.url("/"))
            .send()
            .await;
        assert!(!format!("{error:?} {raw:?}").contains("SECRET"), "{error:?} {raw:?}");
    }
}
