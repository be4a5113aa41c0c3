//! Real executors, shared budgets, and many calls at once.

use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Instant;

use backon::Retryable;
use futures_util::FutureExt;
use retry_core::Policy;
use tower::retry::budget::{Budget, TpsBudget};

use crate::harness::{Bench, Case, drive};
use crate::work::*;

/// A timeout over async-io's timer, as smol's docs build one.
fn or_timer<F: Future<Output = Outcome>>(
    limit: std::time::Duration,
    future: F,
) -> impl Future<Output = Outcome> {
    smol::future::or(future, smol::Timer::after(black_box(limit)).map(|_| Err(Error)))
}

pub fn executors(bench: &mut Bench) {
    let op = operation::<true>;
    let tokio = tokio::runtime::Runtime::new().expect("a runtime");
    macro_rules! table {
        ($title:literal, $run:expr, $retrier:path, $within:expr) => {{
            let retrier: &_ = Box::leak(Box::new($retrier(GUARDED)));
            macro_rules! case {
                ($name:literal, $call:expr) => {
                    Case::batch($name, |calls| {
                        $run(Box::pin(async move {
                            for _ in 0..calls {
                                assert!($call.await.is_ok());
                            }
                        }) as Pin<Box<dyn Future<Output = ()> + Send>>)
                    })
                };
            }
            let cases = vec![
                case!("the bare operation", op()),
                case!("floor: one timeout", $within(TIMEOUT, op())),
                case!(
                    "backon",
                    $within(DEADLINE, (move || $within(TIMEOUT, op())).retry(backon()))
                ),
                case!("ours", black_box(retrier).run(op)),
            ];
            bench.timed_table($title, cases);
        }};
    }
    table!(
        "Pending once, in a task on multi-thread tokio",
        |task| tokio.block_on(tokio.spawn(task)).expect("no panic"),
        retry_tokio::retrier,
        within
    );
    table!(
        "Pending once, in a task on smol",
        |task| smol::block_on(smol::spawn(task)),
        retry_smol::retrier,
        or_timer
    );
    table!(
        "Pending once, in a task on async-std",
        |task| async_std::task::block_on(async_std::task::spawn(task)),
        retry_async_std::retrier,
        or_timer
    );
}

pub fn budgets(bench: &mut Bench) {
    let (ours, theirs) = (retry_tokio::retrier(Policy::new()), TpsBudget::default());
    for (threads, title) in
        [(1, "A budget on success, 1 thread"), (2, "A budget on success, 2 threads")]
    {
        let calls: [(_, &(dyn Fn() -> Outcome + Sync)); 3] = [
            ("the bare operation", &|| drive(operation::<false>())),
            ("`TpsBudget::deposit` alone", &|| {
                drive(operation::<false>()).inspect(|_| theirs.deposit())
            }),
            ("our whole call", &|| drive(ours.run(operation::<false>))),
        ];
        let cases = calls.iter().map(|(name, call)| {
            Case::batch(name, move |calls| {
                std::thread::scope(|scope| {
                    (0..threads).for_each(|_| {
                        _ = scope.spawn(|| (0..calls).for_each(|_| assert!(call().is_ok())))
                    })
                });
            })
        });
        let Some(costs) = bench.timed_table(title, cases.collect()) else { continue };
        bench.at_most(
            &format!("{title}: ns, a tenth of `TpsBudget`'s"),
            costs["our whole call"].nanos,
            costs["`TpsBudget::deposit` alone"].nanos / 10.0,
        );
    }
}

/// Nanoseconds and bytes for each of `count` calls that fail once, begin their wait, and are dropped.
fn crowd<F: Future>(count: usize, call: impl Fn() -> F) -> (f64, f64) {
    let (mut nanos, mut cx) = (f64::MAX, Context::from_waker(Waker::noop()));
    let mut run = || {
        let mut calls = Vec::from_iter((0..count).map(|_| Box::pin(call())));
        assert!(calls.iter_mut().all(|call| call.as_mut().poll(&mut cx).is_pending()));
    };
    let used = crate::heap::measure(&mut run);
    for _ in 0..7 {
        let start = Instant::now();
        run();
        nanos = nanos.min(start.elapsed().as_secs_f64() * 1e9);
    }
    (nanos / count as f64, used.peak_bytes as f64 / count as f64)
}

pub fn crowds(bench: &mut Bench) {
    if !bench.begin("Many calls waiting at once") {
        return;
    }
    let fail = || std::future::ready(black_box(Err(Error)));
    // A crowd that takes over a second to fail would be an outage, and the budget would thin it.
    let retrier = retry_tokio::retrier(GUARDED).no_budget();
    println!(
        "| Calls | backon, ns each | Bytes each | Ours, ns each | Bytes each |\n|---|---|---|---|---|"
    );
    let [few, many] = [10_000, 1_000_000].map(|count| {
        let theirs =
            crowd(count, || within(DEADLINE, (move || within(TIMEOUT, fail())).retry(backon())));
        let ours = crowd(count, || retrier.run(fail));
        println!("| {count} | {:.0} | {:.0} | {:.0} | {:.0} |", theirs.0, theirs.1, ours.0, ours.1);
        (ours, theirs)
    });
    bench.at_most(
        "A million calls: ns each, 1.5 times that of ten thousand",
        many.0.0,
        few.0.0 * 1.5,
    );
    bench.at_most("A million calls: bytes each, backon's", many.0.1, many.1.1);
}
