//! Streams a completion through rate limits, overload and dropped connections, and never starts a
//! generation twice: `cargo run -p retry-reqwest --example llm -- BASE_URL PROMPT`.

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use retry_reqwest::{ApiClient, Failure, Outcome, Policy, Rules, secs};

fn client(base_url: &str, key: &str) -> Result<ApiClient> {
    let builder = ApiClient::builder()
        .base_url(base_url)
        .default_header("x-api-key", key)
        // A POST is sent again after a 429 or a 529, and after nothing else.
        .rules(Rules::web_api().pacing(true))
        .policy(Policy::new().max_attempts(6).attempt_timeout(secs(60)))
        .classify(spent_credit_is_final);
    Ok(builder.build()?)
}

fn spent_credit_is_final(outcome: &Outcome, verdict: Option<Failure>) -> Option<Failure> {
    let body = String::from_utf8_lossy(outcome.body.unwrap_or_default());
    verdict.map(|failure| failure.retryable(failure.is_retryable() && !body.contains("no_credit")))
}

async fn complete(api: &ApiClient, prompt: &str, mut on_text: impl FnMut(&str)) -> Result<()> {
    let request = api.post("completions").json_body(&serde_json::json!({ "prompt": prompt }));
    let (head, started) = request.events().await?.into_parts();
    let (mut events, mut last_id) = (started.boxed(), String::new());
    let mut resume_url = head.headers.get("content-location").map(|url| url.to_str());
    while let Some(event) = events.next().await {
        match event {
            Ok(event) if event.name == "done" => return Ok(()),
            Ok(event) if event.name == "error" => bail!("the generation failed: {:?}", event.data),
            Ok(event) => {
                on_text(&event.data);
                last_id = event.id.as_deref().unwrap_or_default().to_owned();
            }
            // The generation goes on at the server. A GET reads the rest, and reconnects by itself.
            Err(error) => {
                let rest = api.get(resume_url.take().ok_or(error)??);
                events = rest.header("last-event-id", &last_id).events().await?.into_body().boxed();
            }
        }
    }
    bail!("the stream ended before the generation did")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, base_url, prompt] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: llm BASE_URL PROMPT");
    };
    let api = client(base_url, &std::env::var("API_KEY").context("set API_KEY")?)?;
    let is_text = |c: char| !c.is_control() || c == '\n';
    complete(&api, prompt, |text| print!("{}", text.replace(|c| !is_text(c), ""))).await
}

#[cfg(test)]
#[path = "../tests/llm/mod.rs"]
mod tests;
