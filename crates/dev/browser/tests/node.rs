//! In node.

#![cfg(target_family = "wasm")]

mod timer;
