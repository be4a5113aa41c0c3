//! In a window: the timer, and the API client against a server on another origin.

#![cfg(target_family = "wasm")]

mod timer;

use retry_reqwest::*;
use retry_wasm::{Timer, WasmTimer};
use wasm_bindgen::JsValue;
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};
use web_sys::AbortController;

wasm_bindgen_test_configure!(run_in_browser);

const QUICK: Policy = Policy::new().backoff(Backoff::constant(millis(2))).deadline(secs(60));

fn api(policy: Policy) -> ApiClient {
    ApiClient::builder().policy(policy).build().unwrap()
}

async fn sleep(duration: std::time::Duration) {
    WasmTimer.sleep_until(WasmTimer.now() + duration).await;
}

/// A URL that gives its steps in order, and then repeats the last.
struct Script(String);

impl Script {
    fn new(steps: &str) -> Self {
        let server = option_env!("TEST_SERVER").unwrap_or("run `cargo xtask test-wasm`");
        Self(format!("{server}/script/{}/{steps}", js_sys::Math::random()))
    }

    /// How many requests the server has seen, how many are still open, and how many distinct keys.
    async fn status(&self) -> [u32; 3] {
        api(QUICK).get(format!("{}?status", self.0)).json().await.unwrap()
    }

    async fn until(&self, seen: u32, open: u32) {
        for _ in 0..1000 {
            if self.status().await[..2] == [seen, open] {
                return;
            }
            sleep(millis(10)).await;
        }
        panic!("{} stayed at {:?}", self.0, self.status().await);
    }
}

#[wasm_bindgen_test]
async fn the_rules_are_the_same_as_anywhere() {
    let api = api(QUICK.attempt_timeout(millis(700)));
    for (method, mark, steps, seen, kind) in [
        ("GET", None, "503,502,200", 3, None),
        ("GET", None, "503", 3, Some(Kind::Server)),
        ("GET", None, "501", 1, Some(Kind::Server)),
        ("GET", None, "404", 1, Some(Kind::NotFound)),
        ("GET", None, "429", 1, Some(Kind::Throttled)),
        ("GET", None, "429-hint,200", 2, None),
        ("GET", None, "429-date,200", 2, None),
        ("GET", None, "stall,200", 2, None),
        ("GET", None, "200-stall,200-cut,200", 3, None),
        ("GET", None, "400-stall", 1, Some(Kind::Client)),
        ("GET", None, "200-html", 1, Some(Kind::InvalidResponse)),
        ("POST", None, "503", 1, Some(Kind::Server)),
        ("POST", None, "stall", 1, Some(Kind::Timeout)),
        ("POST", Some(Mark::Retryable), "503,200", 2, None),
    ] {
        let script = Script::new(steps);
        let request = api.request(method.parse().unwrap(), &script.0);
        let result = mark.into_iter().fold(request, ApiRequest::mark).json::<u32>().await;
        assert_eq!(result.err().map(|error| error.kind()), kind, "{method} {steps}");
        script.until(seen, 0).await;
    }
}

#[wasm_bindgen_test]
async fn a_head_has_no_body_to_be_too_large() {
    let response = api(QUICK).head(Script::new("200-huge").0).response().await.unwrap();
    assert_eq!(response.headers()["content-length"], "1073741824");
}

#[wasm_bindgen_test]
async fn an_error_carries_what_the_server_exposes() {
    let script = Script::new("503");
    let error = api(QUICK).post(&script.0).mark(Mark::IdempotencyKey).text().await.unwrap_err();
    assert_eq!((error.code(), error.request_id(), error.attempts()), (Some("BUSY"), Some("r3"), 3));
    assert_eq!(script.status().await[2], 1);
}

#[wasm_bindgen_test]
async fn a_hidden_failure_is_a_network_failure_that_may_have_applied() {
    let api = ApiClient::builder().policy(QUICK).rules(Rules::standard().resend_unprocessed(true));
    let (api, url) = (api.build().unwrap(), Script::new("no-cors").0 + "?key=SECRET");
    for (request, attempts) in [(api.get(&url), 3), (api.post(&url), 1)] {
        let error = request.text().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.attempts(), error.may_have_applied()),
            (Kind::Network, attempts, true)
        );
        assert!(!format!("{error:?}").contains("SECRET"));
    }
}

#[wasm_bindgen_test]
async fn a_signal_cancels_the_request_the_body_or_the_wait_whatever_its_reason() {
    let api = ApiClient::builder().reporter(|error| panic!("reported {error}")).build().unwrap();
    let timeout = js_sys::eval("new DOMException('late', 'TimeoutError')").unwrap();
    for (steps, open, reason) in [
        ("stall", 1, JsValue::UNDEFINED),
        ("stall", 1, JsValue::NULL),
        ("200-stall", 1, timeout),
        ("503-long-hint", 0, "reqwest::errors::TimedOut".into()),
    ] {
        let (script, controller) = (Script::new(steps), AbortController::new().unwrap());
        let abort = async {
            script.until(1, open).await;
            sleep(millis(50)).await;
            controller.abort_with_reason(&reason);
        };
        let call = api.get(&script.0).cancel_on(aborted(&controller.signal())).text();
        let error = futures_util::future::join(call, abort).await.0.unwrap_err();
        assert_eq!(
            (error.kind(), error.attempts(), error.user_message()),
            (Kind::Aborted, 1, None)
        );
        // The server sees the fetch go away.
        script.until(1, 0).await;

        let late = api.get(&script.0).cancel_on(aborted(&controller.signal())).text().await;
        assert_eq!(late.unwrap_err().attempts(), 0);
    }
}

#[wasm_bindgen_test]
async fn events_reconnect_for_a_get_and_never_for_a_post() {
    use futures_util::{StreamExt, TryStreamExt};
    let events = api(QUICK).get(Script::new("200-events,503,200-events,204").0).events().await;
    let data = events.unwrap().into_body().map_ok(|event| event.data).try_collect::<Vec<_>>();
    assert_eq!(data.await.unwrap(), ["e1", "e3"]);

    let script = Script::new("200-events");
    let events = api(QUICK).post(&script.0).events().await.unwrap().into_body();
    assert_eq!(events.map(|event| event.is_ok()).collect::<Vec<_>>().await, [true, false]);
    assert_eq!(script.status().await[0], 1);
}
