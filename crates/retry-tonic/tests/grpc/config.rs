//! Reading service configs.

use super::*;

const POLICY: &str = r#""initialBackoff": ".1s", "maxBackoff": "0.5s", "backoffMultiplier": 2"#;

fn read(entries: &str) -> Result<ServiceConfig, InvalidConfig> {
    format!(r#"{{"methodConfig": [{entries}]}}"#).parse()
}

#[test]
fn each_oddity_has_a_safe_meaning_and_is_explained() {
    let config = read(&format!(
        r#"{{"name": [{{"service": "a.B"}}], "timeout": "0s", "maxRequestMessageBytes": 9,
            "retry_policy": {{{POLICY}, "retryableStatusCodes": [14, "Aborted"]}}}},
           {{"name": [{{"service": "a.B", "method": "C"}}, {{"service": "a.B"}}], "timeout": "60s",
            "retryPolicy": {{{POLICY}, "maxAttempts": "3", "retryableStatusCodes": []}}}}"#
    ));
    let expected = "\
a.B/*
  5 attempts, on ABORTED, UNAVAILABLE
  waits, each within 20%: 100.0ms, 200.0ms, 400.0ms, 500.0ms
  no timeout
a.B/C
  sent again only if it never reached the server
  timeout: 60s
every other method
  sent again only if it never reached the server
  no timeout
ignored: methodConfig[0].maxRequestMessageBytes
ignored: methodConfig[1].name[1], which repeats an earlier name
no retryThrottling, so the retry budget applies";
    assert_eq!(config.unwrap().to_string(), expected);
    assert!("\u{feff}{}".parse::<ServiceConfig>().is_ok() && read("").is_ok());
}

#[test]
fn an_error_names_the_field_its_value_and_what_is_allowed() {
    let policy = |members: &str| format!(r#"{{"retryPolicy": {{{POLICY}, {members}}}}}"#);
    for (entry, says) in [
        (policy(r#""maxAttempts": 1"#), "maxAttempts is 1, but must be a whole number from 2 up"),
        (policy(r#""maxAttempts": 2.5"#), "maxAttempts is 2.5"),
        (policy(r#""maxBackoff": "0s""#), r#"maxBackoff is "0s", but must be a number of seconds"#),
        (policy(r#""initialBackoff": "100ms""#), r#"initialBackoff is "100ms""#),
        (
            policy(r#""backoffMultiplier": -1"#),
            "backoffMultiplier is -1, but must be a number above 0",
        ),
        (policy(r#""retryableStatusCodes": [17]"#), "retryableStatusCodes[0] is 17, but must be a"),
        (r#"{"retryPolicy": {}}"#.into(), "retryPolicy.initialBackoff is missing"),
        (r#"{"timeout": "infs"}"#.into(), r#"timeout is "infs""#),
        (r#"{"name": [{"method": "C"}]}"#.into(), r#"name[0] is {"method":"C"}, but must be"#),
        (r#"{"name": [{"servce": "a.B"}]}"#.into(), r#"name[0] is {"servce":"a.B"}"#),
        (r#"{"retryPolicy": {}, "hedgingPolicy": {}}"#.into(), "hedgingPolicy is {}"),
    ] {
        let error = read(&entry).unwrap_err().to_string();
        assert!(error.starts_with("methodConfig[0].") && error.contains(says), "{error}");
    }
    let error = r#"{"retryThrottling": {"maxTokens": 0}}"#.parse::<ServiceConfig>().unwrap_err();
    assert_eq!(
        error.to_string(),
        "retryThrottling.maxTokens is 0, but must be a number from 0.001 to 1000"
    );
}

#[tokio::test]
async fn a_methods_entry_beats_its_services_which_beats_the_default() {
    let entry = |name: &str, attempts: u32| {
        format!(
            r#"{{"name": [{name}], "retryPolicy": {{"maxAttempts": {attempts}, "initialBackoff": "0.001s",
                "maxBackoff": "1s", "backoffMultiplier": 1, "retryableStatusCodes": [14]}}}}"#
        )
    };
    let bare = r#"{"name": [{"service": "a.B", "method": "Bare"}]}"#.into();
    let own = entry(r#"{"service": "a.B", "method": "C"}"#, 4);
    let config = read(&[entry("{}", 2), entry(r#"{"service": "a.B"}"#, 3), own, bare].join(","));
    let script = Script::new([down()]);
    let client = script.client(quick().config(config.unwrap()));
    for (path, made) in [("/a.B/C", 4), ("/a.B/D", 3), ("/a.E/C", 2), ("/a.B/Bare", 1)] {
        let status = send(&client, path, Request::new(Bytes::new())).await.unwrap_err();
        assert_eq!(attempts(status.metadata()), made, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn waits_spread_over_a_fifth_either_side_of_the_backoff() {
    let entry =
        format!(r#"{{"name": [{{}}], "retryPolicy": {{{POLICY}, "retryableStatusCodes": [14]}}}}"#);
    let shares = Arc::new(Mutex::new(Vec::new()));
    let log = shares.clone();
    let layer = RetryLayer::new().config(read(&entry).unwrap()).seed(1).no_budget().on_retry(
        move |retry| {
            let backoff = [0.1, 0.2, 0.4, 0.5][retry.attempt() as usize - 1];
            log.lock().unwrap().push(retry.delay().as_secs_f64() / backoff);
        },
    );
    let down =
        tower::service_fn(async |_| Ok::<_, Status>(Status::unavailable("").into_http::<String>()));
    let mut client = Grpc::new(layer.wrap(down));
    for _ in 0..100 {
        client.unary(Request::new(Bytes::new()), GET.parse().unwrap(), Raw).await.unwrap_err();
    }
    let mut shares = shares.lock().unwrap();
    shares.sort_by(f64::total_cmp);
    assert!(
        (0.7999..0.81).contains(&shares[0]) && (1.19..1.2001).contains(&shares[399]),
        "{shares:?}"
    );
}
