//! What `cargo xtask package` builds outside the checkout.

use retry_core::{Backoff, Kind, Policy, millis};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let policy = Policy::new().backoff(Backoff::constant(millis(1)));
    let retrier = retry_tokio::retrier(policy);
    let call = retrier.run_with(async |attempt| match attempt.number() {
        3 => Ok("third time lucky"),
        _ => Err(std::io::Error::other("down")),
    });
    println!("{}", call.await?);

    let closed = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let api = retry_reqwest::ApiClient::builder().policy(policy).http(|http| http.no_proxy()).build()?;
    let error = api.get(format!("http://{closed}")).text().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (Kind::Network, 3));
    println!("{error}");
    Ok(())
}
