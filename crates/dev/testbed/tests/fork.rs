//! Forking is `unsafe`, so this test cannot live in a published crate.

#![cfg(unix)]

use std::io::{Read, Write};

use retry_core::{MockTimer, Seed, retry_blocking_on};

fn first_wait() -> u128 {
    let timer = MockTimer::auto();
    let _ = retry_blocking_on(timer.clone(), Seed::OS, || Err::<(), ()>(())).wait();
    timer.waits()[0].as_nanos()
}

#[test]
fn forked_children_draw_different_waits() {
    first_wait();
    let waits = [(); 2].map(|()| {
        let ((mut reader, mut writer), mut wait) = (std::io::pipe().unwrap(), [0; 16]);
        // SAFETY: this binary has one test, so no other thread holds a lock that the child needs.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let written = writer.write_all(&first_wait().to_le_bytes());
            // SAFETY: it ends the child without running the parent's cleanup.
            unsafe { libc::_exit(written.is_err().into()) }
        }
        drop(writer);
        reader.read_exact(&mut wait).unwrap();
        // SAFETY: `child` is ours, and a null status is allowed.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
        wait
    });
    assert_ne!(waits[0], waits[1]);
}
