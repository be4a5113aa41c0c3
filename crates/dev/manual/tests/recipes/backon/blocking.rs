use backon::{BlockingRetryable, ExponentialBuilder};
use std::{cell::Cell, rc::Rc, time::Duration};
use ureq::Error::{self, Io, StatusCode, Timeout};

pub fn get(agent: &ureq::Agent, url: &str) -> Result<String, Error> {
    let hint = Rc::new(Cell::new(None));
    let fetch = || {
        let request = agent.get(url).config().timeout_global(Some(Duration::from_secs(10)));
        let mut response = request.http_status_as_error(false).build().call()?;
        hint.set(response.headers().get("retry-after").and_then(|v| v.to_str().ok()?.parse().ok()));
        match response.status().as_u16() {
            status @ 400.. => Err(StatusCode(status)),
            _ => response.body_mut().read_to_string(),
        }
    };
    let passes = |e: &Error| matches!(e, Io(_) | Timeout(_) | StatusCode(429 | 500 | 502..=504));
    let hint = hint.clone();
    let sleep = move |wait: Duration| {
        std::thread::sleep(wait.max(Duration::from_secs(hint.take().unwrap_or(0))))
    };
    fetch.retry(ExponentialBuilder::new()).sleep(sleep).when(passes).call()
}
