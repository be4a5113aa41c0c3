//! The shared suite on this runtime's executor and timer.

use retry_async_std::{AsyncStdTimer, layer, retrier, retry};

#[test]
fn conforms() {
    async_std::task::block_on(conformance::run(AsyncStdTimer, retrier, |case| {
        println!("ok: {case}")
    }));
}

#[test]
fn its_constructors_work() {
    async_std::task::block_on(conformance::check_constructors(
        retry(conformance::fails_once()),
        layer(conformance::QUICK),
    ));
}
