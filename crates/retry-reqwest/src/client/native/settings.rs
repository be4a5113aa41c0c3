//! Settings that a user has given to reqwest. It has no getters, so they are read from its `Debug`
//! output. `tests/http/settings.rs` in the testbed checks each against the real client.

use std::fmt::Debug;
use std::time::Duration;

use http::HeaderName;

use super::redirect::has_secret_name;

/// The pretty-printed fields of a `ClientBuilder` or a `Client`.
pub(super) struct Settings(String);

impl Settings {
    pub fn of(client_or_builder: &impl Debug) -> Self {
        Self(format!("{client_or_builder:#?}"))
    }

    pub fn has_redirect_policy(&self) -> bool {
        self.field("redirect_policy").is_some()
    }

    pub fn duration(&self, name: &str) -> Option<Duration> {
        humantime::parse_duration(self.field(name)?.trim_end_matches(',')).ok()
    }

    pub fn decodes(&self) -> bool {
        self.field("accepts").is_none() || self.members("accepts").any(|(_, on)| on != "false,")
    }

    pub fn default_headers(&self) -> Vec<HeaderName> {
        self.members("default_headers").filter_map(|(name, _)| name.parse().ok()).collect()
    }

    pub fn secret_default_headers(&self) -> Vec<HeaderName> {
        let headers = self.members("default_headers");
        let secrets =
            headers.filter(|&(name, value)| value == "Sensitive," || has_secret_name(name));
        secrets.filter_map(|(name, _)| name.parse().ok()).collect()
    }

    /// The first line of a field's value.
    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| value_of(line, name))
    }

    /// The names and values within a field that is a struct or a map.
    fn members(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        let after = self.0.lines().skip_while(move |line| value_of(line, name).is_none()).skip(1);
        let members = after.map_while(|line| line.strip_prefix("        ")?.split_once(": "));
        members.map(|(name, value)| (name.trim_matches('"'), value))
    }
}

fn value_of<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.strip_prefix("    ")?.strip_prefix(name)?.strip_prefix(": ")
}
