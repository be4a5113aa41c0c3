use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::{Body, Frame};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use retry_tokio::{TokioTimer, retrier};
use retry_tower::*;
use testbed::{Ending, Reply, Server};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::*;

fn hyper<B: Body<Data: Send> + Send>() -> Client<HttpConnector, B> {
    Client::builder(TokioExecutor::new()).build_http()
}

fn layer(policy: Policy) -> HttpRetryLayer<TokioTimer> {
    HttpRetryLayer::new(retrier(policy), Rules::standard())
}

fn get(server: &Server) -> Request<Empty<Bytes>> {
    Request::get(server.url("/")).body(Empty::new()).unwrap()
}

#[tokio::test]
async fn towers_own_layers_run_again_on_each_attempt() {
    let (server, tokens) = (
        Server::script([Reply::Stall, Reply::status(503), Reply::ok("")]),
        Arc::new(AtomicUsize::new(0)),
    );
    let service = ServiceBuilder::new()
        .layer(layer(QUICK))
        .map_request(move |mut request: Request<_>| {
            request.headers_mut().append("authorization", tokens.fetch_add(1, SeqCst).into());
            request
        })
        .concurrency_limit(1)
        .buffer(8)
        .rate_limit(1, millis(500))
        .timeout(millis(400))
        .service(hyper());
    let start = std::time::Instant::now();
    let response = tokio::spawn(service.oneshot(get(&server))).await.unwrap().unwrap();
    assert!(response.status() == 200 && start.elapsed() >= secs(1));
    let tokens = server
        .seen()
        .into_iter()
        .flat_map(|seen| Vec::from_iter(seen.headers.get_all("authorization").iter().cloned()));
    assert_eq!(Vec::from_iter(tokens), ["0", "1", "2"]);
}

#[tokio::test]
async fn the_last_error_can_be_downcast() {
    let server = Server::script([Reply::Reset]);
    let error = ServiceBuilder::new()
        .layer(layer(QUICK))
        .service(hyper())
        .oneshot(get(&server))
        .await
        .unwrap_err();
    assert!(error.is::<hyper_util::client::legacy::Error>());
}

fn stream() -> StreamBody<impl futures_util::Stream<Item = Result<Frame<Bytes>, BoxError>> + Unpin>
{
    let frames = ["one ", "two ", "three"].map(|chunk| Ok(Frame::data(chunk.into())));
    StreamBody::new(futures_util::stream::iter(frames))
}

async fn bodies_seen<B>(body: B) -> Vec<Bytes>
where
    B: ReplayBody + Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    let server = Server::script([Reply::status(503)]);
    let request = Request::put(server.url("/")).extension(Mark::Retryable).body(body).unwrap();
    let service = ServiceBuilder::new().layer(layer(QUICK)).service(hyper());
    assert_eq!(service.oneshot(request).await.unwrap().status(), 503);
    server.seen().into_iter().map(|seen| seen.body).collect()
}

#[tokio::test]
async fn a_stream_is_replayed_only_on_request_and_within_its_limit() {
    assert_eq!(bodies_seen(stream()).await, ["one two three"]);
    assert_eq!(bodies_seen(stream().boxed_unsync()).await, ["one two three"]);
    assert_eq!(bodies_seen(Replay::new(stream(), 13)).await, ["one two three"; 3]);
    assert_eq!(bodies_seen(Replay::new(stream(), 12)).await, ["one two three"]);
    assert_eq!(bodies_seen(Replay::new(String::from("sized"), 5)).await, ["sized"; 3]);
    assert_eq!(bodies_seen(Empty::<Bytes>::new().boxed()).await, [""; 3]);
}

#[tokio::test]
async fn a_replay_continues_a_half_read_stream_and_cuts_off_the_old_reader() {
    let trailers = HeaderMap::from_iter([(http::header::ETAG, 1.into())]);
    let mut first =
        Replay::new(stream().with_trailers(std::future::ready(Some(Ok(trailers.clone())))), 99);
    let mut kept = first.replay().unwrap();
    assert_eq!(first.frame().await.unwrap().unwrap().into_data().unwrap(), "one ");
    for _ in 0..2 {
        kept.supersede();
        assert!(first.frame().await.unwrap().is_err() && !first.is_end_stream());
        let all = kept.replay().unwrap().collect().await.unwrap();
        assert_eq!(all.trailers(), Some(&trailers));
        assert_eq!(all.to_bytes(), "one two three");
    }
}

