//! Every interface that uses a timer, in a task on each real executor.

use std::future::ready;
use std::hint::black_box;
use std::pin::Pin;
use std::time::Duration;

use backon::Retryable;
use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use retry_core::{Breaker, Layer as _, Limit, Request, Retrier, Seed, Service as _, Timer};
use retry_tower::{BreakerLayer, HttpRetryLayer, RetryLayer, Rules};
use tower::{Layer as _, Service as _, ServiceExt, service_fn};

use crate::harness::{Bench, Case};
use crate::work::*;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A timeout over async-io's timer, as smol's docs build one.
fn or_timer<F: Future<Output = Outcome>>(
    limit: Duration,
    future: F,
) -> impl Future<Output = Outcome> {
    smol::future::or(future, FutureExt::map(smol::Timer::after(black_box(limit)), |_| Err(Error)))
}

fn retrier<T: Timer, E>(timer: T) -> Retrier<T, E> {
    Retrier::new(GUARDED, timer, Seed::OS)
}

/// A macro, because only concrete types show that a core service's future is `Send`.
macro_rules! table {
    ($bench:ident, $title:literal, $spawn:expr, $timer:expr, $within:expr) => {{
        let (op, spawn) = (operation::<true>, $spawn);
        // Each task makes its own `$state`, and then one `$call` after another.
        macro_rules! case {
            ($name:literal, $state:pat = $make:expr, $call:expr) => {
                Case::batch($name, |calls| {
                    spawn(Box::pin(async move {
                        let $state = $make;
                        for _ in 0..calls {
                            assert!($call.await.is_ok());
                        }
                    }))
                })
            };
        }
        let plain = move || service_fn(move |()| op());
        let http = move || service_fn(move |_| op().map_ok(http::Response::new));
        let get = || http::Request::new(());
        let items = move || stream::repeat(()).then(move |()| op());
        let cases = vec![
            case!("the bare operation", () = (), op()),
            case!("floor: one timeout", () = (), $within(TIMEOUT, op())),
            case!("backon", () = (), $within(DEADLINE, (move || $within(TIMEOUT, op())).retry(backon()))),
            case!("ours, `retrier.run`", retrier = retrier($timer), black_box(&retrier).run(op)),
            case!("ours, own loop over `&mut`", retrier = retrier($timer), own_loop(black_box(&retrier), op)),
            case!(
                "ours, polling",
                retrier = retrier($timer),
                black_box(&retrier).run(op).until(|&n| n == 7, Limit::deadline(DEADLINE))
            ),
            case!(
                "ours, core `Service`",
                mut service = retry_core::RetryLayer::new(retrier($timer)).layer(CoreService(op)),
                black_box(&mut service).call(Request::retryable(()))
            ),
            case!(
                "ours, tower layer",
                mut service = RetryLayer::new(retrier($timer)).layer(plain()),
                black_box(&mut service).ready().and_then(|ready| ready.call(Request::retryable(())))
            ),
            case!(
                "ours, tower's HTTP layer",
                mut service = HttpRetryLayer::new(retrier($timer), Rules::standard()).layer(http()),
                black_box(&mut service).ready().and_then(|ready| ready.call(get()))
            ),
            case!(
                "our breaker alone, which arms no timer",
                mut service = BreakerLayer::new(Breaker::new(), retrier($timer)).layer(plain()),
                black_box(&mut service).ready().and_then(|ready| ready.call(()))
            ),
            case!(
                "a reconnecting stream's item, likewise",
                mut items = Box::pin(retrier($timer).reconnect(move |_| ready(Ok(items())), |&n| n)),
                items.next().map(|item| item.unwrap_or(Err(Error)))
            ),
        ];
        $bench.timed_table($title, cases);
    }};
}

pub fn executors(bench: &mut Bench) {
    let tokio = tokio::runtime::Runtime::new().expect("a runtime");
    table!(
        bench,
        "Pending once, in a task on multi-thread tokio",
        |task: Task| tokio.block_on(tokio.spawn(task)).expect("no panic"),
        retry_tokio::TokioTimer,
        within
    );
    table!(
        bench,
        "Pending once, in a task on smol",
        |task: Task| smol::block_on(smol::spawn(task)),
        retry_smol::SmolTimer,
        or_timer
    );
    table!(
        bench,
        "Pending once, in a task on async-std",
        |task: Task| async_std::task::block_on(async_std::task::spawn(task)),
        retry_async_std::AsyncStdTimer,
        or_timer
    );
}
