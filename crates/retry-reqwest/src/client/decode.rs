use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::error::ApiError;

/// Makes a call's value from a successful response, which it leaves intact if it fails.
pub(super) type Decode<T> = fn(&mut Response<Bytes>) -> Result<T, ApiError>;

pub(super) fn json<T: DeserializeOwned>(response: &mut Response<Bytes>) -> Result<T, ApiError> {
    let body = body(response)?;
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(if json.is_empty() { b"null" } else { json }).map_err(|error| {
        // serde quotes the offending value, which is the server's text and may be a secret.
        let text = error.to_string();
        let detail = match text.rsplit_once(", expected ") {
            _ if !error.is_data() || text.starts_with("missing field") => text.clone(),
            Some((_, expected)) => format!("expected {}", expected.escape_debug()),
            None => format!("an invalid value at line {} column {}", error.line(), error.column()),
        };
        ApiError::invalid(format!("the body is not the JSON that was asked for: {detail}"))
    })
}

pub(super) fn text(response: &mut Response<Bytes>) -> Result<String, ApiError> {
    let charset = response.headers().get(CONTENT_TYPE).and_then(|value| {
        let mime: mime::Mime = value.to_str().ok()?.parse().ok()?;
        Encoding::for_label(mime.get_param(mime::CHARSET)?.as_str().as_bytes())
    });
    match charset.unwrap_or(UTF_8).decode(body(response)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => {
            Err(ApiError::invalid(format!("the body is not valid {}", encoding.name())))
        }
    }
}

/// A 304 has no body, and an empty one must not pass for the resource.
pub(super) fn body(response: &mut Response<Bytes>) -> Result<&mut Bytes, ApiError> {
    if response.status() == StatusCode::NOT_MODIFIED {
        return Err(ApiError::not_modified());
    }
    Ok(response.body_mut())
}
