//! Counts this thread's allocations on request. The rest of the time it costs them one test, where
//! a counter that is always on would double their instructions and so distort every timing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub allocations: u64,
    pub peak_bytes: i64,
    bytes: i64,
}

thread_local!(static USAGE: Cell<Option<Usage>> = const { Cell::new(None) });

pub fn measure(work: impl FnOnce()) -> Usage {
    USAGE.set(Some(Usage::default()));
    work();
    USAGE.take().expect("measurements do not nest")
}

/// From here on glibc keeps the pages that are freed. Left to itself, it returns large blocks by
/// chance of their place in the heap, and whichever case that hits pays for thousands of page faults.
pub fn keep_freed_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, i32::MAX)]
    {
        // SAFETY: `mallopt` takes the allocator's lock, and only changes its thresholds.
        assert_eq!(unsafe { libc::mallopt(setting, bytes) }, 1);
    }
}

#[inline]
fn note(allocations: u64, bytes: i64) {
    if let Some(so_far) = USAGE.get() {
        let (allocations, bytes) = (so_far.allocations + allocations, so_far.bytes + bytes);
        USAGE.set(Some(Usage { allocations, bytes, peak_bytes: so_far.peak_bytes.max(bytes) }));
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as i64);
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(1, size as i64 - layout.size() as i64);
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(0, -(layout.size() as i64));
        unsafe { System.dealloc(pointer, layout) }
    }
}
