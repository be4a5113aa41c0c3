//! The shared suite on embassy's own executor, on the host.

use std::sync::mpsc::{Sender, channel};

use embassy_sync::blocking_mutex::raw::NoopRawMutex;
use embassy_sync::signal::Signal;
use retry_embassy::{EmbassyTimer, Policy, StopReason, layer, retrier, retry};

#[embassy_executor::task]
async fn suite(done: Sender<()>) {
    conformance::run(EmbassyTimer, |policy| retrier(policy, 1), |case| println!("ok: {case}"))
        .await;

    let (one_liner, quick) = (retry(conformance::fails_once(), 1), retrier(conformance::QUICK, 1));
    conformance::check_constructors(one_liner, layer(&quick)).await;

    let (retrier, signal) = (retrier(Policy::new(), 1), Signal::<NoopRawMutex, ()>::new());
    let call = retrier.run(|| async { Err::<(), ()>(()) }).cancel_on(signal.wait()).detailed();
    let (result, ()) = embassy_futures::join::join(call, async { signal.signal(()) }).await;
    assert_eq!(result.unwrap_err().reason(), StopReason::Cancelled);
    done.send(()).unwrap();
}

#[test]
fn conforms() {
    let (done, finished) = channel();
    // The executor never returns, so it gets a thread of its own.
    let executor = std::thread::spawn(move || {
        let executor = Box::leak(Box::new(embassy_executor::Executor::new()));
        executor.run(|spawner| spawner.spawn(suite(done).unwrap()))
    });
    while finished.recv_timeout(retry_embassy::millis(100)).is_err() {
        assert!(!executor.is_finished(), "a case failed");
    }
}
