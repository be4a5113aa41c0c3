use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::Value;

/// An API's own account of an error. Both parts are the server's text: escape them for display.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// `error.code`, or a problem's `type`.
    pub code: Option<String>,
    /// `error.message`, or a problem's `detail` or else its `title`.
    pub message: Option<String>,
}

impl Envelope {
    /// Reads `{"error": {"code", "message"}}`, or RFC 9457 if the content type says so. A missing
    /// or mistyped member is left out, and a body that is not JSON gives an empty envelope.
    pub fn parse(headers: &HeaderMap, body: &[u8]) -> Self {
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let json: Value = serde_json::from_slice(json).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        if is_problem(headers) {
            return Self {
                code: text(&json["type"]).filter(|code| code != "about:blank"),
                message: text(&json["detail"]).or_else(|| text(&json["title"])),
            };
        }
        let (code, message) = (&json["error"]["code"], &json["error"]["message"]);
        let number = || code.as_i64().map(|code| code.to_string());
        Self { code: text(code).or_else(number), message: text(message) }
    }
}

fn is_problem(headers: &HeaderMap) -> bool {
    let essence =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("application/problem+json"))
}
