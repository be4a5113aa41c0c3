//! The `fetch` example, as a process. `cargo test` builds it.

#![cfg(unix)]

use std::process::Stdio;

use testbed::{Ending, Reply, Server};
use tokio::process::{Child, Command};

fn spawn(args: &[&str]) -> Child {
    let mut command =
        Command::new(std::env::current_exe().unwrap().with_file_name("../examples/fetch"));
    command.args(args).env("NO_PROXY", "*").env_remove("RUST_BACKTRACE");
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the example, which a plain `cargo test` builds")
}

async fn finish(child: Child) -> (i32, String, String) {
    let output = child.wait_with_output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

async fn fetch(args: &[&str]) -> (i32, String, String) {
    finish(spawn(args)).await
}

#[tokio::test]
async fn fetch_puts_the_body_on_stdout_and_retries_on_stderr() {
    let server = Server::script([Reply::Reset, Reply::ok("hello")]);
    let (code, out, err) =
        fetch(&["-X", "put", "-H", "X-A: b: c", "-d", "-1", "--idempotent", &server.url("/")])
            .await;
    assert_eq!((code, &out[..], err.lines().count()), (0, "hello", 1), "{err}");
    let seen = &server.seen()[1];
    assert_eq!(
        (seen.method.as_str(), seen.headers["x-a"].as_bytes(), &seen.body[..]),
        ("PUT", &b"b: c"[..], &b"-1"[..])
    );
}

#[tokio::test]
async fn fetch_ends_a_failure_in_one_logfmt_line() {
    let server = Server::start(testbed::Protocol::Http1, |seen| {
        let code = if seen.method == "GET" { "BUSY" } else { r#"a \"b\"\n\u001b"# };
        Reply::status(503)
            .header("x-request-id", format!("r{}", seen.index + 1))
            .body(format!(r#"{{"error":{{"code":"{code}"}}}}"#))
    });
    let (code, out, err) = fetch(&[&server.url("/?key=SECRET")]).await;
    let expected = "failed kind=server attempts=3 status=503 code=BUSY request_id=r3 stop=attempts may_have_applied=true";
    assert_eq!(
        (code, &out[..], err.lines().last(), err.contains("SECRET")),
        (1, "", Some(expected), false)
    );
    let (_, _, err) = fetch(&["-d", "order", &server.url("/")]).await;
    let expected = r#"failed kind=server attempts=1 status=503 code="a \"b\"\n\u{1b}" request_id=r4 stop=not_idempotent may_have_applied=true"#;
    assert_eq!((err.lines().last(), err.lines().count()), (Some(expected), 2));
}

#[tokio::test]
async fn fetch_exits_130_in_silence_on_ctrl_c() {
    let server = Server::script([Reply::Stall]);
    let child = spawn(&[&server.url("/")]);
    server.until_seen(1).await;
    Command::new("kill").args(["-INT", &child.id().unwrap().to_string()]).status().await.unwrap();
    assert_eq!(finish(child).await, (130, String::new(), String::new()));
}

#[tokio::test]
async fn fetch_explains_a_policy_file_with_its_options_on_top() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    std::fs::write(path, "max_attempts = 9\njitter = 'none'").unwrap();
    let (code, out, _) =
        fetch(&["--policy", path, "--attempts", "2", "--timeout", "1.5s", "--explain"]).await;
    assert!(
        code == 0
            && out.starts_with("2 attempts, each of at most 1.5s\nwait 1: 1s\n")
            && out.contains("worst case: 4s\nbudget: 10 tokens")
            && out.contains("statuses retried: 408, 500, 502, 503, 504\n"),
        "{out}"
    );
    std::fs::write(path, "deadline = 30").unwrap();
    for (args, message) in [
        (&["--policy", path, "--explain"][..], "deadline is 30, but must be a duration"),
        (&["--attempts", "0", "--explain"], "max_attempts is 0"),
        (&["-H", "SECRET", "http://127.0.0.1/"], "header 1 is not of the form"),
        (&["SECRET"], "the URL is not valid"),
    ] {
        let (code, _, err) = fetch(args).await;
        assert!(code == 2 && err.contains(message) && !err.contains("SECRET"), "{err}");
    }
}

#[tokio::test]
async fn fetch_downloads_to_a_file() {
    let server = Server::script([Reply::ok("ha").ending(Ending::Cut), Reply::ok("whole")]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let (code, out, _) = fetch(&["-o", file.path().to_str().unwrap(), &server.url("/")]).await;
    assert_eq!(
        (code, out, std::fs::read_to_string(file.path()).unwrap()),
        (0, String::new(), "whole".into())
    );
}

#[tokio::test]
async fn fetch_reads_a_policy_file_by_its_extension() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(_, Vec<u8>); 6] = [
        ("clean.toml", "max_attempts = 5\nfactor = 1.5\nhttp.hints = false".into()),
        ("p.json", r#"{"maxAttempts": 5, "factor": 1.5, "http": {"hints": false}}"#.into()),
        (
            "p.JSON",
            "\u{feff}{ // ours\r\n max_attempts: '5', factor: 1.5, http: {hints: false,},\r\n}"
                .into(),
        ),
        ("p.yaml", "---\nmax-attempts: 5 # ours\nfactor: 1.5\nhttp:\n  hints: no\n".into()),
        ("p.yml", utf16("\u{feff}max_attempts: 5\r\nfactor: 1.5\r\nhttp:\r\n  hints: off\r\n")),
        ("policy", "max_attempts = 5\nfactor = 1.5\ndeadline = 'none'\n[http]\nhints = 0".into()),
    ];
    let (dir, mut outputs) = (tempfile::tempdir().unwrap(), Vec::new());
    for (name, bytes) in files {
        let path = dir.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        outputs.push(fetch(&["--policy", path.to_str().unwrap(), "--explain"]).await);
        assert_eq!(outputs.last(), outputs.first(), "{name}");
    }
    assert!(outputs[0].1.starts_with("5 attempts") && outputs[0].1.contains("hints: off"));
}

#[tokio::test]
async fn fetch_cuts_a_long_code_short() {
    let body = format!(r#"{{"error":{{"code":"{}"}}}}"#, "A".repeat(50_000));
    let server = Server::script([Reply::status(400).body(body)]);
    let (code, _, err) = fetch(&[&server.url("/")]).await;
    assert!(code == 1 && err.contains("code=AAA") && err.len() < 1000, "{err}");
}

#[tokio::test]
async fn the_next_download_removes_what_a_killed_one_left() {
    let stalled = Reply::ok("ha").ending(Ending::Stall);
    let server = Server::script([stalled.clone(), stalled, Reply::ok("whole"), Reply::status(304)]);
    let dir = tempfile::tempdir().unwrap();
    let (file, url) = (dir.path().join("file"), server.url("/"));
    let args = ["-o", file.to_str().unwrap(), &url];
    let children = [spawn(&args), spawn(&args)];
    server.until_seen(2).await;
    for mut child in children {
        child.kill().await.unwrap();
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    assert_eq!((fetch(&args).await.0, dir.path().read_dir().unwrap().count()), (0, 1));

    let (code, _, err) = fetch(&[&args[..], &["-H", "If-None-Match: \"1\""]].concat()).await;
    assert_eq!(
        (code, &err[..], &std::fs::read(file).unwrap()[..]),
        (0, "fetch: not modified\n", &b"whole"[..])
    );
}

#[tokio::test]
async fn fetch_prints_each_events_data_on_a_line() {
    let events = |body| Reply::ok(body).header("content-type", "text/event-stream");
    let first = events("retry: 1\nid: 1\ndata: a\ndata: \x1b[0m\n\n").ending(Ending::Cut);
    let server = Server::script([first, events("data: b\n\n"), Reply::status(204)]);
    let (code, out, _) = fetch(&["--events", &server.url("/")]).await;
    assert_eq!((code, &out[..]), (0, "a\\n\\u{1b}[0m\nb\n"));
}

#[tokio::test]
async fn fetch_continues_the_download_of_a_process_that_was_killed() {
    let tagged = |reply: Reply| reply.header("etag", "\"1\"");
    let server = Server::script([
        tagged(Reply::ok("abc")).header("content-length", 5).ending(Ending::Stall),
        tagged(Reply::status(206)).header("content-range", "bytes 3-4/5").body("de"),
    ]);
    let dir = tempfile::tempdir().unwrap();
    let (file, url) = (dir.path().join("file"), server.url("/"));
    let args = ["-o", file.to_str().unwrap(), "--continue", "--timeout", "60s", &url];
    let mut first = spawn(&args);
    let note = || std::fs::read_to_string(dir.path().join(".file.resume")).unwrap_or_default();
    while !note().contains("03 ") {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    first.kill().await.unwrap();
    assert_eq!(fetch(&args).await.0, 0);
    assert_eq!(std::fs::read(&file).unwrap(), b"abcde");
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}
