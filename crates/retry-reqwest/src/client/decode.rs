use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::Response;
use http::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;

use crate::error::BoxError;

/// Makes a call's value from a successful response, which it leaves intact if it fails.
pub(super) type Decode<T> = fn(&mut Response<Bytes>) -> Result<T, BoxError>;

pub(super) fn json<T: DeserializeOwned>(response: &mut Response<Bytes>) -> Result<T, BoxError> {
    let body = response.body();
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(if json.is_empty() { b"null" } else { json }).map_err(|error| {
        // serde quotes the offending value, which is the server's text and may be a secret.
        let text = error.to_string();
        let detail = match text.rsplit_once(", expected ") {
            _ if !error.is_data() || text.starts_with("missing field") => text.clone(),
            Some((_, expected)) => format!("expected {}", expected.escape_debug()),
            None => format!("an invalid value at line {} column {}", error.line(), error.column()),
        };
        format!("the body is not the JSON that was asked for: {detail}").into()
    })
}

pub(super) fn text(response: &mut Response<Bytes>) -> Result<String, BoxError> {
    let charset = response.headers().get(CONTENT_TYPE).and_then(|value| {
        let mime: mime::Mime = value.to_str().ok()?.parse().ok()?;
        Encoding::for_label(mime.get_param(mime::CHARSET)?.as_str().as_bytes())
    });
    match charset.unwrap_or(UTF_8).decode(response.body()) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(format!("the body is not valid {}", encoding.name()).into()),
    }
}
