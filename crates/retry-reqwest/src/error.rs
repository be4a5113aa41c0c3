use std::error::Error;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use reqwest::Url;
use retry_core::{Failed, Failure, Interrupted, Kind, Report, StopReason};
use retry_http::integration::{causes, is_refused_stream};
use retry_http::{Envelope, Outcome};

use crate::redact::{keep_origin, redact, redacted_copy};
use crate::transport::classify;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// Why an [`ApiClient`](crate::ApiClient) call failed.
///
/// Everything describes the final attempt, except [`attempts`](Self::attempts) and
/// [`may_have_applied`](Self::may_have_applied). `Display` and `Debug` name the origin but not the
/// path or query, and leave out the headers, the body and the server's message, which can all hold
/// secrets.
pub struct ApiError(Box<Inner>);

struct Inner {
    failure: Failure,
    /// `None` until the call has stopped, and for a request that could not be built.
    report: Option<Report>,
    /// If the fault is on our side, what `Display` says of it.
    local: Option<&'static str>,
    /// What `Display` adds about the cause.
    note: Option<&'static str>,
    /// Whether the caller's classifier has been asked about it, and if so whether it disagreed.
    was_revised: Option<bool>,
    target: Option<String>,
    response: Option<http::Response<Bytes>>,
    was_redirected: bool,
    envelope: Envelope,
    request_id: Option<String>,
    cause: Option<BoxError>,
}

impl ApiError {
    pub(crate) fn new(failure: Failure, cause: Option<BoxError>) -> Self {
        let envelope = Envelope::default();
        let (report, target, response, request_id) = (None, None, None, None);
        Self(Box::new(Inner {
            failure,
            report,
            local: None,
            note: None,
            was_revised: None,
            was_redirected: false,
            target,
            response,
            envelope,
            request_id,
            cause,
        }))
    }

    /// A fault on our side, before anything was sent.
    pub(crate) fn unsent(cause: impl Into<BoxError>) -> Self {
        let cause = match cause.into().downcast::<reqwest::Error>() {
            Ok(error) => without_url((*error).into()),
            Err(other) => match redacted_copy(&*other, keep_origin) {
                Some(copy) => copy.into(),
                None => other,
            },
        };
        Self::local(Failure::permanent(Kind::Client).not_applied(), cause)
    }

    pub(crate) fn local(failure: Failure, cause: BoxError) -> Self {
        let mut error = Self::new(failure, Some(cause));
        error.0.local = Some("failed on this machine, not at the server");
        error
    }

    /// A setting or a request that cannot be honoured.
    pub(crate) fn refused(why: &'static str) -> Self {
        let mut error = Self::new(Failure::permanent(Kind::Client).not_applied(), None);
        error.0.local = Some(why);
        error
    }

    /// `single` is whether the attempt is known to have been one request with no redirect.
    pub(crate) fn transport(error: reqwest_middleware::Error, single: bool) -> Self {
        Self::new(classify(&error, single), Some(without_url(error)))
    }

    pub(crate) fn invalid(cause: impl Into<BoxError>) -> Self {
        Self::new(Failure::permanent(Kind::InvalidResponse), Some(cause.into()))
    }

    /// A body that ended early.
    pub(crate) fn cut(cause: impl Into<BoxError>) -> Self {
        Self::new(Failure::transient(Kind::Network), Some(cause.into()))
    }

    /// A failure that `note` explains.
    pub(crate) fn noted(failure: Failure, note: &'static str) -> Self {
        Self::new(failure, None).with_note(note)
    }

    pub(crate) fn with_note(mut self, note: &'static str) -> Self {
        self.0.note = Some(note);
        self
    }

    pub(crate) fn with_failure(mut self, failure: Failure) -> Self {
        self.0.failure = failure;
        self
    }

    /// Takes what the caller's classifier has made of the rules' `verdict`.
    pub(crate) fn revised(mut self, failure: Failure, verdict: Option<Failure>) -> Self {
        self.0.was_revised = Some(Some(failure) != verdict);
        self.with_failure(failure)
    }