#[tokio::test]
async fn buffered_mode_reads_the_body_inside_the_attempt() {
    let part = |status, ending| Reply::status(status).body("part").ending(ending);
    let long = Ending::Repeat(99, millis(0));
    let cases = [
        (
            vec![part(200, Ending::Cut), part(200, Ending::Stall), Reply::ok("whole")],
            3,
            Some((200, "whole", false)),
        ),
        (vec![part(404, Ending::Stall)], 1, Some((404, "part", true))),
        (vec![part(503, Ending::Cut)], 3, Some((503, "part", true))),
        (vec![part(400, long)], 1, Some((400, "partpa", true))),
        (vec![part(200, long)], 1, None),
    ];
    join_all(cases.map(async |(replies, attempts, expected)| {
        let server = Server::script(replies);
        let layer = layer(IMPATIENT).buffered(BodyLimits::new().success(10).error(6));
        match (
            ServiceBuilder::new().layer(layer).service(hyper()).oneshot(get(&server)).await,
            expected,
        ) {
            (Ok(response), Some((status, body, truncated))) => {
                assert_eq!(
                    (
                        response.status().as_u16(),
                        response.extensions().get::<Truncated>().is_some()
                    ),
                    (status, truncated)
                );
                assert_eq!(response.collect().await.unwrap().to_bytes(), body);
            }
            (Err(error), None) => assert!(error.is::<TooLarge>()),
            other => panic!("{other:?}"),
        }
        assert_eq!(server.count(), attempts);
    }))
    .await;
}

#[tokio::test]
async fn a_reader_that_is_waiting_on_the_source_hears_that_it_is_superseded() {
    let mut waiting = Replay::new(
        StreamBody::new(futures_util::stream::pending::<Result<Frame<Bytes>, BoxError>>()),
        9,
    );
    let mut kept = waiting.replay().unwrap();
    let reader = tokio::spawn(async move { waiting.frame().await.unwrap().is_err() });
    tokio::task::yield_now().await;
    kept.supersede();
    assert!(tokio::time::timeout(secs(20), reader).await.unwrap().unwrap());
}

#[tokio::test]
async fn an_http_breaker_counts_a_5xx_and_not_a_4xx() {
    let server = Server::script([404, 404, 501, 501].map(Reply::status));
    let breaker = BreakerLayer::new(
        retry_core::Breaker::new().min_calls(2).window(secs(1 << 30)),
        retrier(QUICK),
    );
    let service = ServiceBuilder::new()
        .layer(breaker.http(Rules::standard()))
        .layer(layer(QUICK))
        .service(hyper());
    for admitted in [true, true, true, true, false] {
        assert_eq!(service.clone().oneshot(get(&server)).await.is_ok(), admitted);
    }
}

#[test]
fn a_replay_takes_memory_for_its_bytes_and_not_for_its_frames() {
    for (frames, size, limit) in [(3_000_000, 0, 1 << 10), (1 << 20, 1, 1 << 20)] {
        let chunks =
            (0..frames).map(|_| Ok::<_, BoxError>(Frame::data(Bytes::from_static(&b"x"[..size]))));
        let mut body = Replay::new(StreamBody::new(futures_util::stream::iter(chunks)), limit);
        let used =
            allocation_counter::measure(|| while body.frame().now_or_never().unwrap().is_some() {});
        assert!(used.bytes_max < limit as u64 * 11 / 10, "{} bytes", used.bytes_max);
        assert_eq!(
            body.replay().unwrap().collect().now_or_never().unwrap().unwrap().to_bytes().len(),
            frames * size
        );
    }
}

#[tokio::test]
async fn a_replay_gives_short_and_long_chunks_back_in_order() {
    let chunks = [1, 5000, 0, 3000, 3000, 7, 9000, 2]
        .map(|size| Bytes::from_iter((0..size).map(|n| (n * size) as u8)));
    let frames = chunks.clone().map(|chunk| Ok::<_, BoxError>(Frame::data(chunk)));
    let body = Replay::new(StreamBody::new(futures_util::stream::iter(frames)), 1 << 20);
    for _ in 0..2 {
        assert_eq!(body.replay().unwrap().collect().await.unwrap().to_bytes(), chunks.concat());
    }
}

#[tokio::test]
async fn an_http_breaker_honours_its_retriers_classifier() {
    let server = Server::script([Reply::Reset]);
    let harmless =
        retrier(QUICK).classify(|_| retry_core::Failure::permanent(retry_core::Kind::Client));
    let breaker = BreakerLayer::new(retry_core::Breaker::new().min_calls(1), harmless);
    let service = ServiceBuilder::new()
        .layer(breaker.http(Rules::standard()))
        .layer(layer(QUICK.max_attempts(1)))
        .service(hyper());
    for _ in 0..3 {
        service.clone().oneshot(get(&server)).await.unwrap_err();
    }
    assert_eq!(server.count(), 3);
}
