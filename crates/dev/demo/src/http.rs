use retry_reqwest::ApiClient;
use testbed::{Reply, Server};

use crate::timeline::Timeline;
use crate::{POLICY, SEED};

pub async fn scene() -> Result<(), Box<dyn std::error::Error>> {
    let client = |title| {
        let builder = ApiClient::builder().policy(POLICY).seed(SEED).http(|http| http.no_proxy());
        builder.observe(Timeline::start(title)).build()
    };

    let throttled = Reply::status(429).header("retry-after", 1);
    let server = Server::script([Reply::status(503), throttled, Reply::ok("hello")]);
    client("HTTP: a GET meets a 503, then a 429 that asks for a second")?
        .get(server.url("/"))
        .text()
        .await?;

    let server = Server::script([Reply::Reset]);
    let api = client("HTTP: the server reads a POST and then resets, so it is not sent again")?;
    if let Err(error) = api.post(server.url("/orders")).body("one teapot").text().await {
        println!(
            "\nRequests seen: {}. May have applied: {}.",
            server.count(),
            error.may_have_applied()
        );
    }
    Ok(())
}
