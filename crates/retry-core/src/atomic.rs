//! Words that calls share. Where a target has no compare-and-swap of that width, they use a critical
//! section, which every embedded HAL supplies.

macro_rules! word {
    ($name:ident, $int:ty, $atomic:ident, $bits:literal) => {
        #[derive(Debug)]
        pub(crate) struct $name(
            #[cfg(all(not(loom), target_has_atomic = $bits))] core::sync::atomic::$atomic,
            #[cfg(not(target_has_atomic = $bits))] critical_section::Mutex<core::cell::Cell<$int>>,
            // Loom's atomics cannot be made or dropped in a `const`.
            #[cfg(loom)] core::mem::ManuallyDrop<std::sync::LazyLock<loom::sync::atomic::$atomic>>,
        );

        impl $name {
            pub const fn new() -> Self {
                #[cfg(all(not(loom), target_has_atomic = $bits))]
                return Self(core::sync::atomic::$atomic::new(0));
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

            /// Applies `change` atomically, and returns its second result. An unchanged word is not
            /// written.
            #[inline]
            pub fn update<R>(&self, change: impl Fn($int) -> ($int, R)) -> R {
                #[cfg(target_has_atomic = $bits)]
                loop {
                    // A word guards no other memory, so no ordering is needed.
                    use core::sync::atomic::Ordering::Relaxed;
                    let old = self.0.load(Relaxed);
                    let (new, result) = change(old);
                    if new == old
                        || self.0.compare_exchange_weak(old, new, Relaxed, Relaxed).is_ok()
                    {
                        return result;
                    }
                }
                #[cfg(not(target_has_atomic = $bits))]
                critical_section::with(|cs| {
                    let (new, result) = change(self.0.borrow(cs).get());
                    self.0.borrow(cs).set(new);
                    result
                })
            }
        }
    };
}

word!(Word32, u32, AtomicU32, "32");
word!(Word64, u64, AtomicU64, "64");
