//! The shared suite on this runtime's executor and timer.

use retry_async_std::{AsyncStdTimer, retrier};

#[test]
fn conforms() {
    async_std::task::block_on(conformance::run(AsyncStdTimer, retrier, |case| {
        println!("ok: {case}")
    }));
}