    /// Describes it for the caller's classifier, unless that has seen it.
    pub(crate) fn outcome(&self) -> Outcome<'_> {
        let mut outcome = Outcome::default();
        if self.0.was_revised.is_none() {
            outcome = Outcome::error(self);
            outcome.headers = self.headers();
        }
        outcome.status = self.status().filter(|_| self.0.was_revised != Some(true));
        outcome
    }

    /// A 304 where a body is needed. Its kind says that the server is healthy.
    pub(crate) fn not_modified() -> Self {
        Self::new(Failure::permanent(Kind::Client), None)
    }

    pub(crate) fn with_response(
        mut self,
        response: http::Response<Bytes>,
        id: &HeaderName,
        was_redirected: bool,
    ) -> Self {
        self.0.was_redirected = was_redirected;
        let id = response.headers().get(id);
        self.0.request_id = id.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
        if !response.status().is_success() || self.0.was_revised == Some(true) {
            self.0.envelope = Envelope::parse(response.headers(), response.body());
        }
        self.0.response = Some(response);
        self
    }

    /// The error of a call that has stopped.
    pub(crate) fn stopped(failed: Failed<Self>) -> Self {
        let report = *failed;
        Self::with_report(failed.into_error(), report)
    }

    /// The last attempt's error, if it left one, with the facts of the whole call.
    pub(crate) fn with_report(error: Option<Self>, report: Report) -> Self {
        let mut error = error.unwrap_or_else(|| Self::interrupted(report));
        error.0.report = Some(report);
        // The caller's classifier sees an error with no response only after it has been made.
        let (Some(kind), None) = (report.kind(), error.status()) else { return error };
        let failure = Failure::permanent(kind).retryable(report.reason() != StopReason::Permanent);
        let hint = report.hint().or(error.hint());
        error.with_failure(hint.map_or(failure, |hint| failure.with_hint(hint)))
    }

    fn interrupted(report: Report) -> Self {
        let failure = Failure::transient(report.kind().unwrap_or(Kind::Timeout));
        let mut error =
            Self::new(report.hint().map_or(failure, |hint| failure.with_hint(hint)), None);
        error.0.report = Some(report);
        error
    }

    pub(crate) fn with_target(mut self, method: &Method, url: &Url) -> Self {
        self.0.target = Some(format!("{method} {}", url.origin().ascii_serialization()));
        self
    }

    pub(crate) fn failure(&self) -> Failure {
        self.0.failure
    }

    /// Whether HTTP/2 turned the whole attempt away unprocessed.
    pub(crate) fn is_refused_stream(&self) -> bool {
        !self.0.failure.may_have_applied() && self.source().is_some_and(is_refused_stream)
    }

    /// Whether a timeout that the user set in reqwest ended the attempt.
    fn is_reqwests_timeout(&self) -> bool {
        let error = self.source().and_then(|cause| cause.downcast_ref::<reqwest::Error>());
        error.is_some_and(|error| {
            error.is_timeout() && !causes(error).any(|cause| cause.is::<std::io::Error>())
        })
    }

    /// Whether the server answered a conditional request with 304, so that there is no body to
    /// return or to save. Nothing is broken: the kind is `Client`, and it is not reported.
    pub fn is_not_modified(&self) -> bool {
        self.kind() == Kind::Client && self.status() == Some(StatusCode::NOT_MODIFIED)
    }

    /// What went wrong. 404 is `NotFound`, 429 `Throttled`, 401 and 403 `Auth`, any other 4xx
    /// `Client`, and 5xx `Server`. A reply that cannot be decoded is `InvalidResponse`. A request
    /// that cannot be built, or a file that cannot be written, is `Client` too.
    pub fn kind(&self) -> Kind {
        self.0.failure.kind()
    }

    /// Whether the failure is of a sort that passes. Check [`may_have_applied`](Self::may_have_applied)
    /// before you repeat a mutation yourself.
    pub fn is_retryable(&self) -> bool {
        self.0.failure.is_retryable()
    }

    /// How many attempts the call made.
    pub fn attempts(&self) -> u32 {
        self.0.report.map_or(0, |report| report.attempts())
    }

    /// Why the call stopped. An observer sees errors before that is decided, and should read the
    /// reason and the attempts from its event.
    pub fn stop_reason(&self) -> StopReason {
        self.0.report.map_or(StopReason::Permanent, |report| report.reason())
    }

    /// Whether any attempt may have had its effect on the server.
    pub fn may_have_applied(&self) -> bool {
        self.0.report.map_or(self.0.failure.may_have_applied(), |report| report.may_have_applied())
    }

    /// The response's status, if its head arrived.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.response.as_ref().map(http::Response::status)
    }

    /// Whether the response came after a redirect. Its status then says nothing about the first
    /// request, which may well have been applied. A browser shows only a change of URL.
    pub fn was_redirected(&self) -> bool {
        self.0.was_redirected
    }

    /// The API's error code, from `{"error": {"code"}}` or an RFC 9457 `type`.
    pub fn code(&self) -> Option<&str> {
        self.0.envelope.code.as_deref()
    }

    /// The API's error message. It is the server's text, so escape it before you show or log it.
    pub fn message(&self) -> Option<&str> {
        self.0.envelope.message.as_deref()
    }

    /// The response's request id, by default from `X-Request-Id`.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// How long the server asked us to stay away.
    pub fn hint(&self) -> Option<Duration> {
        self.0.failure.hint()
    }

    /// The response's headers, if they arrived.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.response.as_ref().map(http::Response::headers)
    }

    /// As much of the response's body as arrived, within the limit.
    pub fn body(&self) -> Option<&Bytes> {
        self.0.response.as_ref().map(http::Response::body)
    }

    /// A sentence to show a person, with nothing from the server in it. An abort has none.
    pub fn user_message(&self) -> Option<&'static str> {
        Some(match self.kind() {
            Kind::Aborted => return None,
            _ if self.is_not_modified() => "Nothing has changed.",
            _ if self.0.local.is_some() => "Something went wrong on this device.",
            Kind::Timeout => "The request took too long.",
            Kind::Network => "The service could not be reached.",
            Kind::NotFound => "That could not be found.",
            Kind::InvalidResponse => "The service sent a reply that could not be read.",
            Kind::Client => "The request was not accepted.",
            Kind::Server => "The service is having trouble.",
            Kind::Throttled => "The service is busy. Please wait a little.",
            Kind::Auth => "You are not signed in, or not allowed to do that.",
            _ => "Something went wrong.",
        })
    }
}

