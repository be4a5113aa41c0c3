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
            "unknown key \"htp\": the keys are max_attempts, backoff, first_delay, factor, step, delays, max_delay, jitter, attempt_timeout, deadline, budget, http",
        ),
        ("budget = 10", "budget is 10, but must be a table, true or false"),
        ("budget.refill = 0", "in budget: refill is 0, but must be from 0.001 to 1000"),
        ("http.statuses = ''", "in http: statuses is \"\", but must be a list"),
        (
            "http.statuses = [503, 42]",
            "in http: one of statuses is 42, but must be a status from 100 to 999, or a range such as \"5xx\" or \"500-504\"",
        ),
        (
            "http.methods = ['GET POST']",
            "in http: one of methods is \"GET POST\", but must be an HTTP method, such as \"GET\", or \"*\"",
        ),
        (
            "http.methods = [1]",
            "in http: one of methods is 1, but must be an HTTP method, such as \"GET\", or \"*\"",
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

#[test]
fn lists_read_as_people_write_them() {
    let rules = |text: &str| toml::from_str::<Rules>(text);
    for (written, statuses) in [
        ("['5xx']", Vec::from_iter(500..600)),
        ("['500-599']", Vec::from_iter(500..600)),
        ("'502,503'", vec![502, 503]),
        (
            "[408, '50X', '520 - 521, ']",
            [408].into_iter().chain(500..510).chain([520, 521]).collect(),
        ),
        ("503", vec![503]),
        ("[]", vec![]),
    ] {
        let rules = rules(&format!("statuses = {written}")).unwrap();
        assert_eq!(Vec::from_iter(rules.get_statuses()), statuses, "{written}");
    }
    for written in ["'599-500'", "'x03'", "'5x3'", "'5x'", "'5xxx'", "true"] {
        assert!(rules(&format!("statuses = {written}")).is_err(), "{written}");
    }
    let methods = [Method::GET, Method::POST, Method::from_bytes(b"PURGE").unwrap()];
    for (written, retried) in [
        ("['*']", [true; 3]),
        ("'*'", [true; 3]),
        ("['*', '!post']", [true, false, true]),
        ("'get, post'", [true, true, false]),
    ] {
        let read = rules(&format!("methods = {written}")).unwrap();
        assert_eq!(methods.each_ref().map(|method| read.get_method(method)), retried, "{written}");
        assert_eq!(rules(&toml::to_string(&read).unwrap()), Ok(read));
    }
}

/// What a file means when it lies over `Config::default()`, in figment and in `config`.
fn layered(file: &str) -> [Config; 2] {
    use figment::providers::{Format, Serialized, Toml};
    let figment = figment::Figment::from(Serialized::defaults(Config::default()));
    let base =
        config::Config::builder().add_source(config::Config::try_from(&Config::default()).unwrap());
    let layers = base.add_source(config::File::from_str(file, config::FileFormat::Toml));
    [
        figment.merge(Toml::string(file)).extract().unwrap(),
        layers.build().unwrap().try_deserialize().unwrap(),
    ]
}

#[test]
fn a_layer_over_the_defaults_means_what_it_does_alone() {
    for file in [
        "http.preset = 'opt_in'",
        "backoff = 'constant'",
        "http.statuses = [429, 503]",
        "maxAttempts = 7\nfirst-delay = '5m'",
        "budget = false",
        "budget.capacity = 50",
    ] {
        for config in layered(file) {
            assert_eq!(config.to_string(), read(file).unwrap().to_string(), "{file}");
            assert_ne!(config.to_string(), Config::default().to_string());
        }
    }
}

#[test]
fn environment_variables_read_like_a_file() {
    let variables =
        [("RETRY_MAX_ATTEMPTS", "5"), ("RETRY_HTTP__STATUSES", "502,503"), ("RETRY_BUDGET", "0")];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let source = config::Environment::with_prefix("RETRY").prefix_separator("_").separator("__");
    let layers = config::Config::builder().add_source(source.source(Some(variables.into())));
    let config: Config = layers.build().unwrap().try_deserialize().unwrap();
    let file = read("max_attempts = 5\nbudget = false\nhttp.statuses = [502, 503]").unwrap();
    assert_eq!(config.to_string(), file.to_string());
}

#[test]
fn a_config_explains_its_budget_and_rules() {
    let config =
        read("budget.capacity = 20\n[http]\npreset = 'opt_in'\nmethods = ['*', '!POST']").unwrap();
    let ending = "budget: 20 tokens, and a success earns 0.3\n\
                  methods retried without a mark: all but POST\n\
                  statuses retried: 500-599\n\
                  statuses retried only with a hint: none\n\
                  statuses that mean unprocessed: none\n\
                  hints: on; resend_unprocessed: off; idempotency_keys: off; pacing: off";
    assert!(config.to_string().ends_with(ending), "{config}");
    assert_eq!("Opt-In".parse(), Ok(Rules::opt_in()));
    assert_eq!(
        "x".parse::<Rules>().unwrap_err().to_string(),
        "preset must be one of standard, opt_in, web_api"
    );
}

#[test]
fn the_web_api_preset_and_its_keys_read_and_write() {
    let own = Rules::standard().status_unprocessed(503.try_into().unwrap(), true).pacing(true);
    for (text, rules) in [
        ("preset = \"web_api\"\n", Rules::web_api()),
        ("statuses_unprocessed = [503]\npacing = true\n", own),
    ] {
        assert_eq!(toml::from_str::<Rules>(text).unwrap(), rules);
        assert_eq!(toml::to_string(&rules).unwrap(), text);
    }
}
