//! The shared suite on this runtime's executor and timer.

use retry_smol::{SmolTimer, layer, retrier, retry};

#[test]
fn conforms() {
    smol::block_on(conformance::run(SmolTimer, retrier, |case| println!("ok: {case}")));
}

#[test]
fn its_constructors_work() {
    smol::block_on(conformance::check_constructors(
        retry(conformance::fails_once()),
        layer(conformance::QUICK),
    ));
}
