//! A small curl that retries safely: `cargo run --example fetch -- --help`.

use std::error::Error as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use futures_util::TryStreamExt;
use http::{HeaderName, HeaderValue, Method};
use indicatif::{ProgressBar, ProgressStyle};
use retry_reqwest::{ApiClient, ApiError, ApiRequest, Config, Kind, Mark, Policy, Progress, secs};

/// Fetches a URL, and retries where that is safe. The body goes to stdout, and each retry to stderr.
///
/// It exits 1 if the request fails, 2 on bad arguments, and 130 on Ctrl-C.
#[derive(Parser)]
#[command(name = "fetch")]
struct Options {
    /// The method [default: GET, or POST with -d]
    #[arg(short = 'X', value_name = "METHOD")]
    method: Option<String>,
    /// A header; repeat it for more
    #[arg(short = 'H', value_name = "K: V")]
    headers: Vec<String>,
    /// The request's body
    #[arg(short = 'd', value_name = "BODY", allow_hyphen_values = true)]
    body: Option<String>,
    /// Download to FILE, resuming after a break
    #[arg(short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
    /// With -o, keep the part if the download fails, and go on from one that was kept
    #[arg(long = "continue", requires = "output")]
    resumes: bool,
    /// Read server-sent events, and print each one's data on a line. A GET reconnects
    #[arg(long, conflicts_with = "output")]
    events: bool,
    /// The request is safe to repeat, whatever its method
    #[arg(long)]
    idempotent: bool,
    /// The most attempts, the first included [default: 3]
    #[arg(long, value_name = "N")]
    attempts: Option<u32>,
    /// The time for each attempt, or with -o or --events for a stall [default: 10s, or 5m
    /// between events]
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// The time for the whole call, or with -o for a spell without progress
    #[arg(long, value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    /// A policy file: .toml, .json, .yaml or .yml. The options above override it
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the schedule, the budget and the rules, and send nothing
    #[arg(long)]
    explain: bool,
    #[arg(required_unless_present = "explain")]
    url: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    match error.downcast_ref::<ApiError>() {
        Some(error) if error.kind() == Kind::Aborted => ExitCode::from(130),
        Some(error) if error.is_not_modified() => {
            eprintln!("fetch: not modified");
            ExitCode::SUCCESS
        }
        Some(failure) => {
            eprintln!("fetch: {error:#}\n{}", logfmt(failure));
            ExitCode::from(1)
        }
        None => {
            eprintln!("fetch: {}", format!("{error:#}").trim_end());
            ExitCode::from(2)
        }
    }
}

async fn run(options: Options) -> Result<()> {
    let config = options.config()?;
    let Some(url) = options.url.as_ref().filter(|_| !options.explain) else {
        return print(format!("{config}\n").as_bytes()).map(drop);
    };
    let api = ApiClient::builder().config(config).build()?;
    // It draws only on a terminal.
    let bar =
        if options.output.is_some() { ProgressBar::no_length() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template(
        "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}",
    )?);
    let request = options.request(&api, url)?.on_retry(|retry| {
        let causes = std::iter::successors(retry.error().and_then(ApiError::source), |&error| {
            error.source()
        });
        bar.suspend(|| {
            eprintln!(
                "{retry}{}",
                causes.last().map(|root| format!(": {root}")).unwrap_or_default()
            )
        });
    });
    let request = request.cancel_on(tokio::signal::ctrl_c());
    if options.events {
        let request = request.idle_timeout(options.timeout.unwrap_or(secs(300)));
        let mut events = request.events().await?.into_body();
        while let Some(event) = events.try_next().await? {
            if !print(format!("{}\n", one_line(&event.data)).as_bytes())? {
                break;
            }
        }
        return Ok(());
    }
    let Some(path) = &options.output else { return print(&request.bytes().await?).map(drop) };
    let show = |progress: Progress| {
        if let Some(total) = progress.total {
            bar.set_length(total);
        }
        bar.set_position(progress.bytes);
    };
    let saved = if options.resumes {
        request.resume_download_to(path, show).await
    } else {
        request.download_to(path, show).await
    };
    bar.finish_and_clear();
    Ok(saved.map(drop)?)
}

