/// The constants of the budget's rules. The simulator moves each, to show that none sits by a cliff.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// What a silence amid other failures costs, in thousandths of a token.
    pub silence_cost: u32,
    /// The newest outcome or gap has this many 256ths of the weight in a moving average.
    pub weight: u32,
    /// The same for a silence.
    pub silence_weight: u32,
    /// The server is mostly down once this many 256ths of recent attempts have failed.
    pub down_at: u32,
    /// A reply is slow once it has used this many 256ths of its time limit.
    pub slow_after: u32,
    /// A slow success earns this many 256ths of what a fast one does.
    pub slow_earns: u32,
    /// A lull is this many times the usual gap between failures.
    pub lull_gaps: u32,
    /// It is at most this many 256ths of the time since the last fast answer.
    pub lull_share: u32,
    /// The server is flaky once an answer has followed a failure this many times.
    pub flaky_after: u32,
    /// One retry goes after this many failures with none, lull or not.
    pub retry_after: u32,
    /// What the usual gap is taken to be when failures begin, in milliseconds.
    pub first_gap: u32,
    /// The longest lull, in milliseconds. Each such span without a failure also earns a token.
    pub longest_lull: u32,
    /// A held call looks again after at most this many 256ths of the time that it has waited.
    pub look_after: u32,
    /// A last chance leaves its attempt at most this many 256ths of the worst case.
    pub last_chance: u32,
}

impl Tuning {
    /// The values that every budget has.
    pub const DEFAULT: Self = Self {
        silence_cost: 1000,
        weight: 64,
        silence_weight: 128,
        down_at: 176,
        slow_after: 128,
        slow_earns: 32,
        lull_gaps: 6,
        lull_share: 48,
        flaky_after: 4,
        retry_after: 48,
        first_gap: 1250,
        longest_lull: 10_000,
        look_after: 48,
        last_chance: 32,
    };
}

/// `parts` 256ths of `value`.
#[inline]
pub(crate) fn share(value: u64, parts: u32) -> u64 {
    (value >> 8).saturating_mul(parts.into())
}
