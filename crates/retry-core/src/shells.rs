//! The three ways to run a [`Call`]: as a future, in the caller's own loop, and blocking. Each is
//! a few lines around the one engine.

use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use crate::call::Call;
use crate::decide::progress::{Attempt, Progress};
use crate::driver::turn::{Alarm, Engine};
use crate::driver::{
    Cancel, Finish, Function, Hooks, Manual, Operation, Running, Settings, Single, Start,
};
use crate::timer::{Blocking, BlockingTimer, Clock};

impl<S, Op, H, C, R> Future for Call<S, Running<Op, Alarm<S>>, H, C, R>
where
    S: Settings + Hooks<Op::Value, Op::Error>,
    Op: Operation,
    H: Hooks<Op::Value, Op::Error>,
    C: Cancel,
    R: Finish<Op::Value, Op::Error>,
{
    type Output = R::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R::Output> {
        let this = self.project();
        this.engine.poll::<false, _, _, _>(
            this.progress,
            this.operation,
            this.cancel,
            cx,
            |polled| match polled {
                Poll::Ready(Some(output)) => Poll::Ready(output),
                _ => Poll::Pending,
            },
        )
    }
}

/// The caller's own loop, from [`Retrier::call`](crate::Retrier::call).
impl<S: Settings, T, E, H, C, R> Call<S, Manual<T, E>, H, C, R> {
    /// Runs `future` as the next attempt, and then the wait if one follows.
    ///
    /// `Some` is the call's result, after which this value begins a new call. `None` asks for
    /// another attempt. A signal for `cancel_on` must be `Unpin` here, so wrap it in `pin!`.
    #[inline]
    pub fn attempt<Fut>(&mut self, future: Fut) -> impl Future<Output = Option<R::Output>>
    where
        Fut: Future<Output = Result<T, E>>,
        S: Hooks<T, E>,
        H: Hooks<T, E>,
        C: Cancel + Unpin,
        R: Finish<T, E>,
    {
        let Self { engine, progress, cancel, .. } = self;
        progress.iter_mut().for_each(Progress::on_abandoned_attempt);
        let running = Running::new(Single { future: Some(future) });
        Round { engine, progress, cancel, running }
    }

    /// Describes the attempt that [`attempt`](Self::attempt) will make next.
    pub fn next_attempt(&self) -> Attempt {
        let (settings, progress) = (&self.engine.settings, self.progress.clone());
        progress.unwrap_or(Progress::new()).attempt(settings, || settings.clock().read())
    }
}

pin_project_lite::pin_project! {
    struct Round<'c, S: Settings, Fut, H, C, R> {
        engine: &'c mut Engine<S, H, R>,
        progress: &'c mut Option<Progress>,
        cancel: &'c mut C,
        #[pin]
        running: Running<Single<Fut>, Alarm<S>>,
    }
}

impl<S, Fut, T, E, H, C, R> Future for Round<'_, S, Fut, H, C, R>
where
    S: Settings + Hooks<T, E>,
    Fut: Future<Output = Result<T, E>>,
    H: Hooks<T, E>,
    C: Cancel + Unpin,
    R: Finish<T, E>,
{
    type Output = Option<R::Output>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (progress, cancel) = (&mut **this.progress, Pin::new(&mut **this.cancel));
        let polled = this.engine.poll::<true, _, _, _>(
            progress,
            this.running,
            cancel,
            cx,
            core::convert::identity,
        );
        if let Poll::Ready(Some(_)) = polled {
            *progress = None;
        }
        polled
    }
}

impl<S, B, F, T, E, H, C, R> Call<S, Function<F, T, E>, H, C, R>
where
    S: Settings<Clock = Blocking<B>> + Hooks<T, E>,
    B: BlockingTimer,
    F: Start<Result<T, E>>,
    H: Hooks<T, E>,
    C: Cancel,
{
    /// Runs a blocking call to its end.
    ///
    /// Nothing can interrupt a blocking attempt, so one that succeeds late still succeeds. A
    /// cancellation is seen between attempts and during waits.
    #[inline]
    pub fn wait(self) -> R::Output
    where
        R: Finish<T, E>,
    {
        let Self { engine, progress, operation, cancel } = self;
        let waker = C::POSSIBLE.then(|| engine.settings.clock().0.waker());
        let mut cx = Context::from_waker(waker.as_ref().unwrap_or(core::task::Waker::noop()));
        let mut call = pin!(Call { engine, progress, operation: Running::new(operation), cancel });
        loop {
            if let Poll::Ready(output) = call.as_mut().poll(&mut cx) {
                return output;
            }
        }
    }
}
