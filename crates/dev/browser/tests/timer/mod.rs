//! The timer's cases, which the window, a worker and node all run.

use futures_util::FutureExt;
use retry_wasm::{Timer, WasmTimer, layer, retrier, retry, secs};
use wasm_bindgen_test::{console_log, wasm_bindgen_test};

#[wasm_bindgen_test]
async fn conforms() {
    conformance::run(WasmTimer, retrier, |case| console_log!("ok: {case}")).await;
    conformance::check_constructors(retry(conformance::fails_once()), layer(conformance::QUICK))
        .await;
}

#[wasm_bindgen_test]
fn a_dropped_sleep_clears_its_timeout() {
    let spy = "globalThis.cleared = 0; globalThis.real = clearTimeout;
               globalThis.clearTimeout = (handle) => { cleared++; (0, real)(handle) }";
    js_sys::eval(spy).unwrap();
    assert_eq!(WasmTimer.sleep_until(WasmTimer.now() + secs(60)).now_or_never(), None);
    assert_eq!(js_sys::eval("globalThis.clearTimeout = real; cleared").unwrap(), 1);
}

#[wasm_bindgen_test]
fn calls_draw_different_waits() {
    let mut waits = Vec::new();
    for _ in 0..2 {
        retry(|| async { Err::<(), ()>(()) })
            .on_retry(|retry| waits.push(retry.delay()))
            .now_or_never();
    }
    assert_ne!(waits[0], waits[1]);
}
