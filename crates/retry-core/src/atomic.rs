//! A word that calls share. Where a target has no 64-bit compare-and-swap, it uses a critical
//! section, which every embedded HAL supplies.

// Each word is a whole state that guards no other memory, so no ordering is needed.
#[cfg(target_has_atomic = "64")]
use core::sync::atomic::Ordering::Relaxed;

#[derive(Debug)]
pub(crate) struct Word(
    #[cfg(all(not(loom), target_has_atomic = "64"))] core::sync::atomic::AtomicU64,
    #[cfg(not(target_has_atomic = "64"))] critical_section::Mutex<core::cell::Cell<u64>>,
    // Loom's atomics cannot be made or dropped in a `const`.
    #[cfg(loom)] core::mem::ManuallyDrop<std::sync::LazyLock<loom::sync::atomic::AtomicU64>>,
);

impl Word {
    pub const fn new() -> Self {
        #[cfg(all(not(loom), target_has_atomic = "64"))]
        return Self(core::sync::atomic::AtomicU64::new(0));
        #[cfg(not(target_has_atomic = "64"))]
        return Self(critical_section::Mutex::new(core::cell::Cell::new(0)));
        #[cfg(loom)]
        return Self(core::mem::ManuallyDrop::new(std::sync::LazyLock::new(Default::default)));
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.update(|word| (word, word))
    }

    /// Applies `change` atomically, and returns its second result. An unchanged word is not written.
    #[inline]
    pub fn update<R>(&self, change: impl Fn(u64) -> (u64, R)) -> R {
        #[cfg(target_has_atomic = "64")]
        loop {
            let old = self.0.load(Relaxed);
            let (new, result) = change(old);
            if new == old || self.0.compare_exchange_weak(old, new, Relaxed, Relaxed).is_ok() {
                return result;
            }
        }
        #[cfg(not(target_has_atomic = "64"))]
        critical_section::with(|cs| {
            let (new, result) = change(self.0.borrow(cs).get());
            self.0.borrow(cs).set(new);
            result
        })
    }
}
