//! A download's decisions, with no I/O: what to ask for, what to do with each reply, and whether
//! the bytes received are the whole entity. It accepts only what is proven.

mod entity;
mod range;

use http::header::{IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};
use retry_core::{Failure, Kind};

use entity::{Entity, encodings};
pub use range::{ContentRange, is_partial};
use range::{announced_total, content_length};

/// The head of a reply.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    /// The status.
    pub status: StatusCode,
    /// The headers, as the client passes them on.
    pub headers: &'a HeaderMap,
    /// The URL that answered, after any redirects.
    pub url: &'a str,
    /// The failure that the client's rules make of the status.
    pub failure: Option<Failure>,
}

/// What to do with a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Its body continues the bytes received so far.
    Append,
    /// Its body is the whole entity, and replaces the bytes received so far.
    Replace,
    /// It does not continue them. Drop it, and send the request again with no range.
    StartOver,
    /// Its status is the error.
    Fail,
    /// It is not the entity, for this reason.
    Invalid(&'static str),
}

/// What a download's decisions depend on, beside the replies.
#[derive(Clone, Copy, Debug, Default)]
pub struct DownloadOptions {
    /// Only a GET can ask for the rest.
    pub is_get: bool,
    /// The caller's request has a `Range`, so a part is what they want.
    pub has_own_range: bool,
    /// The client may decompress a body, which removes `Content-Encoding` and `Content-Length`.
    pub client_decodes: bool,
    /// The caller sees the first reply's status, and so can make sense of a 202 or a 204.
    pub shows_status: bool,
}

/// The state of one download.
#[derive(Clone, Debug)]
pub struct Download {
    options: DownloadOptions,
    entity: Option<Entity>,
    /// How many of the entity's bytes are in hand.
    position: u64,
    /// Where the open reply says that it ends.
    reply_end: Option<u64>,
    /// Whether the next request must ask for everything.
    must_start_over: bool,
    /// The entity comes from an earlier process, and no reply has confirmed it.
    is_restored: bool,
}

impl Download {
    /// A download that has had no reply.
    pub fn new(options: DownloadOptions) -> Self {
        Self {
            options,
            entity: None,
            position: 0,
            reply_end: None,
            must_start_over: false,
            is_restored: false,
        }
    }

    /// A note from which a later process can go on, if the entity can be resumed. It has no URL.
    pub fn save(&self) -> Option<String> {
        Some(self.resumable_entity()?.save().to_string())
    }

    /// Goes on from a [`save`](Self::save)d note, with `position` bytes in hand. If the
    /// note cannot be used, it starts from nothing.
    pub fn restore(options: DownloadOptions, note: &str, position: u64) -> Self {
        let mut entity = serde_json::from_str(note).ok().and_then(Entity::restore);
        if let Some(entity) = &mut entity {
            entity.at_least = position;
        }
        let restored = Self { entity, position, is_restored: true, ..Self::new(options) };
        if restored.can_resume() { restored } else { Self::new(options) }
    }

    /// How many of the entity's bytes are in hand.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The entity's length, if the server has announced it.
    pub fn length(&self) -> Option<u64> {
        self.entity.as_ref()?.length
    }

    /// Whether the next request can ask for only the rest.
    pub fn can_resume(&self) -> bool {
        self.resumable().is_some()
    }

    /// The headers to add to the next request: a range if it can resume, and otherwise none.
    pub fn range_headers(&self) -> HeaderMap {
        let Some(validator) = self.resumable().and_then(Entity::validator) else {
            return HeaderMap::new();
        };
        let range = HeaderValue::try_from(format!("bytes={}-", self.position));
        let range = range.expect("digits are a valid value");
        HeaderMap::from_iter([(RANGE, range), (IF_RANGE, validator.clone())])
    }

    /// Decides about the reply to a request that carried [`range_headers`](Self::range_headers).
    pub fn on_reply(&mut self, head: &Head<'_>) -> Decision {
        let resuming = self.can_resume();
        self.learn_length(head);
        // A lasting refusal may concern only the range, as a 416, a 412 or a cache's 404 does.
        let may_pass =
            |failure: Failure| failure.is_retryable() || failure.kind() == Kind::Throttled;
        match head.failure {
            Some(failure) if !resuming || may_pass(failure) => Decision::Fail,
            None if resuming && self.is_rest(head) => {
                self.reply_end = ContentRange::of(head.headers).map(|range| range.end);
                self.is_restored = false;
                Decision::Append
            }
            None if !resuming || self.is_same_whole(head) => match self.whole(head) {
                Ok(entity) => {
                    self.reply_end = entity.length;
                    self.entity = Some(entity);
                    self.position = 0;
                    self.must_start_over = false;
                    self.is_restored = false;
                    Decision::Replace
                }
                Err(reason) => Decision::Invalid(reason),
            },
            _ => {
                self.must_start_over = true;
                // Anything may have become of the resource since another process saw it.
                self.entity.take_if(|_| self.is_restored);
                Decision::StartOver
            }
        }
    }

