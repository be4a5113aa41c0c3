//! Calls a gRPC method with one raw message: `cargo run -p retry-tonic --example call -- --help`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use http::uri::PathAndQuery;
use raw::Raw;
use retry_tonic::{RetryLayer, ServiceConfig};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

mod raw;

/// Sends stdin as one message, and writes the reply's bytes to stdout. Retries go to stderr.
///
/// It exits 0, or 64 plus the status code, or 2 on bad arguments.
#[derive(Parser)]
#[command(name = "call")]
struct Options {
    /// A service config, in JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The time for the whole call, such as 1.5s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Print what the config means, and send nothing
    #[arg(long)]
    explain: bool,
    /// The server, such as http://127.0.0.1:50051
    #[arg(required_unless_present = "explain")]
    url: Option<String>,
    /// The method, as /package.Service/Method
    #[arg(required_unless_present = "explain")]
    method: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    let Some(status) = error.downcast_ref::<Status>() else {
        eprintln!("call: {error:#}");
        return ExitCode::from(2);
    };
    let attempts = retry_tonic::attempts(status.metadata());
    let applied = retry_tonic::may_have_applied(status);
    let (code, message) = (status.code(), status.message());
    eprintln!("call: {code:?}: {message:?}; attempts={attempts} may_have_applied={applied}");
    if let Some(report) = retry_tonic::report(status) {
        eprintln!("call: {report}");
    }
    ExitCode::from(64 + code as u8)
}

async fn run(options: Options) -> Result<()> {
    let config = match &options.config {
        Some(path) => read_config(path).with_context(|| format!("cannot read {path:?}"))?,
        None => ServiceConfig::default(),
    };
    let (Some(url), Some(method), false) = (options.url, options.method, options.explain) else {
        return print(format!("{config}\n").as_bytes());
    };
    for ignored in config.ignored() {
        eprintln!("call: ignored in the config: {ignored}");
    }
    let path = format!("/{}", method.trim_start_matches('/')).parse::<PathAndQuery>().ok();
    let path =
        path.filter(|path| path.as_str().split('/').filter(|part| !part.is_empty()).count() == 2);
    let path = path.context("the method must be of the form /package.Service/Method")?;
    let mut endpoint = Endpoint::from_shared(url).context("the URL is not valid")?;
    let scheme = endpoint.uri().scheme_str();
    ensure!(
        matches!(scheme, Some("http" | "https")),
        "the URL must begin with http:// or https://"
    );
    if scheme == Some("https") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    let layer = RetryLayer::new().config(config).on_retry(|retry| {
        let code = retry.error().map_or(tonic::Code::DeadlineExceeded, Status::code);
        eprintln!(
            "attempt {} failed ({code:?}), retrying in {:.1?}",
            retry.attempt(),
            retry.delay()
        );
    });
    let client = tonic::client::Grpc::new(layer.wrap(endpoint.connect_lazy()));

    let mut message = Vec::new();
    io::stdin().read_to_end(&mut message).context("cannot read stdin")?;
    let mut request = Request::new(message.into());
    if let Some(timeout) = options.timeout {
        // tonic panics beyond what the header can hold.
        request.set_timeout(timeout.min(Duration::from_secs(u32::MAX.into())));
    }
    let mut client = client.max_decoding_message_size(usize::MAX);
    client.ready().await?;
    print(client.unary(request, path, Raw).await?.get_ref())
}

/// A byte order mark names the encoding. JSON5 is JSON, plus the comments and commas that people type.
fn read_config(path: &Path) -> Result<ServiceConfig> {
    let bytes = std::fs::read(path)?;
    let json: serde_json::Value = json5::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?;
    Ok(json.to_string().parse()?)
}

fn print(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
