use super::*;

fn from_toml(text: &str) -> Result<Policy, String> {
    toml::from_str(text).map_err(|error| error.message().to_owned())
}

#[test]
fn the_three_formats_read_alike() {
    let expected = Policy::new()
        .max_attempts(5)
        .backoff(Backoff::exponential(millis(500), 1.5))
        .max_delay(secs(120))
        .jitter(Jitter::Full)
        .attempt_timeout(millis(1500))
        .deadline(secs(5400));
    let toml = "\u{feff}Max-Attempts = '5'\r\nBACKOFF = 'Exponential'\r\nfirst_delay = '500MS'\r\nfactor = 1.5\r\n\
                max_delay = ' 2 min '\r\njitter = 'FULL'\r\nattempt_timeout = '1.5s'\r\ndeadline = '1h 30m'";
    let json = r#"{"max_attempts": 5.0, "first_delay": "0.5 seconds", "factor": 1.5, "max_delay": "2m",
                   "jitter": "full", "attempt_timeout": "1500ms", "deadline": "90 minutes", "step": null}"#;
    let yaml = "max_attempts: 5\nfirst_delay: 500ms\nfactor: 1.5\nmax_delay: 2 min\njitter: Full\nattempt_timeout: 1.5s\ndeadline: 1.5h";
    assert_eq!(from_toml(toml), Ok(expected));
    assert_eq!(serde_json::from_str::<Policy>(json).unwrap(), expected);
    assert_eq!(serde_norway::from_str::<Policy>(yaml).unwrap(), expected);
}

#[test]
fn missing_keys_take_defaults() {
    assert_eq!(from_toml(""), Ok(Policy::new()));
    assert_eq!(serde_norway::from_str::<Policy>("# nothing").unwrap(), Policy::new());
    assert_eq!(
        from_toml("backoff = 'linear'"),
        Ok(Policy::new().backoff(Backoff::linear(secs(1), secs(1))))
    );
    let budget = toml::from_str::<Budget>("").unwrap();
    assert_eq!((budget.get_capacity(), budget.get_refill()), (10, 0.3));
}

#[test]
fn what_is_written_reads_back_the_same() {
    let backoffs = [1.0, 1.1, 2.0, std::f64::consts::PI, 1e9]
        .map(|factor| Backoff::exponential(Duration::from_nanos(1), factor));
    let others = [
        Backoff::constant(Duration::ZERO),
        Backoff::linear(millis(1), Duration::MAX),
        Backoff::fibonacci(millis(61_001)),
    ];
    let jitters =
        [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Decorrelated].into_iter().cycle();
    for (backoff, jitter) in backoffs.into_iter().chain(others).zip(jitters) {
        let plain = Policy::new().backoff(backoff).jitter(jitter);
        for policy in
            [plain, plain.unlimited_attempts().attempt_timeout(Duration::MAX).deadline(millis(1))]
        {
            assert_eq!(from_toml(&toml::to_string(&policy).unwrap()), Ok(policy));
            assert_eq!(
                serde_json::from_str::<Policy>(&serde_json::to_string(&policy).unwrap()).unwrap(),
                policy
            );
            assert_eq!(
                serde_norway::from_str::<Policy>(&serde_norway::to_string(&policy).unwrap())
                    .unwrap(),
                policy
            );
        }
    }
    let schedule = "max_attempts = 4\nfirst_delay = \"250ms\"\nfactor = 1.1\nmax_delay = \"1m\"\njitter = \"full\"\n";
    assert_eq!(toml::to_string(&toml::from_str::<Schedule>(schedule).unwrap()).unwrap(), schedule);
    assert!(
        toml::to_string(&Policy::new().backoff(Backoff::exponential(secs(1), 1.23456)))
            .unwrap()
            .contains("factor = 1.23456\n")
    );
    let budget = r#"{"capacity":50,"refill":0.6}"#;
    assert_eq!(
        serde_json::to_string(&serde_json::from_str::<Budget>(budget).unwrap()).unwrap(),
        budget
    );
}

#[test]
fn an_error_names_the_key_and_what_is_allowed() {
    for (text, message) in [
        (
            "retries = 3",
            "unknown key \"retries\": the keys are max_attempts, backoff, first_delay, factor, step, delays, max_delay, jitter, attempt_timeout, deadline",
        ),
        (
            "deadline = 30",
            "deadline is 30, but must be a duration with a unit, such as \"500ms\", \"1.5s\" or \"2 min\"",
        ),
        ("deadline = '30'", "deadline is \"30\", but must be a duration with a unit"),
        ("max_delay = '1,5s'", "max_delay is \"1,5s\", but must be a duration"),
        ("max_delay = '-1s'", "max_delay is \"-1s\", but must be a duration"),
        ("attempt_timeout = '0s'", "attempt_timeout is 0, but must be longer than zero"),
        ("max_attempts = 0", "max_attempts is 0, but must be at least 1"),
        (
            "max_attempts = -1",
            "max_attempts is -1, but must be a whole number from 1 up, or \"unlimited\"",
        ),
        ("max_attempts = 2.5", "max_attempts is 2.5, but"),
        ("max_attempts = [true]", "max_attempts is a list, but"),
        ("max_attempts = true", "max_attempts is true, but"),
        ("[max_attempts]", "max_attempts is a table, but"),
        ("factor = 0.5", "factor is 0.5, but must be from 1 to"),
        (
            "jitter = \"half\\u001b\"",
            "jitter is \"half\\u{1b}\", but must be one of none, full, equal, decorrelated, narrow",
        ),
        (
            "backoff = 'constant'\nfactor = 2",
            "factor is for exponential backoff, but backoff is constant",
        ),
        ("step = '1s'", "step is for linear backoff, but backoff is exponential"),
        (
            "backoff = 'fibonacci'\nstep = '1s'",
            "step is for linear backoff, but backoff is fibonacci",
        ),
        ("jitter = 'full'\nJitter = 'none'", "jitter is given twice"),
    ] {
        let error = from_toml(text).unwrap_err();
        assert!(error.starts_with(message), "{text}: {error}");
    }
    assert!(
        toml::from_str::<Schedule>("deadline = '1s'")
            .unwrap_err()
            .message()
            .starts_with("unknown key \"deadline\"")
    );
    assert!(
        toml::from_str::<Budget>("capacity = 1")
            .unwrap_err()
            .message()
            .starts_with("capacity is 1, but")
    );
    assert!(
        serde_json::from_str::<Policy>("3")
            .unwrap_err()
            .to_string()
            .starts_with("expected a table of settings, but found 3")
    );
}

