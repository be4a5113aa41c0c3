//! One table of scenarios against a grpcio server, through our layer and through grpcio's own client.

use std::process::Stdio;
use std::time::Duration;

use grpcbed::Raw;
use retry_tonic::RetryLayer;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tonic::transport::Channel;

struct Peer(ChildStdin, Lines<BufReader<ChildStdout>>);

impl Peer {
    async fn read(&mut self) -> Value {
        let line = self.1.next_line().await.unwrap().expect("Python, with grpcio installed");
        serde_json::from_str(&line).unwrap()
    }

    async fn ask(&mut self, order: Value) -> Value {
        self.0.write_all(format!("{order}\n").as_bytes()).await.unwrap();
        self.read().await
    }
}

struct Scenario {
    name: &'static str,
    /// A code for each attempt, with a pushback, `headers` or `slow` after a colon.
    steps: &'static str,
    config: Value,
    timeout: Option<f64>,
    calls: usize,
    /// What A6 says, if the two clients differ.
    difference: Option<&'static str>,
}

impl Scenario {
    fn new(name: &'static str, steps: &'static str) -> Self {
        let policy = json!({
            "maxAttempts": 4, "initialBackoff": "0.02s", "maxBackoff": "0.05s",
            "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE", "ABORTED"],
        });
        let entry = json!({"name": [{"service": "test.Peer"}], "retryPolicy": policy});
        let config = json!({"methodConfig": [entry]});
        Self { name, steps, config, timeout: None, calls: 1, difference: None }
    }

    fn entry(mut self, key: &str, value: Value) -> Self {
        self.config["methodConfig"][0][key] = value;
        self
    }

    fn policy(mut self, key: &str, value: Value) -> Self {
        self.config["methodConfig"][0]["retryPolicy"][key] = value;
        self
    }

    fn throttled(mut self, calls: usize) -> Self {
        self.config["retryThrottling"] = json!({"maxTokens": 6, "tokenRatio": 1.0});
        Self { calls, ..self }
    }

    fn timeout(self, seconds: f64) -> Self {
        Self { timeout: Some(seconds), ..self }
    }

    fn differs(self, a6: &'static str) -> Self {
        Self { difference: Some(a6), ..self }
    }
}

fn scenarios() -> Vec<Scenario> {
    let new = Scenario::new;
    vec![
        new("success", "0"),
        new("two failures", "14 10 0"),
        new("attempts run out", "14"),
        new("more than five attempts", "14").policy("maxAttempts", json!(9)),
        new("a code that is not listed", "14 13 0"),
        new("another service", "14 0").entry("name", json!([{"service": "test.Other"}])),
        new("a method's name", "14 0")
            .entry("name", json!([{"service": "test.Peer", "method": "Run"}])),
        new("the default name", "14 0").entry("name", json!([{}])),
        new("headers commit", "14:headers 0"),
        new("pushback", "14:200 0"),
        new("pushback past the attempts", "14:10"),
        new("negative pushback", "14:-1 0"),
        new("unreadable pushback", "14:soon 0"),
        new("pushback on a fatal code", "13:10 0"),
        new("pushback past the deadline", "14:5000 0").timeout(1.0),
        new("the caller's deadline", "14 0:slow").timeout(1.0),
        new("the config's timeout", "14 0")
            .entry("timeout", json!("600s"))
            .differs("it is the call's deadline"),
        new("the config's timeout runs out", "14 0:slow")
            .entry("timeout", json!("1s"))
            .differs("one deadline spans the call's attempts"),
        new("a wait past the deadline", "14 0")
            .policy("initialBackoff", json!("5s"))
            .policy("maxBackoff", json!("5s"))
            .timeout(1.0),
        new("throttling", "14").throttled(3),
        new("throttling recovers", "14 14 14 0 0 14").throttled(4),
        new("throttling ignores fatal codes", "3 3 3 3 14").throttled(5),
        new("a code in lower case", "14 0")
            .policy("retryableStatusCodes", json!(["unavailable"]))
            .differs("names are not case-sensitive"),
        new("no maxAttempts", "14 0").policy("maxAttempts", Value::Null).differs("it is required"),
    ]
}

#[tokio::test]
async fn both_clients_agree_except_where_listed() {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("peer.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.kill_on_drop(true).spawn().unwrap();
    let lines = BufReader::new(python.stdout.take().unwrap()).lines();
    let mut peer = Peer(python.stdin.take().unwrap(), lines);
    let url = format!("http://127.0.0.1:{}", peer.read().await);

    println!(
        "Each cell has the final codes, and each attempt's header, with `t` if it had a deadline."
    );
    println!("| Scenario | Ours | grpcio | A6 |\n|---|---|---|---|");
    let mut surprises = Vec::new();
    for (number, scenario) in scenarios().into_iter().enumerate() {
        let Scenario { name, steps, config, timeout, calls, difference } = scenario;
        let (config, [our_name, their_name]) =
            (config.to_string(), ["ours", "theirs"].map(|side| format!("{side}{number}")));
        let channel = Channel::from_shared(url.clone()).unwrap().connect_lazy();
        let layer = RetryLayer::new().config(config.parse().unwrap());
        let (mut client, mut codes) = (tonic::client::Grpc::new(layer.wrap(channel)), Vec::new());
        for _ in 0..calls {
            let mut request = tonic::Request::new(format!("{our_name} {steps}").into());
            if let Some(timeout) = timeout {
                request.set_timeout(Duration::from_secs_f64(timeout));
            }
            let result = client.unary(request, "/test.Peer/Run".parse().unwrap(), Raw).await;
            codes.push(result.map_or_else(|status| status.code() as i32, |_| 0));
        }
        let ours = json!([codes, peer.ask(json!({"seen": our_name})).await]);
        let script = format!("{their_name} {steps}");
        let order = json!({"config": config, "script": script, "timeout": timeout, "calls": calls});
        let theirs = json!([peer.ask(order).await, peer.ask(json!({"seen": their_name})).await]);
        println!("| {name} | {ours} | {theirs} | {} |", difference.unwrap_or_default());
        if ours != theirs && difference.is_none() {
            surprises.push(name);
        }
    }
    assert!(surprises.is_empty(), "{surprises:?}");
}
