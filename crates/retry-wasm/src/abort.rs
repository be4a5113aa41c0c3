use std::pin::Pin;
use std::task::{Context, Poll};

use web_sys::AbortSignal;

use crate::callback::Callback;

/// A future for `cancel_on` that is ready once `signal` aborts, whatever the reason that it carries.
pub fn aborted(signal: &AbortSignal) -> Aborted {
    let callback = Callback::new();
    // Neither this nor its removal throws, given a function.
    let _ = signal.add_event_listener_with_callback("abort", callback.function());
    Aborted { signal: signal.clone(), callback }
}

/// From [`aborted`]. Dropping it removes its listener.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Aborted {
    signal: AbortSignal,
    callback: Callback,
}

impl Future for Aborted {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.callback.arm(cx.waker());
        if self.signal.aborted() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Aborted {
    fn drop(&mut self) {
        let _ = self.signal.remove_event_listener_with_callback("abort", self.callback.function());
    }
}
