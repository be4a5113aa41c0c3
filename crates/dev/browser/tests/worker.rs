//! In a web worker.

#![cfg(target_family = "wasm")]

mod timer;

wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_dedicated_worker);
