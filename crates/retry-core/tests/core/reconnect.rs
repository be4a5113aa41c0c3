use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::{self, FusedStream, LocalBoxStream};
use pollster::block_on;

use super::*;

#[derive(Clone, Copy)]
enum Connection {
    Refused,
    Hangs,
    /// Stays up for this long with no item, and then closes.
    Silent(Duration),
    /// Gives the next number, stays up for this long, and then ends with this error or with none.
    Lasts(Duration, Option<ErrorKind>),
}
use Connection::*;

const BRIEF: Connection = Lasts(millis(10), Some(ErrorKind::ConnectionReset));
const DENIED: Connection = Lasts(Duration::ZERO, Some(ErrorKind::PermissionDenied));

type Numbers = LocalBoxStream<'static, io::Result<u32>>;

async fn connect(
    timer: MockTimer,
    connection: Connection,
    last: Option<u32>,
) -> io::Result<Numbers> {
    let (lasts, error) = match connection {
        Refused => return Err(ErrorKind::ConnectionRefused.into()),
        Hangs => pending().await,
        Silent(lasts) => {
            return Ok(stream::once(timer.sleep(lasts))
                .flat_map(|()| stream::empty())
                .boxed_local());
        }
        Lasts(lasts, error) => (lasts, error),
    };
    let end = stream::once(timer.sleep(lasts))
        .flat_map(move |()| stream::iter(error.map(|kind| Err(kind.into()))));
    Ok(stream::iter([Ok(last.unwrap_or(0) + 1)]).chain(end).boxed_local())
}

/// The items, the last error, and the waits in seconds. The script's last entry repeats.
fn run(
    policy: Policy,
    script: &[Connection],
    cancel_at: Duration,
) -> (Vec<u32>, Option<ErrorKind>, Vec<u64>) {
    let (retrier, timer) = mock(policy);
    let mut script = script.iter().chain(script.last().into_iter().cycle());
    let numbers = retrier
        .classify(classify_io)
        .reconnect(|last| connect(timer.clone(), *script.next().unwrap(), last), Clone::clone);
    let mut numbers = pin!(numbers.cancel_on(timer.sleep(cancel_at)));
    assert!(!numbers.is_terminated());
    let (items, errors): (Vec<_>, Vec<_>) =
        block_on(numbers.as_mut().collect::<Vec<_>>()).into_iter().partition(Result::is_ok);
    assert!(errors.len() <= 1 && numbers.is_terminated() && block_on(numbers.next()).is_none());
    let error = errors.into_iter().find_map(Result::err).map(|error| error.kind());
    (
        items.into_iter().flatten().collect(),
        error,
        timer.waits().iter().map(Duration::as_secs).collect(),
    )
}

const FOREVER: Policy = EXACT.unlimited_attempts();
const NEVER: Duration = secs(1 << 30);

#[test]
fn the_backoff_starts_afresh_only_after_a_healthy_connection() {
    let quiet = |seconds| Silent(secs(seconds));
    let script = [quiet(1), quiet(1), quiet(59), quiet(60), quiet(1), BRIEF, DENIED];
    let expected = (vec![1, 2], Some(ErrorKind::PermissionDenied), vec![1, 2, 4, 1, 2, 1]);
    assert_eq!(run(FOREVER, &script, NEVER), expected);
}

#[test]
fn a_feed_that_keeps_closing_never_gives_up_and_never_spins() {
    let (items, error, waits) = run(EXACT, &[Lasts(Duration::ZERO, None)], millis(99_500));
    assert_eq!((items.len(), error, waits), (100, None, vec![1; 99]));
}

#[test]
fn an_idle_timeout_drops_a_connection_that_has_gone_silent() {
    let (retrier, timer) = mock(EXACT);
    let mut script = [Lasts(NEVER, None), Lasts(NEVER, None)].into_iter().chain([Silent(NEVER); 2]);
    let numbers = retrier
        .when(|_| false)
        .reconnect(|last| connect(timer.clone(), script.next().unwrap(), last), Clone::clone);
    let numbers = numbers.idle_timeout(secs(30)).map(|item| item.map_err(|error| error.kind()));
    assert_eq!(block_on(numbers.collect::<Vec<_>>()), [Ok(1), Ok(2), Err(ErrorKind::TimedOut)]);
    assert_eq!(timer.waits(), [30, 1, 30, 1, 30, 2, 30].map(secs));
}

#[test]
fn time_spent_connected_is_not_charged_to_the_deadline_or_the_timeout() {
    let policy = FOREVER.deadline(secs(900)).attempt_timeout(secs(5));
    assert_eq!(run(policy, &[Refused, Lasts(secs(3 * 3600), None), DENIED], NEVER).2, [1, 1]);
    let policy = FOREVER.deadline(secs(5));
    assert_eq!(
        run(policy, &[Silent(secs(30))], NEVER),
        (vec![], Some(ErrorKind::TimedOut), vec![1, 2])
    );
}

#[test]
fn it_ends_with_the_last_error_and_never_because_of_the_budget() {
    assert_eq!(
        run(EXACT, &[BRIEF, Refused], NEVER),
        (vec![1], Some(ErrorKind::ConnectionRefused), vec![1, 2])
    );
    assert_eq!(
        run(EXACT.attempt_timeout(secs(5)), &[Hangs], NEVER),
        (vec![], Some(ErrorKind::TimedOut), vec![5, 1, 5, 2, 5])
    );
    let outages = [Lasts(secs(60), None), Refused].repeat(30);
    assert_eq!(run(EXACT, &[&outages[..], &[DENIED]].concat(), NEVER).0.len(), 31);
}

#[test]
fn cancelling_ends_it_quietly_while_connecting_connected_or_waiting() {
    for (connection, items) in [(Hangs, 0), (Lasts(secs(99), None), 1), (Refused, 0)] {
        let (seen, error, waits) = run(FOREVER, &[connection], millis(500));
        assert_eq!((seen.len(), error, waits), (items, None, vec![]));
    }
}

#[test]
fn a_close_can_mean_the_end_and_the_healthy_period_can_be_set() {
    let (retrier, timer) = mock(EXACT.max_attempts(2));
    let mut script = [BRIEF, BRIEF, BRIEF, Lasts(millis(10), None)].into_iter();
    let numbers = retrier
        .reconnect(|last| connect(timer.clone(), script.next().unwrap(), last), |&number| number);
    let numbers = numbers.ends_when_closed();
    assert_eq!(block_on(numbers.map(Result::unwrap).collect::<Vec<_>>()), [1, 2, 3, 4]);

    let (retrier, timer) = mock(EXACT.max_attempts(2));
    let mut script = [Silent(millis(10)); 5].into_iter().chain([Refused]);
    let numbers = retrier
        .reconnect(|last| connect(timer.clone(), script.next().unwrap(), last), |&number| number);
    assert_eq!((block_on(numbers.healthy_after(millis(10)).count()), timer.waits().len()), (1, 5));
}

#[test]
fn after_a_healthy_connection_the_deadline_and_the_attempts_count_from_the_drop() {
    let healthy = Lasts(secs(60), None);
    assert_eq!(run(FOREVER.deadline(secs(5)), &[healthy, Refused], NEVER).2, [1, 2]);
    assert_eq!(run(EXACT.max_attempts(4), &[Refused, healthy, Refused], NEVER).2, [1, 1, 2, 4]);
}
