//! Settings in files. [`Policy`](crate::Policy) and [`Budget`](crate::Budget) implement serde's
//! traits through this module, and other crates can read their own settings the same way.
//!
//! The format must describe itself, as TOML, JSON and YAML do. `docs/config.md` lists the keys.

mod settings;
mod table;
mod value;

pub use table::{Setting, Settings, Table};
pub use value::Value;
