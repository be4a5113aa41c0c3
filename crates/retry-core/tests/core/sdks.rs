//! What the authors of client libraries need.

use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use pollster::block_on;

use super::*;

#[test]
fn one_budget_and_one_observer_serve_several_error_types() {
    let retries = Arc::new(Mutex::new(Vec::new()));
    let log = retries.clone();
    let retrier = mock::<AnyError>(EXACT)
        .0
        .on_retry(move |retry| log.lock().unwrap().push(retry.to_string()));
    assert_eq!(block_on(retrier.run_any(down).detailed()).unwrap_err().error(), Some(&"down"));
    let call = retrier.run_any(|| ready(Err::<(), _>(7))).classify(|_| DOWN);
    let failed = block_on(call.policy(EXACT.max_attempts(2)).detailed()).unwrap_err();
    assert_eq!((failed.error(), retrier.get_budget().unwrap().tokens()), (Some(&7), 7.0));
    assert_eq!(retries.lock().unwrap()[2], "attempt 1 failed, retrying in 1.0s: network");
    assert_eq!(block_on(retrier.call_any::<_, u8>().detailed().attempt(ready(Ok(1)))), Some(Ok(1)));
}

#[test]
fn a_retrier_can_convert_every_interruption_and_its_classifier_judges_them() {
    let retrier = mock(EXACT.attempt_timeout(secs(1))).0.when(|&attempts| attempts < 2);
    let retrier = retrier.on_interrupt(|interrupted| interrupted.attempts());
    assert_eq!(block_on(retrier.run(pending::<Result<(), u32>>)), Err(2));
    assert_eq!(block_on(retrier.clone().batch(&mut vec![1], |_| pending())), Err(2));
}

#[test]
fn a_list_gives_each_wait_and_an_exact_worst_case() {
    const LIST: Backoff = Backoff::list(&[secs(2), secs(2), secs(2), secs(90), secs(1)]);
    let listed = Policy::new().backoff(LIST).attempt_timeout(secs(1));
    for (policy, expected) in [
        (listed, &[2, 2, 2, 90, 1][..]),
        (listed.max_attempts(8), &[2, 2, 2, 90, 1, 1, 1]),
        (listed.max_delay(secs(5)), &[2, 2, 2, 5, 1]),
        (listed.max_attempts(3).backoff(LIST), &[2, 2]),
    ] {
        assert_eq!(waits(policy, 1, 99), Vec::from_iter(expected.iter().copied().map(secs)));
        let worst_case = expected.iter().sum::<u64>() + expected.len() as u64 + 1;
        assert_eq!(policy.worst_case(), Some(secs(worst_case)));
        assert_eq!(toml::from_str(&toml::to_string(&policy).unwrap()), Ok(policy));
    }
    let jittered = listed.jitter(Jitter::Equal);
    assert_eq!(toml::from_str(&toml::to_string(&jittered).unwrap()), Ok(jittered));
    assert!(listed.to_string().contains("wait 3: 2s\nwait 4: 90s\nwait 5: 1s\n"));
}

#[test]
fn a_file_takes_delays_as_a_list_or_as_text_and_refuses_a_bad_one() {
    let expected = Policy::new().backoff(Backoff::try_list(&[millis(100), secs(1)]).unwrap());
    for text in ["delays = ['100ms', '1s']", "delays = '100ms, 1 s'"] {
        assert_eq!(toml::from_str(text), Ok(expected));
    }
    for (text, says) in [
        ("delays = []", "from 1 to 100"),
        ("delays = [5]", "delays"),
        ("delays = ['1s']\nfactor = 2", "delays replaces"),
    ] {
        let error = toml::from_str::<Policy>(text).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn an_exact_hint_sets_the_wait_and_restarts_the_backoff() {
    let mut machine = EXACT.max_attempts(9).start(0, T0);
    let failures = [DOWN, DOWN, DOWN.with_exact_hint(millis(5)), DOWN, DOWN];
    let waits = [secs(1), secs(2), millis(5), secs(1), secs(2)];
    assert_eq!(failures.map(|failure| machine.on_failure(failure, T0)), waits.map(Step::Wait));
}
