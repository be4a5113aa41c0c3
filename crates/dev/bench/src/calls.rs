//! One call at a time, through every interface that is not HTTP.

use std::cell::Cell;
use std::hint::black_box;

use backon::{BlockingRetryable, Retryable};
use layered::{Execute, Service as _, Stack};
use retry_core::{
    Failure, Instant, Kind, Layer as _, Policy, Request, Retrier, Schedule, Seed, Service as _,
    Step,
};
use retry_tokio::retrier;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tokio::time::sleep;
use tower::{BoxError, Layer as _, ServiceBuilder, service_fn};

use crate::harness::{Bench, Case, drive};
use crate::work::*;

pub fn seatbelt_context() -> ResilienceContext<(), Outcome> {
    ResilienceContext::new(tick::Clock::new_tokio())
}

pub fn recovery(outcome: &Outcome) -> RecoveryInfo {
    if outcome.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() }
}

macro_rules! seatbelt_retry {
    ($context:expr) => {
        seatbelt::retry::Retry::layer("retry", $context)
            .clone_input()
            .recovery_with(|outcome, _| recovery(outcome))
            .max_retry_attempts(2)
    };
}

/// Our interfaces that take a retrier, with `policy` and the default budget.
fn ours<'a, const PENDS: bool>(policy: Policy) -> [Case<'a>; 4] {
    let shared: &retry_tokio::Retrier<Error> = Box::leak(Box::new(retrier(policy)));
    let mut service = retry_tokio::layer(policy).layer(CoreService(operation::<PENDS>));
    let tower =
        retry_tower::RetryLayer::new(retrier(policy)).layer(service_fn(|()| operation::<PENDS>()));
    [
        Case::future("ours, `retrier.run`", move || black_box(shared).run(operation::<PENDS>)),
        Case::future("ours, own loop over `&mut`", move || {
            own_loop(black_box(shared), operation::<PENDS>)
        }),
        Case::plain("ours, core `Service`", move || {
            drive(black_box(&mut service).call(Request::retryable(())))
        }),
        tower_case("ours, tower layer", tower, || Request::retryable(())),
    ]
}

pub const RUN: &str = "ours, `retrier.run`";

pub fn first_attempt(bench: &mut Bench) {
    let op = operation::<false>;
    let tower =
        |budget| tower::retry::Retry::new(tower_policy(budget, sleep), service_fn(move |()| op()));
    let seatbelt =
        (seatbelt_retry!(&seatbelt_context()), Execute::new(move |()| op())).into_service();
    let (budget, blocking) = (retry_core::Budget::new(), retry_blocking::retrier(Policy::new()));
    let shared = std::sync::Arc::new(());
    let mut cases = vec![
        Case::future("the bare operation", op),
        Case::future("floor: one `Arc` clone, for a tower future to own", || {
            (black_box(shared.clone()), op()).1
        }),
        Case::future("backon", || op.retry(backon())),
        Case::future("tokio-retry", || tokio_retry::Retry::start(tokio_retry(), op)),
        tower_case("tower", tower(false), || ()),
        tower_case("tower with `TpsBudget`", tower(true), || ()),
        Case::future("seatbelt", || black_box(&seatbelt).execute(())),
        Case::future("ours, `retry`", || {
            retry_tokio::retry(op).schedule(*black_box(&const { Schedule::new() }))
        }),
    ];
    cases.extend(ours::<false>(Policy::new()));
    cases.extend([
        Case::plain("ours, machine by hand", || {
            let mut machine = black_box(&const { Policy::new() })
                .start(1, Instant::ZERO)
                .budget(black_box(&budget));
            drive(op()).map(|_| machine.on_success(Instant::ZERO))
        }),
        Case::plain("backon, blocking", || (|| drive(op())).retry(backon()).call()),
        Case::plain("ours, blocking", || black_box(&blocking).run(|_| drive(op())).wait()),
    ]);
    let Some(costs) = bench.table("First attempt succeeds", cases) else { return };
    for ours in [RUN, "ours, `retry`"] {
        let what = format!("First attempt, {ours}: instructions, backon's");
        bench.at_most(&what, costs[ours].instructions, costs["backon"].instructions);
    }
}

