use std::error::Error;
use std::task::{Poll, ready};
use std::{fmt, io};

use bytes::Bytes;

type BoxError = Box<dyn Error + Send + Sync>;

/// How much of a response body is held in memory, after any decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct BodyLimits {
    success: usize,
    error: usize,
    event: usize,
}

impl BodyLimits {
    /// 64 MiB for a success, which is ample for an API, 64 KiB for an error, and 16 MiB for one
    /// server-sent event.
    pub const fn new() -> Self {
        Self { success: 64 << 20, error: 64 << 10, event: 16 << 20 }
    }

    /// A success with a longer body is an error that is not retried.
    pub const fn success(self, bytes: usize) -> Self {
        Self { success: bytes, ..self }
    }

    /// An error's body is cut here, and the response keeps its status.
    pub const fn error(self, bytes: usize) -> Self {
        Self { error: bytes, ..self }
    }

    /// A server-sent event with more data ends its stream with an error.
    pub const fn event(self, bytes: usize) -> Self {
        Self { event: bytes, ..self }
    }

    /// The limit on a server-sent event's data.
    pub const fn get_event(&self) -> usize {
        self.event
    }

    /// The limit on a success's body.
    pub const fn get_success(&self) -> usize {
        self.success
    }

    /// The limit on an error's body.
    pub const fn get_error(&self) -> usize {
        self.error
    }
}

impl Default for BodyLimits {
    fn default() -> Self {
        Self::new()
    }
}

/// Gathers a body up to its limit. A body of one chunk is not copied.
#[derive(Debug)]
pub struct Collector {
    first: Bytes,
    joined: Vec<u8>,
    limit: usize,
    expected: usize,
}

impl Collector {
    /// `length` is the body's announced length. A success that announces too much is refused now.
    pub fn new(limits: BodyLimits, success: bool, length: Option<u64>) -> Result<Self, TooLarge> {
        let limit = if success { limits.success } else { limits.error };
        let length = usize::try_from(length.unwrap_or(0)).unwrap_or(usize::MAX);
        if success && length > limit {
            return Err(TooLarge { limit });
        }
        Ok(Self { first: Bytes::new(), joined: Vec::new(), limit, expected: length.min(limit) })
    }

    /// Takes chunks from `poll_chunk` until the body ends, breaks or passes the limit.
    pub fn poll_collect(
        &mut self,
        mut poll_chunk: impl FnMut() -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Poll<Result<(), BoxError>> {
        while let Some(chunk) = ready!(poll_chunk()) {
            self.push(chunk?)?;
        }
        // Before 1.13.1, hyper takes an HTTP/2 reset for the end of the body.
        if self.first.len() + self.joined.len() < self.expected {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the response ended early"))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Keeps as much of `chunk` as fits.
    fn push(&mut self, mut chunk: Bytes) -> Result<(), TooLarge> {
        let room = self.limit - self.first.len() - self.joined.len();
        let fits = chunk.len() <= room;
        chunk.truncate(room);
        if room == self.limit {
            self.first = chunk;
        } else {
            // If the announced length cannot be had at once, grow as the bytes really come.
            let _ = self.joined.try_reserve_exact(self.expected.saturating_sub(self.joined.len()));
            self.joined.extend_from_slice(&std::mem::take(&mut self.first));
            self.joined.extend_from_slice(&chunk);
        }
        if fits { Ok(()) } else { Err(TooLarge { limit: self.limit }) }
    }

    /// What has been kept.
    pub fn finish(self) -> Bytes {
        if self.joined.is_empty() { self.first } else { self.joined.into() }
    }
}

/// A response body passed its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge {
    limit: usize,
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the response body is over the limit of {} bytes, which `BodyLimits::success` sets",
            self.limit
        )
    }
}

impl Error for TooLarge {}
