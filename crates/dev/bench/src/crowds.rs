//! Shared budgets, and many calls at once.

use std::hint::black_box;
use std::task::{Context, Waker};
use std::time::Instant;

use backon::Retryable;
use retry_core::Policy;
use tower::retry::budget::{Budget, TpsBudget};

use crate::harness::{Bench, Case, drive};
use crate::work::*;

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
