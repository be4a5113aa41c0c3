//! A stream that survives its connections.

use core::fmt;
use core::future::{Pending, pending};
use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use futures_core::{FusedStream, Stream};

use crate::attempt::Attempt;
use crate::call::config::Config;
use crate::call::driver::Driver;
use crate::call::future::Running;
use crate::call::operation::{Repeat, Start};
use crate::call::result::{Ended, FromInterrupted};
use crate::call::signals::CancelOn;
use crate::error::Interrupted;
use crate::failure::{Failure, Kind};
use crate::report::StopReason;
use crate::retrier::Retrier;
use crate::retrier::config::{RetrierConfig, SamePolicy};
use crate::state::{CallState, Phase};
use crate::time::{Instant, secs};
use crate::timer::Timer;

impl<T: Timer, E> Retrier<T, E> {
    /// Joins the streams that `connect` gives into one, reconnecting whenever one fails or ends.
    ///
    /// `cursor` notes each item, and `connect` receives the last note, so that it can resume. Pass
    /// `Clone::clone` to resume from the item itself, or `|_| ()` if there is nothing to resume.
    ///
    /// - The attempt timeout covers connecting. The deadline counts only time spent disconnected.
    /// - Attempts, backoff and deadline start afresh once a connection has delivered an item, or
    ///   has [lasted long enough](Reconnect::healthy_after). With the default three attempts it
    ///   gives up quickly, so most uses want `unlimited_attempts` and perhaps a deadline.
    /// - The stream ends after yielding the error that stopped it, or silently if cancelled.
    /// - The budget has no say.
    pub fn reconnect<F, Fut, S, G, K, Item>(
        self,
        connect: F,
        cursor: G,
    ) -> Reconnect<T, E, F, Fut, S, G, K>
    where
        F: FnMut(Option<K>) -> Fut,
        Fut: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<Item, E>>,
        G: FnMut(&Item) -> K,
        K: Clone,
    {
        let mut driver = Driver::new(RetrierConfig::new(self.no_budget(), SamePolicy));
        driver.flags.wants_details = true;
        Reconnect {
            driver,
            connecting: Running::new(Repeat::new(Resume { connect, cursor: None })),
            stream: None,
            cancel: pending(),
            cursor,
            options: Options {
                healthy_after: secs(60),
                idle_timeout: None,
                ends_when_closed: false,
            },
            state: State::Disconnected,
        }
    }
}

pin_project_lite::pin_project! {
    /// From [`Retrier::reconnect`]. Pin it, with `pin!` or `Box::pin`, to call `next` on it.
    #[must_use = "streams do nothing unless polled"]
    pub struct Reconnect<T: Timer, E, F, Fut, S, G, K, X = Pending<()>> {
        driver: Driver<RetrierConfig<Retrier<T, E>, SamePolicy>>,
        #[pin]
        connecting: Running<Repeat<Resume<F, K>, Fut>, T::Sleep>,
        #[pin]
        stream: Option<S>,
        #[pin]
        cancel: X,
        cursor: G,
        options: Options,
        state: State,
    }
}

struct Options {
    healthy_after: Duration,
    idle_timeout: Option<Duration>,
    ends_when_closed: bool,
}

enum State {
    /// It is connecting, or waiting to.
    Disconnected,
    Connected(Connection),
    Ended,
}

struct Connection {
    since: Instant,
    has_delivered: bool,
    /// Set when the stream is first pending after an item.
    idle_until: Option<Instant>,
}

impl<T: Timer, E, F, Fut, S, G, K, X> Reconnect<T, E, F, Fut, S, G, K, X> {
    /// How long a connection that delivers nothing must last to count as healthy. The default is
    /// 60 s, so that a server which accepts and then crashes still meets a growing backoff.
    pub fn healthy_after(mut self, period: Duration) -> Self {
        self.options.healthy_after = period;
        self
    }

    /// Drops a connection that gives no item for this long, and reconnects. There is no limit by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = Some(timeout);
        self
    }

    /// Takes a connection that ends without an error as the end of the data. By default it is a
    /// drop, since that is how a killed server often looks.
    pub fn ends_when_closed(mut self) -> Self {
        self.options.ends_when_closed = true;
        self
    }
}

impl<T: Timer, E, F, Fut, S, G, K> Reconnect<T, E, F, Fut, S, G, K> {
    /// Ends the stream, with no error, as soon as `signal` is ready.
    pub fn cancel_on<X: Future>(self, signal: X) -> Reconnect<T, E, F, Fut, S, G, K, CancelOn<X>> {
        let Self { driver, connecting, stream, cursor, options, state, .. } = self;
        Reconnect {
            driver,
            connecting,
            stream,
            cancel: CancelOn::new(signal),
            cursor,
            options,
            state,
        }
    }
}

