//! The `tracing` span around one attempt. Without that feature, both types are empty.

#[cfg(feature = "tracing")]
use std::{boxed::Box, sync::OnceLock};

/// Where an observer puts the span of an attempt that is beginning.
#[derive(Default)]
pub struct SpanSlot(#[cfg(feature = "tracing")] pub(crate) OnceLock<Box<tracing::Span>>);

impl core::fmt::Debug for SpanSlot {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("..")
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for SpanSlot {
    fn format(&self, _: defmt::Formatter<'_>) {}
}

#[derive(Debug, Default)]
pub(crate) struct AttemptSpan(#[cfg(feature = "tracing")] Option<Box<tracing::Span>>);

impl From<SpanSlot> for AttemptSpan {
    #[inline]
    fn from(_slot: SpanSlot) -> Self {
        Self(
            #[cfg(feature = "tracing")]
            _slot.0.into_inner(),
        )
    }
}

impl AttemptSpan {
    #[inline]
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        #[cfg(feature = "tracing")]
        let _entered = self.0.as_ref().map(|span| span.enter());
        work()
    }

    #[inline]
    pub fn close(&mut self) {
        *self = Self::default();
    }
}
