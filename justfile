# Every test that needs only Rust, on every host runtime
test:
    cargo xtask test

# rustfmt, clippy, cargo check and rustdoc
lint:
    cargo xtask lint

# Timelines of real calls on each runtime
demo:
    cargo xtask demo

# Outages, simulated or --live
storm *args:
    cargo xtask storm {{args}}

# Pacing against nginx, beside botocore
pace *args:
    cargo xtask pace {{args}}

# Overhead beside the peers
bench *args:
    cargo xtask bench {{args}}

# The HTTP clients against a real nginx
test-nginx:
    cargo xtask test-nginx

# The conformance suite, the API client and the example page in Chromium
test-wasm:
    cargo xtask test-wasm

# The conformance suite as firmware under QEMU
test-embedded:
    cargo xtask test-embedded

# Flash and future sizes on Cortex-M
size *args:
    cargo xtask size {{args}}
