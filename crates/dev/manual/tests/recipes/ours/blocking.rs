use retry_blocking::{Attempt, Retrier};
use retry_http::{Rules, classify_error};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub fn get(retrier: &Retrier<Error>, agent: &ureq::Agent, url: &str) -> Result<String, Error> {
    let fetch = |attempt: Attempt| {
        let request = agent.get(url).config().timeout_global(attempt.time_left());
        let response = request.http_status_as_error(false).build().call()?;
        Ok(Rules::standard().error_for_status(response)?.body_mut().read_to_string()?)
    };
    retrier.run(fetch).classify(|error| classify_error(&**error)).wait()
}
