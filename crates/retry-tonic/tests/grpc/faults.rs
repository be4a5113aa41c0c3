//! Refused, cut and retired connections, in the clear and over TLS.

use std::collections::HashMap;

use futures_util::future::join_all;
use grpcbed::Gate;
use testbed::{Protocol, Reply, closed_port};
use tokio::time::sleep;

use super::*;

fn echo(options: Options) -> Server {
    Server::start(options, async |mut request| reply(request.get_mut().message().await?.unwrap()))
}

fn lazy(url: String) -> Channel {
    Channel::from_shared(url).unwrap().connect_lazy()
}

#[tokio::test]
async fn any_call_waits_for_a_server_that_restarts() {
    let waits = r#"{"methodConfig": [{"name": [{}], "waitForReady": true}]}"#;
    let patient = QUICK.backoff(Backoff::constant(millis(20))).max_attempts(500);
    for tls in [false, true] {
        for layer in [
            quick().policy(patient),
            configured(r#", "maxAttempts": 2"#, "").policy(patient),
            quick().config(waits.parse().unwrap()),
        ] {
            let server = echo(Options { tls, ..Options::default() });
            let gate = Gate::open(([127, 0, 0, 1], 0).into(), server.address).await;
            let (client, address) = (client(layer, server.channel_at(gate.address)), gate.address);
            get(&client).await.unwrap();
            drop(gate);
            sleep(millis(200)).await;
            let restart = async {
                sleep(millis(200)).await;
                Gate::open(address, server.address).await
            };
            tokio::join!(get(&client), restart).0.unwrap();
        }
    }
}

#[tokio::test]
async fn a_call_that_never_connects_says_that_it_was_not_applied() {
    let (_socket, closed) = closed_port();
    let waits = r#"{"methodConfig": [{"name": [{}], "waitForReady": true, "timeout": "0.3s"}]}"#;
    let untrusted = echo(Options { tls: true, ..Options::default() });
    let stranger = echo(Options { tls: true, ..Options::default() }).channel_at(untrusted.address);
    for (layer, channel, code, made) in [
        (quick(), lazy(format!("http://{closed}")), Code::Unavailable, 3),
        (
            quick().config(waits.parse().unwrap()),
            lazy(format!("http://{closed}")),
            Code::DeadlineExceeded,
            1,
        ),
        (configured("", ""), stranger, Code::Unavailable, 1),
    ] {
        let status = get(&client(layer, channel)).await.unwrap_err();
        let facts = (status.code(), attempts(status.metadata()), may_have_applied(&status));
        assert_eq!(facts, (code, made, false), "{status}");
    }
}

#[tokio::test]
async fn what_a_proxy_or_http_2_says_is_mapped_and_a_refusal_costs_no_attempt() {
    let done = Reply::status(200).header("grpc-status", 5);
    let garbled =
        Reply::status(200).header("grpc-status", 14).header("grpc-status-details-bin", "!");
    for (first, layer, code, sent, made) in [
        (Reply::Refuse, quick(), Code::NotFound, 2, 1),
        (Reply::GoAway(0), quick(), Code::NotFound, 2, 1),
        (Reply::Reset, quick(), Code::Unavailable, 1, 1),
        (Reply::Reset, configured("", ""), Code::NotFound, 2, 2),
        (Reply::ResetStream, configured("", ""), Code::Internal, 1, 1),
        (Reply::status(503), quick(), Code::Unavailable, 1, 1),
        (Reply::status(429), configured("", ""), Code::NotFound, 2, 2),
        (Reply::status(404), configured("", ""), Code::Unimplemented, 1, 1),
        (garbled, configured("", ""), Code::NotFound, 2, 2),
    ] {
        let server = testbed::Server::script_on(Protocol::Http2, [first.clone(), done.clone()]);
        let status = get(&client(layer, lazy(server.url("")))).await.unwrap_err();
        let facts = (status.code(), server.count(), attempts(status.metadata()));
        assert_eq!(facts, (code, sent, made), "{first:?}: {status}");
        let counted = server.seen()[sent - 1].headers.contains_key("grpc-previous-rpc-attempts");
        assert_eq!(counted, made > 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn goaways_under_load_fail_no_call() {
    for tls in [false, true] {
        let server = echo(Options { tls, connection_age: Some(millis(40)) });
        let client = client(quick().policy(QUICK.max_attempts(10)), server.channel());
        let work = async |_| {
            for _ in 0..50 {
                get(&client).await.unwrap();
            }
        };
        join_all((0..20).map(work)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_unlisted_method_is_applied_twice_in_ten_thousand_faulty_calls() {
    for tls in [false, true] {
        let ledger = Arc::new(Mutex::new(HashMap::<u32, u32>::new()));
        let book = ledger.clone();
        let server = Server::start(
            Options { tls, connection_age: Some(millis(100)) },
            move |mut request| {
                let book = book.clone();
                async move {
                    let message = request.get_mut().message().await?.ok_or(Status::internal(""))?;
                    let id = u32::from_be_bytes(message[..].try_into().unwrap());
                    *book.lock().unwrap().entry(id).or_default() += 1;
                    match id % 7 {
                        0 => Err(Status::unavailable("applied all the same")),
                        1 => Ok(Replies(stream::iter([Err(Status::unavailable("late"))]).boxed())),
                        _ => reply(""),
                    }
                }
            },
        );
        let gate = Gate::open(([127, 0, 0, 1], 0).into(), server.address).await;
        let client = client(configured("", ""), server.channel_at(gate.address));
        let call = async |id: u32| {
            if id % 200 == 199 {
                gate.cut();
            }
            (
                id,
                send(&client, "/bank.Accounts/Pay", Request::new(id.to_be_bytes().to_vec().into()))
                    .await,
            )
        };
        let results =
            stream::iter(0..5000).map(call).buffer_unordered(16).collect::<Vec<_>>().await;
        let (ledger, mut cut) = (ledger.lock().unwrap(), 0);
        for (id, result) in results {
            let applied = ledger.get(&id).copied().unwrap_or(0);
            match result {
                Ok(_) => assert_eq!(applied, 1),
                Err(status) => {
                    assert!(applied <= u32::from(may_have_applied(&status)), "{applied}: {status}");
                    cut += u32::from(id % 7 > 1);
                }
            }
        }
        assert!(cut > 0 && ledger.len() > 3000, "{cut} of {}", ledger.len());
    }
}