    /// Counts bytes of the open reply. It fails if they pass a length that the server announced.
    pub fn on_bytes(&mut self, count: usize) -> Result<(), &'static str> {
        self.position += count as u64;
        if self.reply_end.is_some_and(|end| self.position > end) {
            self.must_start_over = true;
            return Err("the server sent more bytes than it announced");
        }
        if let Some(entity) = &mut self.entity {
            entity.at_least = entity.at_least.max(self.position);
        }
        Ok(())
    }

    /// The open reply is over: `cleanly`, or by breaking off. Returns whether the entity is whole.
    pub fn on_reply_end(&mut self, cleanly: bool) -> bool {
        let Some(entity) = &self.entity else { return false };
        let is_whole = match entity.length {
            Some(length) => self.position == length && (cleanly || !entity.may_be_decoded),
            None => cleanly && self.position == entity.at_least,
        };
        // A body that ends by itself at the wrong place may not have begun at the right one.
        if cleanly && !is_whole && self.reply_end != Some(self.position) {
            self.must_start_over = true;
        }
        is_whole
    }

    fn resumable(&self) -> Option<&Entity> {
        self.resumable_entity().filter(|_| self.position > 0)
    }

    fn resumable_entity(&self) -> Option<&Entity> {
        let possible = self.options.is_get && !self.options.has_own_range && !self.must_start_over;
        let entity = self.entity.as_ref().filter(|_| possible)?;
        (entity.validator().is_some() && !entity.may_be_decoded).then_some(entity)
    }

    fn may_be_decoded(&self, head: &Head<'_>) -> bool {
        self.options.client_decodes && content_length(head.headers).is_none()
    }

    /// Notes the total in a `Content-Range`, even of a reply whose body is not used.
    fn learn_length(&mut self, head: &Head<'_>) {
        if let Some(entity) = &mut self.entity
            && !self.options.has_own_range
            && !entity.may_be_decoded
            && entity.is_same_as(head)
            && entity.has_encoding_of(head)
        {
            let total = announced_total(head.headers).filter(|&total| total >= entity.at_least);
            entity.length = entity.length.or(total);
        }
    }

    /// Whether a reply is proven to continue the entity from where we are.
    fn is_rest(&self, head: &Head<'_>) -> bool {
        let (Some(entity), Some(range)) = (&self.entity, ContentRange::of(head.headers)) else {
            return false;
        };
        // A 206 need not repeat the content coding. The total then shows that it is the same one.
        let omits_encoding = encodings(head.headers).next().is_none() && range.total.is_some();
        head.status == StatusCode::PARTIAL_CONTENT
            && entity.is_same_as(head)
            && (entity.has_encoding_of(head) || omits_encoding)
            && !self.may_be_decoded(head)
            && range.start == self.position
            && entity.length.is_some_and(|length| range.end <= length)
            && range.total.is_none_or(|total| Some(total) == entity.length)
            && content_length(head.headers).is_none_or(|length| length == range.end - range.start)
    }

    /// Whether a reply to a range is proven to be the same entity, whole. Some servers send a part
    /// with status 200, so any other reply is asked for again with no range.
    fn is_same_whole(&self, head: &Head<'_>) -> bool {
        let length = content_length(head.headers);
        self.entity.as_ref().is_some_and(|entity| entity.is_same_as(head))
            && length.is_some()
            && length == self.length()
            && self.whole(head).is_ok()
    }

    /// The entity that a reply begins, unless the reply or what we know says that it is not whole.
    fn whole(&self, head: &Head<'_>) -> Result<Entity, &'static str> {
        let has_entity = match head.status.as_u16() {
            200 | 203 | 206 => true,
            201 if !self.options.is_get => true,
            200..300 => self.options.shows_status && self.entity.is_none(),
            _ => false,
        };
        if !has_entity {
            return Err("the reply's status does not come with the content that was asked for");
        }
        if is_partial(head.status, head.headers) && !self.options.has_own_range {
            return Err("the server sent a part when asked for the whole");
        }
        let span = ContentRange::of(head.headers).map(|range| range.end - range.start);
        let length = content_length(head.headers).or(span);
        if span.is_some() && span != length {
            return Err("the reply's range and length disagree");
        }
        let mut entity = Entity::new(head, length, self.may_be_decoded(head));
        let known = self.entity.as_ref();
        if known.is_some_and(|known| known.is_unlike(head, length)) {
            return Err("the reply is not the sort of content that the download began with");
        }
        let Some(known) = known.filter(|known| !known.differs_from(head)) else {
            return Ok(entity);
        };
        // Nothing shows a new version. Only content with no validator can change unseen.
        let is_fixed = known.validator().is_some();
        if known.has_encoding_of(head) && (is_fixed || length.is_none()) {
            entity.length = known.length.or(length);
            entity.at_least = if is_fixed { known.at_least } else { 0 };
            if length
                .is_some_and(|length| Some(length) != entity.length || length < entity.at_least)
            {
                return Err("the reply has another length than the download began with");
            }
        }
        Ok(entity)
    }
}
