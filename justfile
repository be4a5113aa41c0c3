# Every test that needs only Rust, on every host runtime
test:
    cargo xtask test

# rustfmt, clippy, cargo check and rustdoc
lint:
    cargo xtask lint

# Timelines of real calls on each runtime
demo:
    cargo xtask demo

# Overhead beside the peers
bench *args:
    cargo xtask bench {{args}}

# The conformance suite as firmware under QEMU
test-embedded:
    cargo xtask test-embedded

# Flash and future sizes on Cortex-M
size *args:
    cargo xtask size {{args}}