impl<T, E, F, Fut, S, G, K, X, Item> Reconnect<T, E, F, Fut, S, G, K, X>
where
    T: Timer,
    E: FromInterrupted,
    F: FnMut(Option<K>) -> Fut,
    Fut: Future<Output = Result<S, E>>,
    S: Stream<Item = Result<Item, E>>,
    G: FnMut(&Item) -> K,
    K: Clone,
    X: Future,
{
    /// Polls the wait, if there is one, and then an attempt to connect.
    fn poll_connect(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ControlFlow<Ended<S, E>>> {
        let mut this = self.project();
        let (driver, sleep) = (this.driver, this.connecting.as_mut().parts().1);
        if driver.wait_end().is_some() {
            return driver.poll_wait(sleep, this.cancel, cx);
        }
        driver.poll_attempt(this.connecting, this.cancel, cx).map(|attempt| match attempt? {
            Some(Ok(stream)) => {
                this.stream.set(Some(stream));
                let connection =
                    Connection { since: driver.now(), has_delivered: false, idle_until: None };
                *this.state = State::Connected(connection);
                Continue(())
            }
            failed => {
                let failure = failed.as_ref().and_then(|error| driver.classify(error));
                let failure = failure.unwrap_or_else(|| driver.classify_timeout::<S>());
                driver.after_failure(failed, failure, Ok(()))
            }
        })
    }

    /// Polls the connection for an item. When it drops, that is the failure of the attempt that made it.
    fn poll_item(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<ControlFlow<Ended<S, E>, Option<Item>>> {
        let mut this = self.project();
        let (driver, (connect, mut sleep)) = (this.driver, this.connecting.parts());
        let (Some(stream), State::Connected(connection)) =
            (this.stream.as_mut().as_pin_mut(), &mut *this.state)
        else {
            return Poll::Ready(Continue(None));
        };
        if this.cancel.poll(cx).is_ready() {
            return Poll::Ready(Break(driver.cancel(true)));
        }
        let (error, kind) = match stream.poll_next(cx) {
            Poll::Ready(Some(Ok(item))) => {
                connect.closure().cursor = Some((this.cursor)(&item));
                connection.has_delivered = true;
                connection.idle_until = None;
                sleep.clear();
                return Poll::Ready(Continue(Some(item)));
            }
            Poll::Ready(Some(Err(error))) => (Some(Err(error)), Kind::Unknown),
            Poll::Ready(None) if this.options.ends_when_closed => {
                driver.on_success();
                return Poll::Ready(Break(driver.stop(None, StopReason::Succeeded, None)));
            }
            Poll::Ready(None) => (None, Kind::Network),
            Poll::Pending => {
                let Some(timeout) = this.options.idle_timeout else { return Poll::Pending };
                let end = *connection.idle_until.get_or_insert_with(|| driver.now() + timeout);
                ready!(sleep.as_mut().poll_until(driver.call.config.clock(), end, cx));
                (None, Kind::Timeout)
            }
        };
        let now = driver.now();
        if connection.has_delivered || now - connection.since >= this.options.healthy_after {
            driver.call.state = CallState::new();
            let _ = driver.call.state.begin_attempt(driver.call.config.policy().limits, Some(now));
        } else {
            driver.pause(now - connection.since);
        }
        // The attempt to connect is long over, so its timeout is not to blame.
        driver.call.state.phase = Phase::Ready;
        sleep.clear();
        this.stream.set(None);
        *this.state = State::Disconnected;
        let failure = error.as_ref().and_then(|error| driver.classify(error));
        let next = driver.after_failure(error, failure.unwrap_or(Failure::transient(kind)), Ok(()));
        Poll::Ready(next.map_continue(|()| None))
    }
}

impl<T, E, F, Fut, S, G, K, X, Item> Stream for Reconnect<T, E, F, Fut, S, G, K, X>
where
    T: Timer,
    E: FromInterrupted,
    F: FnMut(Option<K>) -> Fut,
    Fut: Future<Output = Result<S, E>>,
    S: Stream<Item = Result<Item, E>>,
    G: FnMut(&Item) -> K,
    K: Clone,
    X: Future,
{
    type Item = Result<Item, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Ended { outcome, report } = loop {
            let next = match self.state {
                State::Disconnected => {
                    ready!(self.as_mut().poll_connect(cx)).map_continue(|()| None)
                }
                State::Connected(_) => ready!(self.as_mut().poll_item(cx)),
                State::Ended => return Poll::Ready(None),
            };
            match next {
                Continue(Some(item)) => return Poll::Ready(Some(Ok(item))),
                Continue(None) => {}
                Break(ended) => break ended,
            }
        };
        let mut this = self.project();
        *this.state = State::Ended;
        this.stream.set(None);
        this.connecting.parts().1.clear();
        let has_failed = !matches!(report.reason(), StopReason::Cancelled | StopReason::Succeeded);
        let error = || outcome.and_then(Result::err).unwrap_or_else(|| Interrupted(report).into());
        Poll::Ready(has_failed.then(error).map(Err))
    }
}

impl<T: Timer, E, F, Fut, S, G, K, X> FusedStream for Reconnect<T, E, F, Fut, S, G, K, X>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        matches!(self.state, State::Ended)
    }
}

impl<T: Timer, E, F, Fut, S, G, K, X> fmt::Debug for Reconnect<T, E, F, Fut, S, G, K, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reconnect")
            .field("connected", &self.stream.is_some())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T: Timer, E, F, Fut, S, G, K, X> defmt::Format for Reconnect<T, E, F, Fut, S, G, K, X> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Reconnect(connected: {})", self.stream.is_some());
    }
}

/// The closure that connects, with the cursor to resume from.
struct Resume<F, K> {
    connect: F,
    cursor: Option<K>,
}

impl<O, F: FnMut(Option<K>) -> O, K: Clone> Start<O> for Resume<F, K> {
    fn start(&mut self, _: Attempt) -> O {
        (self.connect)(self.cursor.clone())
    }
}