fn without_url(mut error: reqwest_middleware::Error) -> BoxError {
    redact(&mut error, keep_origin);
    match error {
        reqwest_middleware::Error::Reqwest(error) => error.without_url().into(),
        reqwest_middleware::Error::Middleware(error) => error.into(),
    }
}

impl From<Interrupted> for ApiError {
    fn from(interrupted: Interrupted) -> Self {
        Self::interrupted(*interrupted)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.target, self.0.report) {
            (Some(target), _) if self.is_not_modified() => write!(f, "{target} is not modified")?,
            (Some(target), Some(report)) => write!(f, "{target} {report}")?,
            (None, Some(report)) => write!(f, "{report}")?,
            (_, None) => match self.0.local {
                Some(summary) => f.write_str(summary)?,
                None => write!(f, "{} error", self.kind())?,
            },
        }
        if let Some(note) = self.0.note {
            write!(f, "; {note}")?;
        }
        if self.is_reqwests_timeout() {
            f.write_str("; the limit is a timeout set in reqwest")?;
        }
        if let Some(status) = self.status() {
            write!(f, "; status {}", status.as_u16())?;
        }
        for (name, text) in [("code", self.code()), ("request id", self.request_id())] {
            if let Some(text) = text {
                write!(f, "; {name} {:?}", shorten(text))?;
            }
        }
        Ok(())
    }
}

/// A problem's `type` is a URL, which could have a query.
fn shorten(text: &str) -> String {
    text.chars().take_while(|&c| c != '?').take(200).collect()
}

impl fmt::Debug for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiError")
            .field("summary", &format_args!("{self}"))
            .field("may_have_applied", &self.may_have_applied())
            .field("cause", &self.0.cause)
            .finish()
    }
}

impl Error for ApiError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}
