/// Where a call's jitter gets its seed. A `u64` converts into it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Seed {
    /// Repeats exactly from run to run. Devices need different ones, or they retry in step.
    Fixed(u64),
    /// Asks the function at each call's first failure.
    Random(fn() -> u64),
}

impl Seed {
    /// Random, from a generator for each thread that the operating system seeds.
    #[cfg(feature = "std")]
    pub const OS: Self = Self::Random(from_os);

    #[inline]
    pub(crate) fn draw(self) -> u64 {
        match self {
            Self::Fixed(seed) => seed,
            Self::Random(source) => source(),
        }
    }
}

impl From<u64> for Seed {
    #[inline]
    fn from(seed: u64) -> Self {
        Self::Fixed(seed)
    }
}

#[cfg(feature = "std")]
fn from_os() -> u64 {
    use std::hash::{BuildHasher, RandomState};

    std::thread_local! {
        // The standard library keys each `RandomState` from the operating system.
        static LAST: core::cell::Cell<u64> = RandomState::new().hash_one(()).into();
    }
    LAST.with(|last| {
        // The call's generator does the mixing. A step unlike its own keeps the sequences apart.
        last.set(last.get().wrapping_add(0xD134_2543_DE82_EF95));
        // A forked child inherits `LAST`.
        last.get()
            ^ if cfg!(unix) { crate::policy::jitter::mix(std::process::id().into()) } else { 0 }
    })
}

#[cfg(feature = "defmt")]
impl defmt::Format for Seed {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self {
            Self::Fixed(seed) => defmt::write!(f, "Fixed({})", seed),
            Self::Random(_) => defmt::write!(f, "Random"),
        }
    }
}