impl Options {
    fn config(&self) -> Result<Config> {
        let mut config = match &self.policy {
            Some(path) => read_config(path).with_context(|| format!("cannot read {path:?}"))?,
            None => Config::default(),
        };
        config.policy = config.policy.or_limits(&Policy::new().attempt_timeout(secs(10)));
        if let Some(timeout) = self.timeout {
            config.policy = config.policy.try_attempt_timeout(timeout)?;
        }
        if let Some(attempts) = self.attempts {
            config.policy = config.policy.try_max_attempts(attempts)?;
        }
        if let Some(deadline) = self.deadline {
            config.policy = config.policy.try_deadline(deadline)?;
        }
        Ok(config)
    }

    fn request<'a>(&self, api: &ApiClient, url: &str) -> Result<ApiRequest<'a>> {
        let method = match &self.method {
            Some(method) => method.to_ascii_uppercase().parse().context("-X is not a method")?,
            None if self.body.is_some() => Method::POST,
            None => Method::GET,
        };
        // No message quotes the URL or a header, since either may hold a secret.
        let url = reqwest::Url::parse(url).context("the URL is not valid")?;
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the URL must begin with http:// or https://"
        );
        let mut request = api.request(method, url);
        for (header, number) in self.headers.iter().zip(1..) {
            let parse = |(name, value): (&str, &str)| {
                Some((
                    name.trim().parse::<HeaderName>().ok()?,
                    value.trim().parse::<HeaderValue>().ok()?,
                ))
            };
            let (name, value) = header
                .split_once(':')
                .and_then(parse)
                .with_context(|| format!("header {number} is not of the form 'Name: value'"))?;
            request = request.header(name, value);
        }
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        Ok(if self.idempotent { request.mark(Mark::Retryable) } else { request })
    }
}

/// The extension names the format, and any other is TOML. A byte order mark names the encoding.
fn read_config(path: &Path) -> Result<Config> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        // JSON5 is JSON, plus the comments and trailing commas that people type.
        Some("json" | "jsonc" | "json5") => json5::from_str(&text)?,
        Some("yaml" | "yml") => serde_norway::from_str(&text)?,
        _ => toml::from_str(&text)?,
    })
}

/// Returns whether anyone is still reading.
fn print(bytes: &[u8]) -> Result<bool> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to stdout"),
    }
}

/// Escapes newlines, and whatever else could steer a terminal.
fn one_line(data: &str) -> String {
    let escape = |c: char| {
        if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() }
    };
    data.chars().map(escape).collect()
}

/// Cuts the server's text short, and escapes any that could break the line or the terminal.
fn logfmt(error: &ApiError) -> String {
    // A problem's `type` is a URL, which could have a query.
    let short = |text: &str| String::from_iter(text.chars().take_while(|&c| c != '?').take(200));
    let fields = [
        ("kind", Some(error.kind().to_string())),
        ("attempts", Some(error.attempts().to_string())),
        ("status", error.status().map(|status| status.as_u16().to_string())),
        ("code", error.code().map(short)),
        ("request_id", error.request_id().map(short)),
        ("stop", Some(error.stop_reason().to_string())),
        ("may_have_applied", Some(error.may_have_applied().to_string())),
    ];
    let is_bare = |value: &str| {
        !value.is_empty() && value.chars().all(|c| c.is_ascii_graphic() && !"\"=\\".contains(c))
    };
    let fields = fields.into_iter().filter_map(|(name, value)| match value? {
        value if is_bare(&value) => Some(format!(" {name}={value}")),
        value => Some(format!(" {name}={value:?}")),
    });
    format!("failed{}", String::from_iter(fields))
}