#[test]
fn a_policy_explains_itself() {
    let lines = |policy: Policy| {
        policy
            .to_string()
            .replace("a server's hint can lengthen a wait, up to", "hints")
            .replace('\n', " | ")
    };
    let constant = EXACT.backoff(Backoff::constant(secs(1)));
    assert_eq!(
        Schedule::new().max_attempts(1).to_string(),
        "1 attempt with no timeout\nworst case: no limit"
    );
    assert_eq!(
        lines(constant.unlimited_attempts().deadline(secs(9))),
        "unlimited attempts, each with no timeout | waits from 1 on: 1s | hints what is left of the worst case | worst case: 9s, the deadline"
    );
    assert_eq!(
        lines(
            Policy::new()
                .max_attempts(300)
                .max_delay(secs(2))
                .backoff(Backoff::fibonacci(secs(1)))
                .jitter(Jitter::Full)
        ),
        "300 attempts, each with no timeout | wait 1: 0ns to 1s | wait 2: 0ns to 1s | waits 3 to 299: 0ns to 2s | hints 2s | worst case: no limit"
    );
    assert!(
        lines(constant.max_attempts(2).attempt_timeout(secs(1)))
            .ends_with("| wait 1: 1s | hints what is left of the worst case | worst case: 3s")
    );
    assert!(lines(constant.max_attempts(3)).contains("| waits 1 to 2: 1s |"));
    assert!(
        lines(EXACT.backoff(Backoff::fibonacci(secs(1))).max_attempts(5))
            .contains("| wait 1: 1s | wait 2: 1s | wait 3: 2s |")
    );
    let creeping = lines(EXACT.unlimited_attempts().backoff(Backoff::linear(secs(1), secs(1))));
    assert!(creeping.contains("| wait 8: 8s | waits from 9 on: 9s, and growing |"), "{creeping}");
}

#[test]
fn the_default_cap_is_never_below_the_first_delay() {
    let slow = Backoff::constant(secs(300));
    assert_eq!(waits(EXACT.backoff(slow), 0, 9), [secs(300); 2]);
    assert_eq!(
        waits(from_toml("first_delay = '5m'\njitter = 'none'").unwrap(), 0, 9),
        [secs(300); 2]
    );
    assert_eq!(EXACT.backoff(slow).backoff(Backoff::constant(secs(1))).get_max_delay(), secs(60));
    for capped in [EXACT.max_delay(secs(60)).backoff(slow), EXACT.backoff(slow).max_delay(secs(60))]
    {
        assert_eq!(
            waits(from_toml(&toml::to_string(&capped).unwrap()).unwrap(), 0, 9),
            [secs(60); 2]
        );
    }
}

#[test]
fn a_limit_that_is_unset_is_inherited_and_one_that_is_none_is_not() {
    let defaults = Policy::new().attempt_timeout(secs(10)).deadline(secs(20));
    for (text, timeout, deadline) in [
        ("maxAttempts = 2", Some(10), Some(20)),
        ("deadline = 'none'", Some(10), None),
        ("attemptTimeout = 'Off'\ndeadline = '5s'", None, Some(5)),
    ] {
        let written = toml::to_string(&from_toml(text).unwrap()).unwrap();
        let policy = from_toml(&written).unwrap().or_limits(&defaults);
        assert_eq!(
            (policy.get_attempt_timeout(), policy.get_deadline()),
            (timeout.map(secs), deadline.map(secs))
        );
    }
    assert_eq!(from_toml("deadline = 'none'"), Ok(Policy::new()));
}

#[test]
fn named_settings_parse_and_every_setting_has_a_getter() {
    let policy = Policy::new().jitter("FULL".parse().unwrap()).backoff(" Linear".parse().unwrap());
    let backoff = policy.get_backoff();
    assert_eq!((policy.get_jitter(), policy.get_max_attempts()), (Jitter::Full, Some(3)));
    assert_eq!(
        (backoff.name(), backoff.get_step(), backoff.get_factor()),
        ("linear", Some(secs(1)), None)
    );
    assert_eq!(Backoff::exponential(millis(5), 1.1).get_factor(), Some(1.1));
    assert_eq!(policy.unlimited_attempts().get_max_attempts(), None);
    let unknown = "half".parse::<Jitter>().unwrap_err();
    assert_eq!(
        unknown.to_string(),
        "jitter must be one of none, full, equal, decorrelated, narrow"
    );
    let breaker = Breaker::new();
    assert_eq!(
        (breaker.get_failure_rate(), breaker.get_min_calls(), breaker.get_probes()),
        (0.5, 20, 3)
    );
    assert_eq!((breaker.get_window(), breaker.get_cool_down()), (secs(10), secs(5)));
}
