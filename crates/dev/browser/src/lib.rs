//! A shop page. A quote is a POST that only reads, so it is marked retryable. An order is a
//! mutation, so it is sent once. `cargo xtask page` serves it.

#![cfg(target_family = "wasm")]

use std::cell::RefCell;

use retry_reqwest::{ApiClient, ApiError, Kind, Mark, aborted};
use wasm_bindgen::prelude::*;
use web_sys::{AbortController, Document, Element};

/// The page's behaviour. `index.html` wires its buttons to these methods.
#[wasm_bindgen]
pub struct Shop {
    api: ApiClient,
    base: String,
    quoting: RefCell<Option<AbortController>>,
}

#[wasm_bindgen]
impl Shop {
    #[wasm_bindgen(constructor)]
    pub fn new(base: String) -> Result<Shop, JsError> {
        let api = ApiClient::builder().reporter(report).build()?;
        Ok(Self { api, base, quoting: RefCell::default() })
    }

    pub async fn quote(&self, item: String) -> Result<(), JsValue> {
        self.cancel();
        let controller = AbortController::new()?;
        let signal = controller.signal();
        self.quoting.replace(Some(controller));
        show("quote", "loading", "Getting a quote…");

        let request =
            self.api.post(format!("{}/api/quote", self.base)).body(item).mark(Mark::Retryable);
        let request = request.on_retry(|retry| {
            show(
                "quote",
                "retrying",
                &format!("Still trying (attempt {} of 3)…", retry.attempt() + 1),
            );
        });
        match request.cancel_on(aborted(&signal)).text().await {
            Ok(price) => show("quote", "done", &format!("Your price: {price}")),
            Err(error) if error.kind() == Kind::NotFound => {
                show("quote", "not-found", "We don't stock that.")
            }
            // An abort has no message, and `cancel` has reset the form already.
            Err(error) => {
                error.user_message().into_iter().for_each(|text| show("quote", "error", text))
            }
        }
        Ok(())
    }

    pub fn cancel(&self) {
        self.quoting.take().iter().for_each(AbortController::abort);
        show("quote", "idle", "Choose an item to see its price.");
    }

    pub async fn order(&self, item: String) {
        show("toast", "idle", "");
        match self.api.post(format!("{}/api/order", self.base)).body(item).bytes().await {
            Ok(_) => show("toast", "done", "Order placed."),
            Err(error) if error.may_have_applied() => {
                show(
                    "toast",
                    "error",
                    "We couldn't confirm your order. Check your orders before you try again.",
                );
            }
            Err(error) => show("toast", "error", error.user_message().unwrap_or_default()),
        }
    }
}

/// Stands in for an error tracker.
fn report(error: &ApiError) {
    let line = document().create_element("li").unwrap_throw();
    let (kind, attempts, stop) = (error.kind(), error.attempts(), error.stop_reason());
    line.set_text_content(Some(&format!("kind={kind} attempts={attempts} stop={stop}")));
    element("reports").append_child(&line).unwrap_throw();
}

/// Sets text, never markup, so that nothing from the server can become part of the page.
fn show(id: &str, state: &str, text: &str) {
    element(id).set_attribute("data-state", state).unwrap_throw();
    element(id).set_text_content(Some(text));
}

fn element(id: &str) -> Element {
    document().get_element_by_id(id).unwrap_throw()
}

fn document() -> Document {
    web_sys::window().and_then(|window| window.document()).unwrap_throw()
}
