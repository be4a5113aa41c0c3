//! A stream that survives its connections.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use futures_core::{FusedStream, Stream};

use crate::decide::failure::Kind;
use crate::decide::progress::{Attempt, Progress};
use crate::decide::report::{Report, StopReason};
use crate::decide::time::{Instant, nanos};
use crate::driver::turn::{Ended, Engine};
use crate::driver::{
    Cancel, CancelOn, Finish, FromInterrupted, NoCancel, Repeat, Running, Settings, Start,
    TryFuture,
};
use crate::error::Interrupted;
use crate::retrier::Retrier;
use crate::timer::Timer;

impl<T: Timer, E> Retrier<T, E> {
    /// Joins the streams that `connect` gives into one, reconnecting whenever one fails or ends.
    ///
    /// `cursor` notes each item, and `connect` receives the last note, so that it can resume. Pass
    /// `Clone::clone` to resume from the item itself, or `|_| ()` if there is nothing to resume.
    ///
    /// - The attempt timeout covers connecting. The deadline counts only time spent disconnected.
    /// - Attempts, backoff and deadline start afresh once a connection has been
    ///   [healthy](Reconnect::healthy_after). With the default three attempts it gives up quickly,
    ///   so most uses want `unlimited_attempts` and perhaps a deadline.
    /// - The stream ends after yielding the error that stopped it, or silently if cancelled.
    /// - The budget has no say.
    pub fn reconnect<F, Fut, G, K, Item>(
        self,
        connect: F,
        cursor: G,
    ) -> Reconnect<T, E, F, Fut, G, K>
    where
        F: FnMut(Option<K>) -> Fut,
        Fut: TryFuture<Error = E, Value: Stream<Item = Result<Item, E>>>,
        G: FnMut(&Item) -> K,
        K: Clone,
    {
        Reconnect {
            engine: Engine { settings: self.no_budget(), hooks: (), finish: LastError },
            progress: Progress::new(),
            connecting: Running::new(Repeat::new(Resume { connect, cursor: None })),
            stream: None,
            cancel: NoCancel,
            state: State {
                cursor,
                connected_at: Instant::ZERO,
                healthy_after: 60_000_000_000,
                ends_when_closed: false,
                done: false,
            },
        }
    }
}

pin_project_lite::pin_project! {
    /// From [`Retrier::reconnect`]. Pin it, with `pin!` or `Box::pin`, to call `next` on it.
    #[must_use = "streams do nothing unless polled"]
    pub struct Reconnect<T: Timer, E, F, Fut: TryFuture, G, K, C = NoCancel> {
        engine: Engine<Retrier<T, E>, (), LastError>,
        progress: Progress,
        #[pin]
        connecting: Running<Repeat<Resume<F, K>, Fut>, T::Sleep>,
        #[pin]
        stream: Option<Fut::Value>,
        #[pin]
        cancel: C,
        state: State<G>,
    }
}

struct State<G> {
    cursor: G,
    connected_at: Instant,
    healthy_after: u64,
    ends_when_closed: bool,
    done: bool,
}

impl<T: Timer, E, F, Fut: TryFuture, G, K, C> Reconnect<T, E, F, Fut, G, K, C> {
    /// How long a connection must last to count as healthy. The default is 60 s, so that a server
    /// which accepts and then crashes still meets a growing backoff.
    pub fn healthy_after(mut self, period: Duration) -> Self {
        self.state.healthy_after = nanos(period);
        self
    }

    /// Takes a connection that ends without an error as the end of the data. By default it is a
    /// drop, since that is how a killed server often looks.
    pub fn ends_when_closed(mut self) -> Self {
        self.state.ends_when_closed = true;
        self
    }
}

impl<T: Timer, E, F, Fut: TryFuture, G, K> Reconnect<T, E, F, Fut, G, K> {
    /// Ends the stream, with no error, as soon as `signal` is ready.
    pub fn cancel_on<C: Future>(self, signal: C) -> Reconnect<T, E, F, Fut, G, K, CancelOn<C>> {
        let Self { engine, progress, connecting, stream, state, .. } = self;
        Reconnect { engine, progress, connecting, stream, cancel: CancelOn::new(signal), state }
    }
}

