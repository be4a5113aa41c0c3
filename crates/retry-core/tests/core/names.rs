//! The words that logs and metrics depend on.

use std::future::pending;
use std::io;

use super::*;

#[test]
fn kinds_and_stop_reasons_keep_their_names() {
    let kinds = {
        use Kind::*;
        [
            Aborted,
            Timeout,
            Network,
            NotFound,
            InvalidResponse,
            Client,
            Server,
            Throttled,
            Auth,
            Conflict,
            Unknown,
        ]
    };
    let expected = "aborted timeout network not_found invalid_response client server throttled auth conflict unknown";
    assert_eq!(kinds.map(|kind| kind.to_string()).join(" "), expected);
    let reasons = {
        use StopReason::*;
        [
            Succeeded,
            Permanent,
            Attempts,
            Deadline,
            Budget,
            Hint,
            Pacing,
            NotIdempotent,
            NotReplayable,
            NotResumable,
            CircuitOpen,
            Cancelled,
        ]
    };
    let expected = "succeeded permanent attempts deadline budget hint pacing not_idempotent not_replayable not_resumable circuit_open cancelled";
    assert_eq!(reasons.map(|reason| reason.to_string()).join(" "), expected);
}

#[test]
fn a_front_ends_veto_is_explained() {
    for (reason, ending) in [
        (StopReason::NotReplayable, "cannot be sent again"),
        (StopReason::NotResumable, "cannot be resumed safely"),
    ] {
        let (retrier, _) = mock(EXACT);
        let mut call = retrier.call().detailed();
        let failed =
            pollster::block_on(call.round(integration::Single::new(down(), |_| Err(reason))));
        assert!(failed.unwrap().unwrap_err().to_string().ends_with(ending));
    }
}

#[test]
fn debug_output_shows_the_state_and_needs_nothing_of_the_parameters() {
    let (retrier, _) = mock::<io::Error>(EXACT);
    let breaker = Breaker::new();
    let guarded =
        integration::Guarded::new(&breaker, &retrier, (), Into::into, pending::<io::Result<()>>);
    let stream = retrier.clone().reconnect(
        |_| pending::<io::Result<futures_util::stream::Empty<io::Result<()>>>>(),
        |_| (),
    );
    assert!(format!("{retrier:?}").starts_with("Retrier { policy: Policy {"));
    assert_eq!(
        format!("{:?} {guarded:?} {stream:?}", retrier.run(pending::<io::Result<()>>)),
        "Call { attempts: 0, .. } Guarded { admitted: true, .. } Reconnect { connected: false, .. }"
    );
    let mut call = retrier.call();
    assert!(
        pollster::block_on(call.attempt(async { Err::<(), _>(io::Error::other("")) })).is_none()
    );
    assert_eq!(format!("{call:?}"), "Call { attempts: 1, .. }");
}
