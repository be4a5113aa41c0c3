//! One auditable answer to "may this HTTP request be sent again, and when?". The tower layer, the
//! reqwest middleware and the API client all ask it here.
//!
//! ```
//! use http::{HeaderMap, Method, StatusCode};
//! use retry_http::{Eligibility, Mark, Rules};
//!
//! let rules = Rules::standard();
//! assert_eq!(rules.eligibility(&Method::GET, None), Eligibility::Always);
//! assert_eq!(rules.eligibility(&Method::POST, None), Eligibility::Never);
//! assert_eq!(rules.eligibility(&Method::POST, Some(Mark::Retryable)), Eligibility::Always);
//!
//! let failure = rules.classify_status(StatusCode::BAD_GATEWAY, &HeaderMap::new());
//! assert!(failure.is_some_and(|failure| failure.is_retryable()));
//! ```
//!
//! The features `hyper`, `h2`, `rustls` and `ureq` teach [`classify_error`] those libraries' errors. The
//! feature `serde` reads rules from files.

mod call;
mod collect;
#[cfg(feature = "serde")]
mod config;
mod download;
mod envelope;
mod hint;
#[doc(hidden)]
pub mod integration;
mod origins;
mod outcome;
mod quota;
mod rules;
mod sets;
mod status;
mod transport;

pub use collect::{BodyLimits, TooLarge};
#[cfg(feature = "serde")]
pub use config::Config;
pub use envelope::Envelope;
pub use hint::parse_hint;
pub use origins::PaceKey;
pub use outcome::Outcome;
pub use rules::{Eligibility, Mark, Rules};
pub use status::StatusError;
pub use transport::classify_error;
