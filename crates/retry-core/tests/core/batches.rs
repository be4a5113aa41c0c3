//! Batches, which send again only what is left.

use std::future::{pending, ready};
use std::io;

use pollster::block_on;

use super::*;

fn all_but_first(items: Vec<u32>) -> std::future::Ready<io::Result<Vec<u32>>> {
    ready(Ok(items[1..].into()))
}

#[test]
fn progress_renews_the_attempts_the_backoff_and_the_worst_case() {
    let (retrier, timer) = mock(EXACT.attempt_timeout(secs(1)));
    let mut items = Vec::from_iter(0..50);
    block_on(retrier.batch(&mut items, all_but_first)).unwrap();
    assert!(items.is_empty() && timer.waits() == [secs(1); 49]);
    assert_eq!(retrier.get_budget().unwrap().tokens(), 10.0);
}

#[test]
fn a_deadline_covers_the_whole_batch() {
    let (retrier, mut items) = (mock(EXACT.deadline(millis(4500))).0, Vec::from_iter(0..8));
    let failed = block_on(retrier.batch(&mut items, all_but_first).detailed()).unwrap_err();
    assert_eq!((failed.reason(), items), (StopReason::Deadline, vec![5, 6, 7]));
}

#[test]
fn a_batch_that_gets_stuck_is_an_error_and_keeps_its_items() {
    let (retrier, mut items) = (mock::<io::Error>(EXACT).0, vec![1, 2, 3, 4]);
    let keep_odd = |items: Vec<u32>| ready(Ok(items.into_iter().filter(|n| n % 2 == 1).collect()));
    let error = block_on(retrier.batch(&mut items, keep_odd)).unwrap_err();
    assert!(error.to_string().contains("3 attempts") && items == [1, 3], "{error}");

    assert!(poll(std::pin::pin!(retrier.batch(&mut items, |_| pending()))).is_pending());
    assert_eq!(items, [1, 3]);
}

#[test]
fn a_batch_of_writes_stops_at_an_error_that_may_have_applied() {
    let (retrier, mut items) = (mock::<io::Error>(EXACT).0, vec![1, 2, 3]);
    let send = |items: Vec<u32>| match items[0] {
        1 => all_but_first(items),
        _ => ready(Err(io::ErrorKind::ConnectionReset.into())),
    };
    let failed = block_on(retrier.batch(&mut items, send).write()).unwrap_err();
    assert_eq!((failed.reason(), failed.may_have_applied()), (StopReason::NotIdempotent, true));
    assert_eq!(items, [2, 3]);
}

#[test]
fn an_empty_batch_sends_nothing() {
    block_on(mock(EXACT).0.batch(&mut Vec::new(), all_but_first)).unwrap();
}

#[test]
fn leftovers_that_come_and_go_are_no_progress() {
    let (retrier, mut items) = (mock::<io::Error>(EXACT).0, vec![1, 2]);
    let flip = |items: Vec<u32>| ready(Ok(Vec::from_iter(1..4 - items.len() as u32)));
    let failed = block_on(retrier.batch(&mut items, flip).write()).unwrap_err();
    assert_eq!((failed.reason(), failed.may_have_applied()), (StopReason::Attempts, true));
}
