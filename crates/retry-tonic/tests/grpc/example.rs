//! The `call` example, as a process. `cargo test` builds it.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::*;

async fn call(args: &[&str], input: &[u8]) -> (i32, Vec<u8>, String) {
    let mut command =
        Command::new(std::env::current_exe().unwrap().with_file_name("../examples/call"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("the example, which a plain `cargo test` builds");
    let _ = child.stdin.take().unwrap().write_all(input).await;
    let output = child.wait_with_output().await.unwrap();
    (output.status.code().unwrap(), output.stdout, String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn call_follows_a_config_and_exits_with_the_code() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let json = "\u{feff}// typed by hand\r\n{methodConfig: [{name: [{}], retryPolicy: {maxAttempts: 2,
        initialBackoff: '0.01s', maxBackoff: '1s', backoffMultiplier: 2, retryableStatusCodes: [14,]}}]}";
    std::fs::write(&file, json).unwrap();
    let script = Script::new([down(), Step::Echo, down(), Step::Stall]);
    let (config, url) =
        (file.path().to_str().unwrap(), format!("http://{}", script.server.address));

    let (code, out, _) = call(&["--config", config, &url, GET], b"\0\xff\n").await;
    assert_eq!((code, &out[..]), (0, &b"\0\xff\n"[..]));
    assert_eq!(call(&[&url, GET], b"").await.0, 64 + 14);
    assert_eq!(call(&["--timeout", "0.3s", &url, GET], b"").await.0, 64 + 4);
    assert_eq!(call(&[&url, "Get"], b"").await.0, 2);

    let sent = script.seen().len();
    let (code, out, _) = call(&["--config", config, "--explain"], b"").await;
    assert!(code == 0 && out.starts_with(b"every other method\n  2 attempts, on UNAVAILABLE"));
    std::fs::write(&file, r#"{"methodConfig": 7}"#).unwrap();
    let (code, _, error) = call(&["--config", config, &url, GET], b"").await;
    assert!(code == 2 && error.contains("methodConfig is 7") && script.seen().len() == sent);
}
