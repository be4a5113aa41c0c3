//! Request bodies that can be sent again.

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full, StreamBody};

use super::BoxError;
use super::tape::Tape;

/// A request body that knows whether it can be sent again. One that cannot is sent once.
#[diagnostic::on_unimplemented(
    message = "the retry layer cannot tell whether a `{Self}` can be sent again",
    note = "wrap it: `Replay::new(body, limit)` replays up to `limit` bytes, and 0 sends it once"
)]
pub trait ReplayBody: Sized {
    /// The same bytes from the start, if that is still possible.
    fn replay(&self) -> Option<Self>;

    /// Called on the layer's copy when a retry is decided, to cut off the attempts before it.
    fn supersede(&mut self) {}
}

macro_rules! replay {
    ($([$($generics:tt)*] $body:ty: |$this:pat_param| $copy:expr;)*) => {$(
        impl<$($generics)*> ReplayBody for $body {
            #[inline]
            fn replay(&self) -> Option<Self> {
                let $this = self;
                $copy
            }
        }
    )*};
}

replay! {
    [] (): |_| Some(());
    [] String: |body| Some(body.clone());
    [] Bytes: |body| Some(body.clone());
    [D] Empty<D>: |_| Some(Empty::new());
    [D: Clone] Full<D>: |body| Some(body.clone());
    [S] StreamBody<S>: |_| None;
    [D: Buf + 'static, E] BoxBody<D, E>: |body| body.is_end_stream().then(Self::default);
    [D: Buf + 'static, E] UnsyncBoxBody<D, E>: |body| body.is_end_stream().then(Self::default);
}
#[cfg(feature = "hyper")]
replay! {
    [] hyper::body::Incoming: |_| None;
}

/// Makes any body replayable by keeping what has been sent, up to a limit.
///
/// It streams from the first byte. A body that outgrows the limit or fails is not sent again.
pub struct Replay<B> {
    shared: Arc<Mutex<Recording<B>>>,
    /// How many bytes this reader has given.
    position: u64,
    gave_trailers: bool,
    generation: u32,
}

struct Recording<B> {
    source: Pin<Box<B>>,
    size: SizeHint,
    tape: Tape,
    trailers: Option<HeaderMap>,
    /// The bytes that may still be kept. `None` once the recording has been given up.
    room: Option<usize>,
    share: Share,
    ended: bool,
    /// A superseded attempt's connection may still be reading. It must not take from the source.
    generation: u32,
    /// The task that is waiting on the source. It must hear of being superseded, to let go.
    reader: Option<Waker>,
}

/// What a recording has taken of the bytes that several may keep between them.
#[derive(Default)]
struct Share {
    free: Option<Arc<AtomicUsize>>,
    taken: usize,
}

impl Share {
    fn take(&mut self, bytes: usize) -> bool {
        let Some(free) = &self.free else { return true };
        let has_room = free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok();
        self.taken += if has_room { bytes } else { 0 };
        has_room
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(free) = &self.free {
            free.fetch_add(self.taken, Relaxed);
        }
    }
}

impl<B: Body> Replay<B> {
    /// Keeps up to `limit` bytes of `body`.
    pub fn new(body: B, limit: usize) -> Self {
        let size = body.size_hint();
        let recording = Recording {
            room: (size.lower() <= limit as u64).then_some(limit),
            ended: body.is_end_stream(),
            source: Box::pin(body),
            size,
            share: Share::default(),
            tape: Tape::default(),
            trailers: None,
            generation: 0,
            reader: None,
        };
        Self {
            shared: Arc::new(Mutex::new(recording)),
            position: 0,
            gave_trailers: false,
            generation: 0,
        }
    }
}

impl<B> Replay<B> {
    /// Takes the bytes that it keeps from `free`, which other bodies share, and gives up if that runs out.
    #[doc(hidden)]
    pub fn sharing(self, free: Arc<AtomicUsize>) -> Self {
        self.recording().share.free = Some(free);
        self
    }

    /// A reader from the start. Only the first of a body that is not replayable gives all of it.
    #[doc(hidden)]
    pub fn reader(&self) -> Self {
        Self { shared: self.shared.clone(), position: 0, gave_trailers: false, ..*self }
    }

    /// No retry will follow, so what is kept can go once the attempt under way has sent it.
    #[doc(hidden)]
    pub fn commit(self) {
        let mut recording = self.recording();
        recording.room = None;
        wake_reader(recording);
    }

    fn recording(&self) -> MutexGuard<'_, Recording<B>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B> ReplayBody for Replay<B> {
    fn replay(&self) -> Option<Self> {
        self.recording().room.map(|_| self.reader())
    }

    fn supersede(&mut self) {
        self.generation += 1;
        let mut recording = self.recording();
        recording.generation = self.generation;
        wake_reader(recording);
    }
}

fn wake_reader<B>(mut recording: MutexGuard<'_, Recording<B>>) {
    let reader = recording.reader.take();
    drop(recording);
    if let Some(reader) = reader {
        reader.wake();
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for Replay<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let mut recording = this.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if recording.generation != this.generation {
            return Poll::Ready(Some(Err("the request body belongs to another attempt".into())));
        }
        let frame = match recording.frame(this.position, this.gave_trailers) {
            Some(frame) => Some(Ok(frame)),
            None => ready!(recording.poll_source(cx)),
        };
        if let Some(Ok(frame)) = &frame {
            this.position += frame.data_ref().map_or(0, Bytes::len) as u64;
            this.gave_trailers |= frame.is_trailers();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        let recording = self.recording();
        let current = recording.generation == self.generation;
        current && recording.ended && recording.frame(self.position, self.gave_trailers).is_none()
    }

    fn size_hint(&self) -> SizeHint {
        if self.position == 0 { self.recording().size } else { SizeHint::default() }
    }
}

impl<B> Recording<B> {
    /// The recorded frame that follows `position`.
    fn frame(&self, position: u64, gave_trailers: bool) -> Option<Frame<Bytes>> {
        let trailers = || self.trailers.clone().filter(|_| !gave_trailers).map(Frame::trailers);
        self.tape.read(position).map(Frame::data).or_else(trailers)
    }
}

impl<B: Body<Error: Into<BoxError>>> Recording<B> {
    fn poll_source(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.forget_if_given_up();
        let polled =
            if self.ended { Poll::Ready(None) } else { self.source.as_mut().poll_frame(cx) };
        self.reader = polled.is_pending().then(|| cx.waker().clone());
        let frame = ready!(polled);
        let frame = frame.map(|frame| match frame {
            Ok(frame) => Ok(frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))),
            Err(error) => Err(error.into()),
        });
        match &frame {
            None => self.ended = true,
            Some(Err(_)) => self.room = None,
            Some(Ok(frame)) => {
                let length = frame.data_ref().map_or(0, Bytes::len);
                self.room = self.room.and_then(|room| room.checked_sub(length));
                self.room = self.room.filter(|_| self.share.take(length));
                if let Some(data) = frame.data_ref().filter(|_| self.room.is_some()) {
                    self.tape.push(data);
                }
                self.trailers = frame.trailers_ref().cloned();
            }
        }
        self.forget_if_given_up();
        Poll::Ready(frame)
    }

    /// Call it only once the reader has had all that is recorded.
    fn forget_if_given_up(&mut self) {
        if self.room.is_none() {
            self.tape = Tape::default();
            self.share = Share::default();
            self.trailers = None;
        }
    }
}

impl<B> fmt::Debug for Replay<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
