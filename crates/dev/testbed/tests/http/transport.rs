//! Errors of hyper and h2 that the scripted server cannot cause.

use std::io::{self, ErrorKind};

use hyper::client::conn::http1;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use retry_core::{Failure, Kind};
use retry_http::classify_error;

type MakeError = fn() -> io::Error;

const NETWORK: Failure = Failure::transient(Kind::Network);

#[tokio::test]
async fn a_connectors_error_is_transient_unless_it_is_known_to_last() {
    let errors: [(MakeError, _); 4] = [
        (|| io::Error::from_raw_os_error(99_999), NETWORK),
        (|| io::Error::other("no record found for certificate.example"), NETWORK),
        (|| ErrorKind::InvalidData.into(), NETWORK),
        (|| io::Error::other("unsupported scheme"), NETWORK.retryable(false)),
    ];
    for (error, expected) in errors {
        let connector = tower::service_fn(move |_| {
            std::future::ready(Err::<TokioIo<tokio::net::TcpStream>, _>(error()))
        });
        let client = Client::builder(TokioExecutor::new()).build::<_, String>(connector);
        let error = client.get(http::Uri::from_static("http://127.0.0.1/")).await.unwrap_err();
        assert_eq!(classify_error(&error), expected.not_applied(), "{error:?}");
    }
}

#[tokio::test]
async fn a_connection_that_went_away_is_a_network_failure() {
    let (near, _far) = tokio::io::duplex(64);
    let (mut sender, connection) = http1::handshake::<_, String>(TokioIo::new(near)).await.unwrap();
    drop(connection);
    let closed = sender.ready().await.unwrap_err();
    let cancelled = sender.send_request(http::Request::default()).await.unwrap_err();
    assert_eq!([classify_error(&closed), classify_error(&cancelled)], [NETWORK; 2]);
}

#[test]
fn an_http2_reason_proves_nothing_unless_the_server_gave_it() {
    let classify = |reason| classify_error(&h2::Error::from(reason));
    assert_eq!([h2::Reason::REFUSED_STREAM, h2::Reason::NO_ERROR].map(classify), [NETWORK; 2]);
    assert_eq!(classify(h2::Reason::HTTP_1_1_REQUIRED), NETWORK.retryable(false));
}

#[tokio::test]
async fn another_requests_refusal_inside_a_body_proves_nothing() {
    let ((_socket, closed), server) =
        (testbed::closed_port(), testbed::Server::script([testbed::Reply::ok("")]));
    let other = Client::builder(TokioExecutor::new()).build_http::<String>();
    let refusal = other.get(format!("http://{closed}").parse().unwrap()).await.unwrap_err();
    let frames = futures_util::stream::iter([Err::<hyper::body::Frame<bytes::Bytes>, _>(refusal)]);
    let request =
        http::Request::post(server.url("/")).body(http_body_util::StreamBody::new(frames));
    let client = Client::builder(TokioExecutor::new()).build_http();
    assert!(
        classify_error(&client.request(request.unwrap()).await.unwrap_err()).may_have_applied()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn network_errors_with_no_kind_of_their_own_are_transient() {
    let (host_down, net_reset, no_buffers) = (112, 102, 105);
    for code in [host_down, net_reset, no_buffers] {
        assert_eq!(retry_core::classify_io(&io::Error::from_raw_os_error(code)), NETWORK);
    }
}
