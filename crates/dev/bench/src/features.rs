//! The breaker, polling, reconnecting, telemetry and the parsers.

use std::future::ready;
use std::hint::black_box;
use std::time::UNIX_EPOCH;

use futures_util::{StreamExt, stream};
use layered::{Execute, Service as _, Stack};
use retry_core::{
    Breaker, BreakerLayer, Layer as _, Limit, Metrics, Policy, Retrier, Seed, Service as _, Tracing,
};
use retry_http::integration::{Origin, PerOrigin};
use retry_tokio::retrier;
use tower::{Layer as _, service_fn};

use crate::calls::{recovery, seatbelt_context};
use crate::harness::{Bench, Case, drive};
use crate::work::*;

pub fn per_call(bench: &mut Bench) {
    let op = operation::<false>;
    let theirs = seatbelt::breaker::Breaker::layer("breaker", &seatbelt_context());
    let theirs =
        theirs.recovery_with(|outcome, _| recovery(outcome)).rejected_input_error(|(), _| Error);
    let theirs = (theirs, Execute::new(move |()| op())).into_service();
    let (breaker, plain) = (Breaker::new(), retrier(Policy::new()));
    let mut core = BreakerLayer::new(&breaker, &plain).layer(CoreService(op));
    let tower = retry_tower::BreakerLayer::new(Breaker::new(), plain.clone())
        .layer(service_fn(move |()| op()));
    let observed = [
        plain.clone().observe(Tracing::new("bench")),
        plain.clone().observe(Metrics::new("bench")),
    ];
    let items = move || stream::repeat_with(move || drive(op()));
    let mut reconnecting =
        Box::pin(plain.clone().reconnect(move |_| ready(Ok(items())), |&item| item));
    let endless = Retrier::new(Policy::new().unlimited_attempts(), NoTimer::<false>, Seed::OS);
    let mut flapping =
        Box::pin(endless.reconnect(move |_| ready(Ok(items().take(1))), |&item| item));
    let cases = vec![
        Case::future("the bare operation", op),
        Case::future("seatbelt's breaker", || black_box(&theirs).execute(())),
        Case::plain("our breaker, core `Service`", move || drive(black_box(&mut core).call(()))),
        tower_case("our breaker, tower layer", tower, || ()),
        Case::future("polling, done at once", || {
            black_box(&plain).run(op).until(|&n| n == 7, Limit::deadline(DEADLINE))
        }),
        Case::plain("a reconnecting stream's item", move || {
            drive(reconnecting.next()).unwrap_or(Err(Error))
        }),
        Case::plain("the same, with a reconnection for each", move || {
            drive(flapping.next()).unwrap_or(Err(Error))
        }),
        Case::future("`Tracing`, no subscriber", || black_box(&observed[0]).run(op)),
        Case::future("`Metrics`, no recorder", || black_box(&observed[1]).run(op)),
    ];
    bench.table("Other features, on a success", cases);
}

pub fn parsers(bench: &mut Bench) {
    let hint = |name, pairs: &[(&'static str, &'static str)]| {
        let headers = http::HeaderMap::from_iter(pairs.iter().map(|(name, value)| {
            (http::HeaderName::from_static(name), http::HeaderValue::from_static(value))
        }));
        Case::plain(name, move || {
            Ok::<_, ()>(retry_http::parse_hint(black_box(&headers), || UNIX_EPOCH))
        })
    };
    let lookup = |name, hosts: usize| {
        let (table, hosts) = (
            PerOrigin::default(),
            Vec::from_iter((0..hosts).map(|host| format!("host-{host}.example.com"))),
        );
        let mut next = (0..hosts.len()).cycle();
        Case::plain(name, move || {
            next.next()
                .map(|host| {
                    table.get_or_insert(Origin::new(true, &hosts[host]), retry_core::Budget::new)
                })
                .ok_or(())
        })
    };
    let date = "Sun, 06 Nov 1994 08:49:37 GMT";
    let filler = (0..99).map(|number| (&*format!("x-header-{number}").leak(), "value"));
    let crowded = Vec::from_iter(filler.chain([("retry-after", "120")]));
    let cases = vec![
        Case::plain("nothing", || Ok::<_, ()>(())),
        hint("no hint", &[("date", date)]),
        hint("a hint in seconds", &[("retry-after", "120")]),
        hint("a hint as a date", &[("retry-after", date), ("date", date)]),
        hint("a hint in seconds among 100 headers", &crowded),
        lookup("a failing origin's budget, 1 host", 1),
        lookup("the same, 100,000 hosts in turn", 100_000),
        Case::plain("reading a policy from TOML", || {
            toml::from_str::<Policy>(black_box("max_attempts = 5\ndeadline = '30s'"))
        }),
        Case::plain("explaining a policy", || Ok::<_, ()>(black_box(GUARDED).to_string())),
    ];
    bench.table("Parsers and lookups", cases);
}