impl<T, E, F, Fut, G, K, C, Item> Stream for Reconnect<T, E, F, Fut, G, K, C>
where
    T: Timer,
    E: FromInterrupted,
    F: FnMut(Option<K>) -> Fut,
    Fut: TryFuture<Error = E, Value: Stream<Item = Result<Item, E>>>,
    G: FnMut(&Item) -> K,
    K: Clone,
    C: Cancel,
{
    type Item = Result<Item, E>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        let (state, mut turn) =
            (this.state, this.engine.turn(this.progress, this.connecting, this.cancel));
        while !state.done {
            let ended = match this.stream.as_mut().as_pin_mut() {
                Some(_) if turn.cancel.as_mut().poll_cancelled(cx) => {
                    turn.progress.on_cancel(true);
                    Some(Ended::Stopped(StopReason::Cancelled))
                }
                Some(stream) => Some(match ready!(stream.poll_next(cx)) {
                    Some(Ok(item)) => {
                        turn.running.parts().0.start_mut().cursor = Some((state.cursor)(&item));
                        return Poll::Ready(Some(Ok(item)));
                    }
                    Some(Err(error)) => Ended::With(Err(error)),
                    None if state.ends_when_closed => Ended::Stopped(StopReason::Succeeded),
                    None => Ended::Lost(Kind::Network),
                }),
                None if turn.progress.is_waiting() => None,
                None => Some(match turn.poll_operation(turn.is_observed(), cx) {
                    (Some(connection), _) => Ended::With(connection),
                    (None, stop) => ready!(turn.poll_interruption(stop, cx)),
                }),
            };
            let (settings, progress) = (&turn.engine.settings, &mut *turn.progress);
            if let Some(Ended::With(Ok(stream))) = ended {
                state.connected_at = settings.clock().now();
                progress.start(|| state.connected_at);
                this.stream.set(Some(stream));
                continue;
            }
            if this.stream.is_some() {
                this.stream.set(None);
                progress.on_disconnect(
                    state.connected_at,
                    settings.clock().now(),
                    state.healthy_after,
                );
            }
            let last = match ended.and_then(|ended| turn.reborrow().settle(ended, cx)) {
                None => ready!(turn.poll_wait(true, cx)),
                last => last,
            };
            if let Some(error) = last {
                state.done = true;
                return Poll::Ready(error.map(Err));
            }
        }
        Poll::Ready(None)
    }
}

impl<T: Timer, E, F, Fut: TryFuture, G, K, C> FusedStream for Reconnect<T, E, F, Fut, G, K, C>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.state.done
    }
}

impl<T: Timer, E, F, Fut: TryFuture, G, K, C> fmt::Debug for Reconnect<T, E, F, Fut, G, K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reconnect")
            .field("connected", &self.stream.is_some())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T: Timer, E, F, Fut: TryFuture, G, K, C> defmt::Format for Reconnect<T, E, F, Fut, G, K, C> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Reconnect(connected: {})", self.stream.is_some());
    }
}

struct Resume<F, K> {
    connect: F,
    cursor: Option<K>,
}

impl<O, F: FnMut(Option<K>) -> O, K: Clone> Start<O> for Resume<F, K> {
    fn start(&mut self, _: impl FnOnce() -> Attempt) -> O {
        (self.connect)(self.cursor.clone())
    }
}

/// The stream's last item, if it has one.
struct LastError;

impl<S, E: FromInterrupted> Finish<S, E> for LastError {
    type Output = Option<E>;

    fn finish(
        &mut self,
        outcome: Option<Result<S, E>>,
        reason: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Option<E> {
        let failed = !matches!(reason, StopReason::Cancelled | StopReason::Succeeded);
        failed
            .then(|| outcome.and_then(Result::err).unwrap_or_else(|| Interrupted(report()).into()))
    }
}
