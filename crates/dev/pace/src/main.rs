//! Workers against nginx's `limit_req`: ours with pacing, ours without, and botocore's adaptive mode.
//! All have three attempts, and all are measured by nginx's own log.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures_util::future::{join_all, try_join_all};
use retry_reqwest::{ApiClient, Rules};
use testbed::Nginx;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

#[derive(Parser)]
#[command(bin_name = "cargo xtask pace")]
struct Options {
    /// Exit 1 if a target is missed
    #[arg(long)]
    check: bool,
    /// The limit, in requests a second
    #[arg(long, default_value_t = 100)]
    rate: u32,
    /// How many requests beyond the rate nginx takes at once
    #[arg(long, default_value_t = 10)]
    burst: u32,
    #[arg(long, default_value_t = 200)]
    workers: u32,
    #[arg(long, default_value_t = 45)]
    seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    /// A 429 says nothing more.
    Bare,
    /// A 429 has `Retry-After: 1`.
    Hinted,
    /// It is halved for the middle third of the run, with no hints.
    Changing,
}

#[derive(Clone, Copy, Debug)]
enum Client {
    Paced,
    Unpaced,
    Botocore,
}

/// The requests leave out the first second.
struct Tally {
    failed_calls: u32,
    accepted: u32,
    rejected: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = &Options::parse();
    let limits = [Limit::Bare, Limit::Hinted, Limit::Changing];
    let run_each = |client| try_join_all(limits.map(|limit| run(options, limit, client)));
    let (paced, unpaced) = tokio::try_join!(run_each(Client::Paced), run_each(Client::Unpaced))?;
    let botocore = run_each(Client::Botocore).await?;

    println!("| Limit | Client | Failed calls | Throughput | Rejected |\n|---|---|---|---|---|");
    let mut misses = Vec::new();
    for (index, limit) in limits.into_iter().enumerate() {
        let seconds = f64::from(options.seconds);
        let halved = if limit == Limit::Changing { seconds / 3.0 } else { 0.0 };
        let allowed = f64::from(options.rate) * (seconds - 1.0 - halved / 2.0);
        let used = |tally: &Tally| 100.0 * f64::from(tally.accepted) / allowed;
        let share = |t: &Tally| 100.0 * f64::from(t.rejected) / f64::from(t.accepted + t.rejected);
        let (ours, peer) = (&paced[index], &botocore[index]);
        for (name, tally) in [("paced", ours), ("not paced", &unpaced[index]), ("botocore", peer)] {
            let (Tally { failed_calls, rejected, .. }, used, share) =
                (tally, used(tally), share(tally));
            println!(
                "| {limit:?} | {name} | {failed_calls} | {used:.1}% | {rejected} ({share:.1}%) |"
            );
        }
        let targets = [
            ("every call succeeds", ours.failed_calls == 0),
            ("90% of the allowed throughput", used(ours) >= 90.0),
            ("at most 5% rejected", share(ours) <= 5.0),
            ("half of botocore's rejections", 2 * ours.rejected <= peer.rejected),
            ("no less throughput than botocore", ours.accepted >= peer.accepted),
        ];
        let missed = targets.into_iter().filter(|(_, is_met)| !is_met);
        misses.extend(missed.map(|(target, _)| format!("MISSED, {limit:?}: {target}")));
    }
    println!("\n{}", misses.join("\n"));
    ensure!(!options.check || misses.is_empty(), "{} targets were missed", misses.len());
    Ok(())
}

async fn run(options: &Options, limit: Limit, client: Client) -> Result<Tally> {
    let nginx = start_nginx(options, limit).await;
    let lasts = Duration::from_secs(options.seconds.into());
    let change = async || {
        if limit == Limit::Changing {
            tokio::time::sleep(lasts / 3).await;
            std::fs::write(nginx.dir().join("halved"), "")?;
            tokio::time::sleep(lasts / 3).await;
            std::fs::remove_file(nginx.dir().join("halved"))?;
        }
        anyhow::Ok(())
    };
    let failed_calls = if let Client::Botocore = client {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("botocore_workers.py"), &nginx.url("")]);
        python.args([options.workers, options.seconds].map(|number| number.to_string()));
        let mut python = python.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(python.stdout.take().context("no output")?).lines();
        lines.next_line().await?.context("botocore did not start. Run: pip install botocore")?;
        change().await?;
        lines.next_line().await?.context("botocore failed")?.parse()?
    } else {
        let rules = Rules::web_api().pacing(matches!(client, Client::Paced));
        let api = ApiClient::builder().rules(rules).http(|http| http.no_proxy()).build()?;
        let (url, began) = (nginx.url("/"), Instant::now());
        let work = async |_| {
            let mut failed = 0;
            while began.elapsed() < lasts {
                failed += u32::from(api.post(&url).bytes().await.is_err());
            }
            failed
        };
        let (failed, changed) = tokio::join!(join_all((0..options.workers).map(work)), change());
        changed.map(|()| failed.iter().sum())?
    };

    let log = std::fs::read_to_string(nginx.dir().join("access.log"))?;
    let (mut tally, mut first) = (Tally { failed_calls, accepted: 0, rejected: 0 }, None);
    for (time, status) in log.lines().filter_map(|line| line.split_once(' ')) {
        let time: f64 = time.parse()?;
        if (1.0..lasts.as_secs_f64()).contains(&(time - *first.get_or_insert(time))) {
            *if status == "200" { &mut tally.accepted } else { &mut tally.rejected } += 1;
        }
    }
    Ok(tally)
}

/// Its replies are DynamoDB's, so that botocore knows a throttle.
async fn start_nginx(Options { rate, burst, .. }: &Options, limit: Limit) -> Nginx {
    let http = format!(
        "limit_req_zone all zone=full:1m rate={rate}r/s; limit_req_zone all zone=half:1m rate={}r/m;
         limit_req_status 429; limit_req_log_level info;",
        rate * 30
    );
    let burst = if *burst == 0 { String::new() } else { format!("burst={burst} nodelay") };
    let hint = if limit == Limit::Hinted { "add_header Retry-After 1 always;" } else { "" };
    let server = format!(
        r#"error_page 429 = @throttled; recursive_error_pages on;
           if (-f $document_root/halved) {{ rewrite ^ /half; }}
           location / {{ limit_req zone=full {burst}; try_files /none @ok; }}
           location /half {{ limit_req zone=half {burst}; try_files /none @ok; }}
           location @ok {{ return 200 '{{}}'; }}
           location @throttled {{ {hint} return 429 '{{"__type": "ThrottlingException"}}'; }}"#
    );
    Nginx::new(&http, &server).await
}
