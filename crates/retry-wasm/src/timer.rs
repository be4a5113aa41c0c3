use std::pin::Pin;
use std::task::{Context, Poll};

use js_sys::Function;
use retry_core::{Instant, Timer};
use wasm_bindgen::prelude::*;

use crate::callback::Callback;

// Windows, workers and node all have these as globals. Node's handle is an object, not a number.
#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Function, milliseconds: i32) -> JsValue;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &JsValue);
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn performance_now() -> f64;
}

/// A timer over `setTimeout` and `performance.now()`. It rounds waits up to a millisecond.
#[derive(Clone, Copy, Debug, Default)]
pub struct WasmTimer;

impl Timer for WasmTimer {
    type Sleep = WasmSleep;

    fn now(&self) -> Instant {
        Instant::from_nanos((performance_now() * 1e6) as u64)
    }

    fn sleep_until(&self, end: Instant) -> WasmSleep {
        WasmSleep { end, callback: Callback::new(), handle: None }
    }
}

/// A sleep on [`WasmTimer`]. Dropping it clears its timeout.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct WasmSleep {
    end: Instant,
    callback: Callback,
    handle: Option<JsValue>,
}

impl Future for WasmSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.callback.arm(cx.waker()) {
            return Poll::Pending;
        }
        // Even a sleep that is due goes through `setTimeout` once. A task that only wakes itself
        // runs as a microtask, which would freeze the page.
        let left = self.end - WasmTimer.now();
        if left.is_zero() && self.handle.is_some() {
            return Poll::Ready(());
        }
        // A delay above 2³¹ − 1 ms would fire at once, so a longer one is taken in pieces.
        let piece = i32::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
        self.handle = Some(set_timeout(self.callback.function(), piece));
        Poll::Pending
    }
}

impl Drop for WasmSleep {
    fn drop(&mut self) {
        self.handle.iter().for_each(clear_timeout);
    }
}
