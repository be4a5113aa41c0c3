//! Policy files.

use http::{Method, StatusCode};
use retry_core::{Backoff, Jitter, Policy, millis, secs};
use retry_http::{Config, Rules};

fn read(text: &str) -> Result<Config, String> {
    toml::from_str(text).map_err(|error| error.message().to_owned())
}

fn status(code: u16) -> StatusCode {
    code.try_into().unwrap()
}

#[test]
fn the_first_format_reads_and_writes_back() {
    let policy = Policy::new()
        .max_attempts(5)
        .backoff(Backoff::exponential(millis(250), 1.5))
        .max_delay(secs(120));
    let policy = policy.jitter(Jitter::Full).attempt_timeout(millis(1500)).deadline(secs(30));
    let rules = (500..600)
        .fold(Rules::opt_in(), |rules, code| rules.status(status(code), matches!(code, 502 | 503)));
    let rules =
        rules.status(status(409), true).status_with_hint(status(429)).status_with_hint(status(500));
    let rules = rules.method(Method::GET, true).method(Method::PUT, true);
    let rules = rules.hints(false).resend_unprocessed(true).idempotency_keys(true);

    let stored = read(include_str!("formats/1.toml")).unwrap();
    let via_json = serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap();
    for config in [read(&toml::to_string(&stored).unwrap()).unwrap(), via_json, stored] {
        assert_eq!((config.policy, &config.rules), (policy, &rules));
        assert_eq!(toml::to_string(&config.budget).unwrap(), "capacity = 20\nrefill = 0.6\n");
    }
}

#[test]
fn missing_keys_take_the_presets_values() {
    let rules = |text| toml::from_str::<Rules>(text).unwrap();
    assert_eq!(toml::to_string(&read("").unwrap()), toml::to_string(&Config::default()));
    assert_eq!(
        rules("Preset = 'Opt-In'\nmethods = [' put']\nhints = 'FALSE'"),
        Rules::opt_in().method(Method::PUT, true).hints(false)
    );
    assert_eq!(
        rules("statuses = [408, 429, 500, 502, 503, 504]"),
        Rules::standard().status(status(429), true)
    );
    assert_eq!(
        rules("statuses_with_hint = [429, '503']"),
        Rules::standard().status_with_hint(status(503))
    );
    let off = read("budget = false").unwrap();
    assert!(
        read("budget = true").unwrap().budget.is_some()
            && read(&toml::to_string(&off).unwrap()).unwrap().budget.is_none()
    );
}

#[test]
fn an_error_names_the_table_the_key_and_what_is_allowed() {
    for (text, message) in [
        (
            "[htp]",
            "unknown key \"htp\": the keys are max_attempts, backoff, first_delay, factor, step, max_delay, jitter, attempt_timeout, deadline, budget, http",
        ),
        ("budget = 10", "budget is 10, but must be a table, true or false"),
        ("budget.refill = 0", "in budget: refill is 0, but must be from 0.001 to 1000"),
        ("http.statuses = 503", "in http: statuses is 503, but must be a list"),
        (
            "http.statuses = [503, 42]",
            "in http: one of statuses is 42, but must be a status from 100 to 999",
        ),
        (
            "http.methods = ['GET POST']",
            "in http: one of methods is \"GET POST\", but must be an HTTP method, such as \"GET\"",
        ),
        (
            "http.methods = [1]",
            "in http: one of methods is 1, but must be an HTTP method, such as \"GET\"",
        ),
        ("http.hints = 'maybe'", "in http: hints is \"maybe\", but must be true or false"),
        (
            "http = { statuses = [429], statuses_with_hint = [429] }",
            "in http: 429 is in both statuses and statuses_with_hint",
        ),
    ] {
        assert_eq!(read(text).unwrap_err(), message);
    }
}
