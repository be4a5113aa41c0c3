use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::json;
use testbed::{Ending, Protocol, Reply, Seen, Server};

pub fn start(page: PathBuf) -> Server {
    let history = Mutex::new(HashMap::<_, Vec<Seen>>::new());
    Server::start(Protocol::Http1, move |seen| {
        let mut history = history.lock().expect("no panic");
        let path = seen.uri.path();
        let earlier = history.entry((path.to_owned(), seen.body.clone())).or_default();
        if seen.method == "OPTIONS" {
            return open(Reply::status(204).header("access-control-allow-headers", "*"));
        }
        if seen.uri.query() == Some("status") {
            let open_now = earlier.iter().filter(|seen| seen.open.strong_count() > 0).count();
            let keys: HashSet<_> =
                earlier.iter().filter_map(|seen| seen.headers.get("idempotency-key")).collect();
            return open(Reply::ok(json!([earlier.len(), open_now, keys.len()]).to_string()));
        }
        earlier.push(seen.clone());
        match (path, &seen.body[..]) {
            ("/api/quote", b"teapot") if earlier.len() % 2 == 0 => Reply::ok("€24"),
            ("/api/quote", b"unicorn") => Reply::status(404),
            ("/api/quote", b"glacier") => Reply::Stall,
            ("/api/quote" | "/api/order", _) => Reply::status(503),
            _ if path.starts_with("/script/") => {
                let steps = path.rsplit('/').next().unwrap_or_default().split(',');
                step(steps.take(earlier.len()).last().unwrap_or_default(), earlier.len())
            }
            _ => file(&page, path),
        }
    })
}

/// Lets a page on another origin read the response and its headers.
fn open(reply: Reply) -> Reply {
    let reply = reply
        .header("access-control-allow-origin", "*")
        .header("access-control-expose-headers", "*");
    reply.header("cache-control", "no-store")
}

fn step(step: &str, number: usize) -> Reply {
    let (status, twist) = step.split_once('-').unwrap_or((step, ""));
    let Ok(status) = status.parse() else {
        return if step == "stall" { Reply::Stall } else { Reply::ok("7") };
    };
    let body = if status == 200 { json!(7) } else { json!({"error": {"code": "BUSY"}}) };
    let reply = open(
        Reply::status(status).body(body.to_string()).header("x-request-id", format!("r{number}")),
    );
    let kind = if twist == "events" { "text/event-stream" } else { "application/json" };
    let reply = reply.header("content-type", kind);
    match twist {
        "stall" => reply.ending(Ending::Stall),
        "cut" => reply.ending(Ending::Cut),
        "huge" => reply.body("").header("content-length", 1 << 30),
        "events" => {
            reply.body(format!("retry: 5\nid: {number}\ndata: e{number}\n\n")).ending(Ending::Cut)
        }
        "html" => reply.body("<html>"),
        "hint" => reply.header("retry-after", 1),
        "long-hint" => reply.header("retry-after", 20),
        "date" => reply
            .header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")
            .header("date", "unreadable"),
        _ => reply,
    }
}

fn file(page: &Path, path: &str) -> Reply {
    let (name, content_type) = match path {
        "/" => ("index.html", "text/html"),
        "/browser.js" => ("browser.js", "text/javascript"),
        "/browser_bg.wasm" => ("browser_bg.wasm", "application/wasm"),
        _ => return Reply::status(404),
    };
    std::fs::read(page.join(name))
        .map_or(Reply::status(500), |bytes| Reply::ok(bytes).header("content-type", content_type))
}
