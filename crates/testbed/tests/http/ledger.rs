//! Ten thousand mixed calls against a server that fails at random and keeps a ledger.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use retry_core::SplitMix64;
use retry_reqwest::{Mark, Rules};
use testbed::{Protocol, Reply, Server};

use super::front_ends::{Sent, Setup};
use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_unmarked_mutation_is_applied_twice() {
    let ledger = Arc::new(Mutex::new(HashMap::<usize, u32>::new()));
    let servers = [Protocol::Http1, Protocol::Http2].map(|protocol| {
        let ledger = ledger.clone();
        Server::start(protocol, move |seen| {
            let reply = match SplitMix64::new(seen.index as u64).next_u64() % 100 {
                ..10 if protocol == Protocol::Http2 => return Reply::Refuse,
                10..20 => Reply::status(503),
                20..25 => Reply::status(429).header("retry-after", 0),
                25..30 => Reply::Close,
                30..32 => Reply::Reset,
                32 => Reply::Stall,
                _ => Reply::ok("done"),
            };
            *ledger.lock().unwrap().entry(seen.uri.path()[1..].parse().unwrap()).or_default() += 1;
            reply
        })
    });
    let mut targets = Vec::new();
    for (server, resend) in servers.iter().flat_map(|server| [(server, false), (server, true)]) {
        let rules = Rules::standard().resend_unprocessed(resend);
        let setup = Setup { rules, budget: false, ..Setup::new(IMPATIENT) }.speaking_to(server);
        targets.extend((0..3).map(|which| (server, setup.build(which))));
    }
    let unmarked = ["POST", "PUT", "PATCH", "DELETE"].map(|method| Sent::new(method, None));
    let requests =
        [&unmarked[..], &[Sent::new("GET", None), Sent::new("POST", Some(Mark::Retryable))]]
            .concat();
    let kind_of = |call: usize| call / targets.len() % requests.len();
    stream::iter(0..10_000)
        .for_each_concurrent(48, async |call| {
            let (server, front) = &targets[call % targets.len()];
            front.send(&server.url(&format!("/{call}")), &requests[kind_of(call)]).await;
        })
        .await;

    let ledger = ledger.lock().unwrap();
    let repeated = ledger.iter().filter(|(_, times)| **times > 1);
    let (mutations, reads): (Vec<_>, Vec<_>) =
        repeated.partition(|(call, _)| kind_of(**call) < unmarked.len());
    assert_eq!(mutations, []);
    assert!(
        ledger.len() > 9_000 && reads.len() > 400,
        "{} applied, {} repeated",
        ledger.len(),
        reads.len()
    );
}
