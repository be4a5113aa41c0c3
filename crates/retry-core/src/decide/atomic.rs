//! Shared words whose one operation is `update`. Where a target has no compare-and-swap of the
//! right width, they use a critical section, which every embedded HAL supplies.

// Each word is a whole state that guards no other memory, so no ordering is needed.
#[cfg(all(not(loom), target_has_atomic = "32"))]
use core::sync::atomic;
use core::sync::atomic::Ordering::Relaxed;

#[cfg(loom)]
use loom::sync::atomic;

macro_rules! word {
    ($name:ident, $atomic:ident, $int:ty, $bits:literal) => {
        #[derive(Debug)]
        pub(crate) struct $name(
            #[cfg(all(not(loom), target_has_atomic = $bits))] atomic::$atomic,
            #[cfg(not(target_has_atomic = $bits))] critical_section::Mutex<core::cell::Cell<$int>>,
            // Loom's atomics cannot be made or dropped in a `const`.
            #[cfg(loom)] core::mem::ManuallyDrop<std::sync::LazyLock<atomic::$atomic>>,
        );

        impl $name {
            pub const fn new() -> Self {
                #[cfg(all(not(loom), target_has_atomic = $bits))]
                return Self(atomic::$atomic::new(0));
                #[cfg(not(target_has_atomic = $bits))]
                return Self(critical_section::Mutex::new(core::cell::Cell::new(0)));
                #[cfg(loom)]
                return Self(core::mem::ManuallyDrop::new(std::sync::LazyLock::new(
                    Default::default,
                )));
            }

            #[inline]
            pub fn get(&self) -> $int {
                self.update(|word| (word, word))
            }

            /// Applies `change` atomically and returns its verdict. An unchanged word is not written.
            #[inline]
            pub fn update<R>(&self, change: impl Fn($int) -> ($int, R)) -> R {
                #[cfg(target_has_atomic = $bits)]
                loop {
                    let old = self.0.load(Relaxed);
                    let (new, verdict) = change(old);
                    if new == old
                        || self.0.compare_exchange_weak(old, new, Relaxed, Relaxed).is_ok()
                    {
                        return verdict;
                    }
                }
                #[cfg(not(target_has_atomic = $bits))]
                critical_section::with(|cs| {
                    let (new, verdict) = change(self.0.borrow(cs).get());
                    self.0.borrow(cs).set(new);
                    verdict
                })
            }
        }
    };
}

word!(Word, AtomicU32, u32, "32");
word!(WideWord, AtomicU64, u64, "64");

/// A value that only steers a heuristic, so the last writer may win.
#[derive(Debug)]
pub(crate) struct Note(core::sync::atomic::AtomicU32);

impl Note {
    pub const fn new() -> Self {
        Self(core::sync::atomic::AtomicU32::new(0))
    }

    #[inline]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u32) {
        self.0.store(value, Relaxed);
    }
}
