use std::cell::RefCell;
use std::io;

use pollster::block_on;

use super::*;

/// Answers 503 after `delay`, and records what it was sent and when.
struct Busy<'a> {
    timer: &'a MockTimer,
    delay: Duration,
    seen: &'a RefCell<Vec<u64>>,
}

impl<R> Service<R> for Busy<'_> {
    type Response = u16;
    type Error = io::Error;

    async fn call(&mut self, _: R) -> io::Result<u16> {
        self.seen.borrow_mut().push(self.timer.elapsed().as_secs());
        self.timer.sleep(self.delay).await;
        Ok(503)
    }
}

fn send<R>(request: Request<R>, delay: Duration) -> (io::Result<u16>, Vec<u64>, Duration) {
    let ((retrier, timer), seen) = (mock(EXACT.attempt_timeout(secs(10))), RefCell::default());
    let layer =
        RetryLayer::new(retrier).classify_ok(|&status: &u16| (status == 503).then_some(DOWN));
    let result = block_on(layer.layer(Busy { timer: &timer, delay, seen: &seen }).call(request));
    (result, seen.take(), timer.elapsed())
}

#[test]
fn a_marked_request_goes_through_the_inner_service_each_time() {
    let (result, seen, _) = send(Request::retryable("read"), Duration::ZERO);
    assert_eq!((result.unwrap(), seen), (503, vec![0, 1, 3]));
}

#[test]
fn an_unmarked_request_is_sent_once_even_if_it_times_out() {
    struct NotClone;
    let (result, seen, _) = send(Request::once(NotClone), Duration::ZERO);
    assert_eq!((result.unwrap(), seen), (503, vec![0]));
    let (result, seen, _) = send(Request::once(NotClone), Duration::MAX);
    let expected = "timed out after 1 attempt in 10.0s (`attempt_timeout` is 10s): the request is not marked retryable";
    assert_eq!((result.unwrap_err().to_string().as_str(), seen), (expected, vec![0]));
}

#[test]
fn a_requests_timeout_replaces_the_policys_and_moves_the_worst_case() {
    for (timeout, starts, end) in [(1, [0, 2, 5], 6), (60, [0, 61, 123], 183)] {
        let request = Request::retryable("read").attempt_timeout(secs(timeout));
        assert_eq!(*request.get(), "read");
        let (_, seen, elapsed) = send(request, Duration::MAX);
        assert_eq!((seen, elapsed), (starts.to_vec(), secs(end)));
    }
}
