//! Proxies, resolvers, TLS and HTTP/2 that fail. With the `backends` feature, these run on
//! native-tls and hickory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures_util::future::join_all;
use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::{Certificate, ClientBuilder, Proxy};
use retry_reqwest::*;
use testbed::{Ending, Protocol, RawServer, Reply, Server, closed_port, relay};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::QUICK;

/// A client that trusts `server`, and resends a POST that was never sent.
fn client(server: &Server, configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> ApiClient {
    let roots = server.certificate.iter().map(|der| Certificate::from_der(der).unwrap());
    let builder =
        ApiClient::builder().policy(QUICK).rules(Rules::standard().resend_unprocessed(true));
    let builder = builder.http(|http| configure(http.no_proxy().tls_certs_only(roots)));
    #[cfg(feature = "backends")]
    let builder = builder.http(ClientBuilder::tls_backend_native);
    builder.build().unwrap()
}

/// Checks that a POST either outlived a failure to connect, or stopped at it.
fn check(result: Result<String, ApiError>, server: &Server, is_transient: bool) {
    match result {
        Ok(_) => assert!(is_transient && server.count() == 1),
        Err(error) => {
            let facts = (error.kind(), error.attempts(), error.may_have_applied(), is_transient);
            assert_eq!(facts, (Kind::Network, 1, false, false), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_proxy_that_fails_is_tried_again_unless_it_wants_credentials() {
    let tunnel = vec![&b"HTTP/1.1 200 OK\r\n\r\n"[..]];
    let socks = vec![&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]];
    let cases: [(_, Vec<&[u8]>, _); 7] = [
        ("http://", vec![b"HTTP/1.1 502 Bad Gateway\r\n\r\n"], true),
        ("http://", vec![b"HTTP/1.1 503 Busy\r\n\r\n"], true),
        ("http://", vec![b""], true),
        ("http://", vec![b"HTTP/1.1 407 Who\r\n\r\n"], false),
        ("socks5://", vec![&[5, 0], &[5, 5, 0, 1, 0, 0, 0, 0, 0, 0]], true),
        ("socks5://", vec![b""], true),
        ("socks5://user:SECRET@", vec![&[5, 2], &[1, 1]], false),
    ];
    for (scheme, failure, is_transient) in cases {
        let server = Server::script_on(Protocol::Tls, [Reply::ok("")]);
        let success = if scheme == "http://" { &tunnel } else { &socks };
        let proxy = RawServer::scripted(vec![failure, success.clone()], server.address).await;
        let proxy =
            Proxy::all(format!("{scheme}{}", proxy.address)).map(|set| (set, proxy)).unwrap();
        let result = client(&server, |http| http.proxy(proxy.0)).post(server.url("/")).text().await;
        assert!(!format!("{result:?}").contains("SECRET"));
        check(result, &server, is_transient);
    }
}

#[tokio::test]
async fn a_handshake_that_breaks_is_tried_again_unless_it_is_refused() {
    let (internal_error, handshake_failure) = (&[21, 3, 3, 0, 2, 2, 80], &[21, 3, 3, 0, 2, 2, 40]);
    let cases: [(&[u8], _); 4] = [
        (b"", true),
        (internal_error, true),
        (handshake_failure, false),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", false),
    ];
    for (reply, is_transient) in cases {
        let server = Server::script_on(Protocol::Tls, [Reply::ok("")]);
        let front = RawServer::scripted(vec![vec![reply], vec![]], server.address).await;
        let result =
            client(&server, |http| http).post(format!("https://{}", front.address)).text().await;
        check(result, &server, is_transient);
    }
    let [server, trusted] = [(); 2].map(|()| Server::script_on(Protocol::Tls, [Reply::ok("")]));
    check(client(&trusted, |http| http).post(server.url("/")).text().await, &server, false);
}

struct FailsOnce(AtomicU32);

impl Resolve for FailsOnce {
    fn resolve(&self, _: Name) -> Resolving {
        let is_first = self.0.fetch_add(1, SeqCst) == 0;
        let loopback = std::iter::once(std::net::SocketAddr::from(([127, 0, 0, 1], 0)));
        Box::pin(async move {
            if is_first { Err("no answer".into()) } else { Ok(Box::new(loopback) as _) }
        })
    }
}

#[tokio::test]
async fn a_lookup_that_fails_is_tried_again() {
    let server = Server::script([Reply::ok("")]);
    let api = client(&server, |http| http.dns_resolver(Arc::new(FailsOnce(0.into()))));
    check(
        api.post(format!("http://shop.test:{}", server.address.port())).text().await,
        &server,
        true,
    );
}

/// hickory answers for `.invalid` by itself, with no query (RFC 6761).
#[cfg(feature = "backends")]
#[tokio::test]
async fn a_lookup_that_fails_in_hickory_is_tried_again() {
    let api = client(&Server::script([Reply::ok("")]), |http| http.hickory_dns(true));
    let error = api.post("http://shop.invalid./").text().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts(), error.may_have_applied()),
        (Kind::Network, 3, false)
    );
}

#[tokio::test]
async fn a_damaged_record_in_either_direction_is_a_network_failure() {
    let body = "x".repeat(100_000);
    for (damage, http1) in [[None, Some(50_000)], [Some(50_000), None]]
        .into_iter()
        .flat_map(|at| [(at, true), (at, false)])
    {
        let server = Server::script_on(Protocol::Tls, [Reply::ok(body.clone())]);
        let upstream = server.address;
        let front = RawServer::start(move |index, stream| {
            relay(stream, upstream, if index == 0 { damage } else { [None; 2] })
        })
        .await;
        let api = client(&server, |http| if http1 { http.http1_only() } else { http });
        let mut kinds = Vec::new();
        let request =
            api.post(format!("https://{}", front.address)).mark(Mark::Retryable).body(body.clone());
        let result = request.on_retry(|retry| kinds.push(retry.failure().kind())).text().await;
        assert!(
            result.unwrap() == body && kinds == [Kind::Network],
            "{damage:?} {http1} {kinds:?}"
        );
    }
}

#[tokio::test]
async fn calls_that_share_a_connection_attempt_all_outlive_its_failure() {
    let port = closed_port();
    let url = format!("http://{}", port.1);
    let api =
        ApiClient::builder().http(|http| http.no_proxy().http2_prior_knowledge()).build().unwrap();
    let (results, _server) = tokio::join!(join_all((0..50).map(|_| api.get(&url).text())), async {
        tokio::time::sleep(millis(300)).await;
        Server::start_at(port, Protocol::Http2, |_| Reply::ok(""))
    });
    assert_eq!(
        Vec::from_iter(
            results.iter().filter_map(|result| result.as_ref().err().map(ToString::to_string))
        ),
        [""; 0]
    );
}

#[tokio::test]
async fn a_reset_with_no_error_does_not_end_a_body() {
    let half =
        Reply::ok("12345").header("content-length", 10).ending(Ending::Reset(h2::Reason::NO_ERROR));
    let server = Server::script_on(Protocol::Http2, [half]);
    let error = client(&server, |http| http.http2_prior_knowledge())
        .get(server.url("/"))
        .text()
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (Kind::Network, 3));
}

#[tokio::test]
async fn a_request_outlives_a_connection_that_h2_closes_for_another_stream() {
    // hyper lets h2 reset 1,024 streams.
    const EARLIER: u32 = 1100;
    let server = Server::script_on(Protocol::Http2, [Reply::ok("fine")]);
    let upstream = server.address;
    let front = RawServer::start(move |index, mut stream| async move {
        if index > 0 {
            return relay(stream, upstream, [None; 2]).await;
        }
        stream.set_nodelay(true)?;
        stream.write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0]).await?;
        stream.read_exact(&mut [0; 24]).await?;
        loop {
            let mut head = [0; 9];
            stream.read_exact(&mut head).await?;
            stream.read_exact(&mut vec![0; head[2].into()]).await?;
            let frame = |kind, flags, id: u32, byte| {
                [&[0, 0, 1, kind, flags][..], &id.to_be_bytes(), &[byte]].concat()
            };
            match (head[3], u32::from_be_bytes(head[5..].try_into().unwrap())) {
                // Each request gets a 200. At the last comes data for all the finished ones.
                (1, id) if id < 2 * EARLIER => stream.write_all(&frame(1, 5, id, 0x88)).await?,
                (1, id) => {
                    stream
                        .write_all(&Vec::from_iter(
                            (1..id).step_by(2).flat_map(|old| frame(0, 0, old, 0)),
                        ))
                        .await?
                }
                _ => {}
            }
        }
    })
    .await;
    let api = client(&server, |http| http.http2_prior_knowledge());
    let (url, mut causes) = (format!("http://{}", front.address), String::new());
    for _ in 0..EARLIER {
        api.get(&url).text().await.unwrap();
    }
    let request = api.get(&url).on_retry(|retry| causes += &format!("{:?}", retry.error()));
    assert_eq!(request.text().await.unwrap(), "fine");
    assert!(causes.contains("ENHANCE_YOUR_CALM, Library"), "{causes}");
}

#[test]
fn a_fraction_reads_whichever_way_serde_json_passes_it() {
    let config: Config =
        serde_json::from_str(r#"{"factor": 1.5, "budget": {"refill": 0.5}}"#).unwrap();
    assert_eq!(
        (config.policy.get_backoff().get_factor(), config.budget.unwrap().get_refill()),
        (Some(1.5), 0.5)
    );
}

#[tokio::test]
async fn a_malformed_chunk_is_an_invalid_response() {
    let (server, reply) = (
        Server::script([Reply::ok("")]),
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
    );
    let front = RawServer::scripted(vec![vec![reply]], server.address).await;
    let error = client(&server, |http| http)
        .get(format!("http://{}", front.address))
        .text()
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (Kind::InvalidResponse, 1));
}