pub fn guarded<const PENDS: bool>(bench: &mut Bench) {
    let op = operation::<PENDS>;
    let tower = |budget| {
        let inner = ServiceBuilder::new().timeout(TIMEOUT).service_fn(move |()| op());
        let stack = ServiceBuilder::new().timeout(DEADLINE).retry(tower_policy(budget, sleep));
        stack.map_err(BoxError::from).service(inner)
    };
    let context = seatbelt_context();
    let limit = |time| {
        seatbelt::timeout::Timeout::layer("limit", &context).timeout_error(|_| Error).timeout(time)
    };
    let seatbelt =
        (limit(DEADLINE), seatbelt_retry!(&context), limit(TIMEOUT), Execute::new(move |()| op()))
            .into_service();
    let mut cases = vec![
        Case::future("the bare operation", op),
        Case::future("floor: one clock read", || (black_box(tokio::time::Instant::now()), op()).1),
        Case::future("floor: one tokio timeout", || within(TIMEOUT, op())),
        Case::future("backon", || {
            within(DEADLINE, (move || within(TIMEOUT, op())).retry(backon()))
        }),
        Case::future("tokio-retry", || {
            within(
                DEADLINE,
                tokio_retry::Retry::start(tokio_retry(), move || within(TIMEOUT, op())),
            )
        }),
        tower_case("tower", tower(false), || ()),
        tower_case("tower with `TpsBudget`", tower(true), || ()),
        Case::future("seatbelt", || black_box(&seatbelt).execute(())),
    ];
    cases.extend(ours::<PENDS>(GUARDED));
    let title = if PENDS {
        "Timeout and deadline, pending once"
    } else {
        "Timeout and deadline, ready at once"
    };
    let Some(costs) = bench.table(title, cases) else { return };
    let (ours, backon) = (costs[RUN], costs["backon"]);
    let what = format!("{title}: instructions, half of backon's");
    bench.at_most(&what, ours.instructions, backon.instructions / 2.0);
    if PENDS {
        let limit = backon.future_bytes * 2.0 / 3.0;
        bench.at_most("Future: bytes, two thirds of backon's", ours.future_bytes, limit);
        let allocations = ours.allocations + costs["ours, tower layer"].allocations;
        bench.at_most("Allocations of a call and of the tower layer", allocations, 0.0);
    }
}

pub fn two_retries<const PENDS: bool>(bench: &mut Bench) {
    let count = Cell::new(0);
    let op = || flaky(&count);
    let tower = |budget| {
        tower::retry::Retry::new(
            tower_policy(budget, no_sleep::<PENDS>),
            service_fn(move |()| op()),
        )
    };
    // A success earns back what the one failed retry costs, so that the budget never refuses.
    let budgeted = || {
        Retrier::new(Policy::new(), NoTimer::<PENDS>, Seed::OS)
            .budget(retry_core::Budget::new().refill(1.0))
    };
    let (with_budget, without) = (budgeted(), budgeted().no_budget());
    let hooked = budgeted()
        .classify(|_| Failure::transient(Kind::Network))
        .on_retry(|retry| _ = black_box(retry));
    let mut service = retry_core::RetryLayer::new(budgeted()).layer(CoreService(op));
    let layer = retry_tower::RetryLayer::new(budgeted()).layer(service_fn(move |()| op()));
    let cases = vec![
        Case::plain("three bare operations", || {
            drive(op()).or_else(|_| drive(op())).or_else(|_| drive(op()))
        }),
        Case::future("backon", || op.retry(backon()).sleep(no_sleep::<PENDS>)),
        tower_case("tower", tower(false), || ()),
        tower_case("tower with `TpsBudget`", tower(true), || ()),
        Case::future("ours, `retry`, which has no budget", || {
            retry_core::retry_on(NoTimer::<PENDS>, Seed::OS, op)
                .schedule(*black_box(&const { Schedule::new() }))
        }),
        Case::future("ours, budget off", || black_box(&without).run(op)),
        Case::future("ours, budget on", || black_box(&with_budget).run(op)),
        Case::future("ours, budget on, with a classifier and `on_retry`", || {
            black_box(&hooked).run(op)
        }),
        Case::future("ours, own loop, budget on", || own_loop(black_box(&with_budget), op)),
        Case::plain("ours, core `Service`, budget on", move || {
            drive(black_box(&mut service).call(Request::retryable(())))
        }),
        tower_case("ours, tower layer, budget on", layer, || Request::retryable(())),
        Case::plain("ours, machine by hand", || {
            let mut machine =
                black_box(&const { Policy::new() }).start(black_box(1), Instant::ZERO);
            while drive(op()).is_err() {
                let Step::Wait(_) =
                    black_box(machine.on_failure(Failure::transient(Kind::Unknown), Instant::ZERO))
                else {
                    return Err(Error);
                };
                let _ = machine.on_wait_end(Instant::ZERO);
            }
            Ok(machine.on_success(Instant::ZERO))
        }),
    ];
    let title = if PENDS {
        "Fail, fail, succeed, on a timer that is pending once"
    } else {
        "Fail, fail, succeed, on a timer that does nothing"
    };
    bench.table(title, cases);
}
