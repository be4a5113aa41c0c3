//! The manual's recipes at work. Each is a file in `ours/`, which its page quotes whole.

mod ours {
    pub mod batch;
    pub mod blocking;
    pub mod pool;
    pub mod sdk;
}

#[expect(dead_code, reason = "these only have to compile, for their length")]
mod backon {
    mod batch;
    mod blocking;
    mod pool;
    mod sdk;
    mod transaction;
}

use std::cell::RefCell;
use std::fs::read_to_string;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use retry_tokio::{Backoff, Policy, TokioTimer, millis, retrier, secs};
use testbed::{Ending, Reply, Server};
use tokio::time::{Instant, sleep};

#[test]
fn each_recipe_is_in_the_manual_and_no_longer_than_with_backon() {
    let pages = ["writes", "sdks", "recipes"].map(|page| format!("../../../docs/{page}.md"));
    let manual = pages.map(|page| read_to_string(page).unwrap()).concat();
    for name in ["batch", "blocking", "pool", "sdk", "transaction"] {
        let [ours, peer] = ["ours", "backon"]
            .map(|side| read_to_string(format!("tests/recipes/{side}/{name}.rs")).unwrap());
        assert!(manual.contains(&ours), "{name}");
        let is_code = |line: &&str| !line.is_empty() && !line.trim().starts_with("//");
        let [ours, peer] = [ours, peer].map(|text| text.lines().filter(is_code).count());
        println!("{name}: {ours} lines, against {peer}");
        assert!(ours <= peer, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_stores_each_row_once_though_the_server_takes_few_at_a_time() {
    let (stored, mut rows) = (RefCell::new(Vec::new()), Vec::from_iter(0..100));
    let put = async |mut rows: Vec<u32>| {
        stored.borrow_mut().extend(rows.drain(..rows.len().min(7)));
        Ok(rows)
    };
    ours::batch::store(&retrier(Policy::new()), &mut rows, put).await.unwrap();
    assert_eq!((stored.take(), rows), (Vec::from_iter(0..100), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pool_loses_nothing_in_an_outage() {
    let (start, done) = (Instant::now(), RefCell::new(Vec::new()));
    let run = async |job| {
        sleep(millis(20)).await;
        match start.elapsed().as_secs() {
            _ if job == 7 => return Err(ErrorKind::InvalidInput.into()),
            1..300 => return Err(ErrorKind::ConnectionRefused.into()),
            300..600 => std::future::pending().await,
            _ => done.borrow_mut().push(job),
        }
        io::Result::Ok(())
    };
    let failed = ours::pool::work(Vec::from_iter(0..10_000), run).await;
    assert_eq!((failed.len(), failed[0].0, done.borrow().len()), (1, 7, 9_999));
}

#[tokio::test(flavor = "multi_thread")]
async fn ureq_retries_disconnects_timeouts_and_503s_and_obeys_hints() {
    let policy = Policy::new().backoff(Backoff::constant(millis(2))).deadline(secs(60));
    let retrier = retry_blocking::retrier(policy.attempt_timeout(millis(500)));
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let get = |server: &Server| {
        tokio::task::block_in_place(|| ours::blocking::get(&retrier, &agent, &server.url("/")))
    };
    let cut = |ending| Reply::ok("a").header("content-length", 9).ending(ending);
    let hinted = Reply::status(429).header("retry-after-ms", 300);
    for first in
        [Reply::Reset, Reply::Close, Reply::Stall, cut(Ending::Cut), cut(Ending::Stall), hinted]
    {
        let least = if matches!(first, Reply::Respond { status: 429, .. }) { 300 } else { 0 };
        let server = Server::script([first, Reply::ok("hello")]);
        assert_eq!((&get(&server).unwrap()[..], server.count()), ("hello", 2));
        assert!(server.seen()[1].at - server.seen()[0].at >= millis(least));
    }
    for (status, sent) in [(503, 3), (404, 1)] {
        let server = Server::script([Reply::status(status)]);
        let error = get(&server).unwrap_err().downcast::<retry_http::StatusError>().unwrap();
        assert_eq!((error.status().as_u16(), server.count()), (status, sent));
    }
}

#[tokio::test(start_paused = true)]
async fn an_sdk_spawns_on_any_runtime_with_any_error() {
    let sdk = Arc::new(ours::sdk::Sdk::new(TokioTimer));
    let failed = tokio::spawn(async move {
        let text = sdk.send(|| async { Err::<(), _>("down") }).await.unwrap_err();
        (text, sdk.send(std::future::pending::<Result<(), u8>>).await.unwrap_err())
    });
    let (text, number) = failed.await.unwrap();
    assert_eq!((text.error(), text.attempts(), number.error()), (Some(&"down"), 3, None));

    let sdk = ours::sdk::Sdk::new(retry_smol::SmolTimer);
    let task = smol::spawn(async move { sdk.send(|| async { io::Result::Ok(7) }).await });
    assert_eq!(smol::block_on(task).unwrap(), 7);
}
