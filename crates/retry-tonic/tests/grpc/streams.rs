//! The three kinds of stream, and the memory that replay takes.

use futures_util::future::join_all;
use tokio::sync::{Barrier, mpsc};

use super::*;

fn listed() -> RetryLayer {
    quick().idempotent([GET])
}

#[tokio::test]
async fn a_client_stream_and_a_server_stream_are_replayed() {
    let script = Script::new([down(), Step::Echo, down(), Step::Echo]);
    let mut client = script.client(listed());
    let parts = stream::iter(["a", "b", "c"].map(Bytes::from));
    let joined = client.client_streaming(Request::new(parts), GET.parse().unwrap(), Raw).await;
    assert_eq!(joined.unwrap().get_ref(), "abc");
    let replies =
        client.server_streaming(Request::new("d".into()), GET.parse().unwrap(), Raw).await;
    assert_eq!(replies.unwrap().into_inner().map(Result::unwrap).collect::<Vec<_>>().await, ["d"]);
    assert_eq!(script.seen().len(), 4);
}

#[tokio::test]
async fn a_two_way_stream_is_replayed_so_far_and_then_goes_on() {
    let server = Server::start(Options::default(), async |mut request| {
        if attempts(request.metadata()) == 1 {
            request.get_mut().message().await?;
            return Err(Status::unavailable(""));
        }
        Ok(Replies(request.into_inner().boxed()))
    });
    let (sender, mut queue) = mpsc::unbounded_channel();
    sender.send(Bytes::from("first")).unwrap();
    let outgoing = Request::new(stream::poll_fn(move |cx| queue.poll_recv(cx)));
    let mut client = client(listed().replay_limits(100, 100), server.channel());
    let mut echoes =
        client.streaming(outgoing, GET.parse().unwrap(), Raw).await.unwrap().into_inner();
    assert_eq!(echoes.message().await.unwrap().unwrap(), "first");
    // The stream is committed, so the next call has all the room.
    let parts = Request::new(stream::iter([Bytes::from(vec![0; 95])]));
    client.streaming(parts, GET.parse().unwrap(), Raw).await.unwrap();
    sender.send(vec![7; 5000].into()).unwrap();
    assert_eq!(echoes.message().await.unwrap().unwrap(), vec![7; 5000]);
    drop(sender);
    assert!(echoes.message().await.unwrap().is_none());
}

#[tokio::test]
async fn a_request_over_a_mebibyte_is_sent_once_and_whole() {
    for (size, sent) in [((1 << 20) - 5, 3), (1 << 20, 1)] {
        let script = Script::new([down()]);
        let request = Request::new(vec![7; size].into());
        let status = send(&script.client(listed()), GET, request).await.unwrap_err();
        assert_eq!(
            Vec::from_iter(script.seen().iter().map(|seen| seen.body.len())),
            vec![size; sent]
        );
        assert_eq!(report(&status).unwrap().reason() == StopReason::NotReplayable, sent == 1);
    }
}

#[tokio::test]
async fn a_channels_calls_share_a_bounded_memory_and_give_it_back() {
    let together = Arc::new(Barrier::new(10));
    let server = Server::start(Options::default(), move |mut request| {
        let together = together.clone();
        async move {
            request.get_mut().message().await?;
            if attempts(request.metadata()) > 1 {
                return reply("");
            }
            together.wait().await;
            Err(Status::unavailable(""))
        }
    });
    let client = client(listed().replay_limits(2000, 3500), server.channel());
    for _ in 0..2 {
        let calls = (0..10).map(|_| send(&client, GET, Request::new(vec![0; 1000].into())));
        assert_eq!(join_all(calls).await.iter().flatten().count(), 3);
    }
}
