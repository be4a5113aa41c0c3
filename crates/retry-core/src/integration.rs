//! What this project's adapters and front ends need of the core. It has no promise of stability.

pub use crate::budget::tuning::Tuning;
pub use crate::call::RetryCall;
pub use crate::call::blocking::BlockingCall;
pub use crate::call::config::Config;
pub use crate::call::driver::Driver;
pub use crate::call::future::Running;
pub use crate::call::operation::{Operation, Outcome, Single, TryFuture};
pub use crate::call::result::{Ended, FromInterrupted};
pub use crate::classifier::{Classifier, Classify, ClassifyOk};
#[cfg(feature = "serde")]
pub use crate::policy::config;
pub use crate::policy::limits::PolicyRef;
pub use crate::retrier::config::{AsRetrier, RetrierConfig};
pub use crate::service::guarded::Guarded;
pub use crate::service::retry::LayerCall;
pub use crate::timer::Clock;

/// The names that depend on the core's features, which an adapter cannot test for.
pub mod optional {
    #[cfg(feature = "metrics")]
    pub use crate::Metrics;
    #[cfg(feature = "tracing")]
    pub use crate::Tracing;
    #[cfg(feature = "std")]
    pub use crate::{MockSleep, MockTimer, Pacer, Ticket, classify_io};
}

/// Re-exports the core's public names from an adapter, which adds a `Retrier` of its own.
#[doc(hidden)]
#[macro_export]
macro_rules! export_names {
    () => {
        #[allow(unused_imports, reason = "it is empty with no features")]
        pub use $crate::integration::optional::*;
        pub use $crate::{
            AnyError, Attempt, Backoff, Blocking, BlockingTimer, Breaker, BreakerLayer,
            BreakerService, Budget, Call, Circuit, ConvertingRetrier, Event, Failed, Failure,
            Instant, Interrupted, InvalidSetting, Jitter, Kind, Layer, Limit, Machine, Observer,
            Permit, Policy, Reconnect, Report, Request, RetryLayer, RetryService, Retrying,
            Schedule, Seed, Service, SplitMix64, Step, StopReason, Timer, Unfinished, UnknownName,
            Wait, classify_sqlstate, millis, retry_blocking_on, retry_on, secs,
        };
    };
}
