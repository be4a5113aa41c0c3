//! The shared suite on this runtime's executor and timer.

use retry_smol::{SmolTimer, retrier};

#[test]
fn conforms() {
    smol::block_on(conformance::run(SmolTimer, retrier, |case| println!("ok: {case}")));
}
