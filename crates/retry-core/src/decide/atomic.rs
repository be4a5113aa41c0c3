//! A shared word with one operation, `update`. Targets without compare-and-swap use a critical
//! section, which every embedded HAL supplies.

#[cfg(not(loom))]
use core::sync::atomic::AtomicU32;
// Each word is a whole state that guards no other memory, so no ordering is needed.
use core::sync::atomic::Ordering::Relaxed;
#[cfg(loom)]
use loom::sync::atomic::AtomicU32;

#[derive(Debug)]
pub(crate) struct Word(AtomicU32);

impl Word {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    /// Applies `change` atomically and returns its verdict. An unchanged word is not written.
    #[inline]
    pub fn update<R>(&self, change: impl Fn(u32) -> (u32, R)) -> R {
        loop {
            let old = self.get();
            let (new, verdict) = change(old);
            if new == old || self.replace(old, new) {
                return verdict;
            }
        }
    }

    #[cfg(target_has_atomic = "32")]
    #[inline]
    fn replace(&self, old: u32, new: u32) -> bool {
        self.0.compare_exchange_weak(old, new, Relaxed, Relaxed).is_ok()
    }

    #[cfg(not(target_has_atomic = "32"))]
    fn replace(&self, old: u32, new: u32) -> bool {
        critical_section::with(|_| {
            (self.get() == old).then(|| self.0.store(new, Relaxed)).is_some()
        })
    }
}
