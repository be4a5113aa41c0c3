//! The shared suite on tokio, and what only a work-stealing runtime or paused time can show.

use std::future::pending;
use std::pin::{Pin, pin};
use std::{env, io, process};

use futures_util::future::abortable;
use retry_tokio::*;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[tokio::test]
async fn conforms() {
    conformance::run(TokioTimer, retrier, |case| println!("ok: {case}")).await;
    conformance::check_constructors(retry(conformance::fails_once()), layer(conformance::QUICK))
        .await;
}

#[tokio::test(start_paused = true)]
async fn follows_paused_time() {
    let start = Instant::now();
    let retrier = retrier(Policy::new().jitter(Jitter::None).attempt_timeout(secs(10)));
    let error = retrier.run(pending::<io::Result<()>>).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed()), (io::ErrorKind::TimedOut, secs(33)));
}

#[tokio::test(start_paused = true)]
async fn a_token_or_an_abortable_cancels() {
    let retrier = retrier(Policy::new().backoff(Backoff::constant(secs(60))));
    let (token, (aborted, handle)) = (CancellationToken::new(), abortable(pending::<()>()));
    let down = || async { Err::<(), _>("down") };
    let (by_token, by_handle, ()) = tokio::join!(
        retrier.run(down).cancel_on(token.cancelled()).detailed(),
        retrier.run(down).cancel_on(aborted).detailed(),
        async {
            tokio::time::sleep(secs(1)).await;
            token.cancel();
            handle.abort();
        }
    );
    for failed in [by_token.unwrap_err(), by_handle.unwrap_err()] {
        assert_eq!((failed.reason(), failed.elapsed()), (StopReason::Cancelled, secs(1)));
    }
}

#[tokio::test]
async fn an_attempt_that_spends_its_cooperative_budget_still_times_out() {
    let retrier = retrier(Policy::new().deadline(millis(20)));
    let busy = || async {
        loop {
            tokio::task::coop::consume_budget().await;
        }
    };
    let result: io::Result<()> = retrier.run(busy).await;
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

struct Transaction<'c>(&'c mut u32);

impl Transaction<'_> {
    async fn query(
        &mut self,
        sql: &str,
    ) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
        tokio::task::yield_now().await;
        *self.0 += 1;
        if *self.0 < 3 { Err("deadlock".into()) } else { Ok(sql.len()) }
    }
}

/// Shows too that a retrier with hooks is easy to name.
#[derive(Clone)]
struct Store {
    retrier: Retrier<Box<dyn std::error::Error + Send + Sync>>,
}

impl Store {
    fn count<'a>(
        &'a self,
        tx: &'a mut Transaction<'_>,
        sql: &'a str,
    ) -> Pin<Box<dyn Future<Output = Option<usize>> + Send + 'a>> {
        Box::pin(async move {
            let token = CancellationToken::new();
            let cancelled = pin!(token.cancelled());
            let mut call = self.retrier.call().on_retry(|_| ()).cancel_on(cancelled);
            loop {
                if let Some(done) = call.attempt(tx.query(sql)).await {
                    break done.ok();
                }
            }
        })
    }
}

#[tokio::test(start_paused = true)]
async fn borrowed_state_works_under_spawn_and_in_a_boxed_future() {
    let store = Store { retrier: retrier(Policy::new()).when(|_| true) };
    let task = tokio::spawn(async move {
        let (mut queries, sql) = (0, String::from("select 1"));
        let rows = store.count(&mut Transaction(&mut queries), &sql).await;
        let again = store.retrier.run(|| async { Transaction(&mut 2).query(&sql).await });
        let again = again.when(|error| error.to_string() == sql).await.ok();
        let once = retry(|| async { Transaction(&mut 2).query(&sql).await }).await.ok();
        (rows, again, once, queries)
    });
    assert_eq!(task.await.unwrap(), (Some(8), Some(8), Some(8), 3));
}

#[tokio::test(start_paused = true)]
async fn an_operation_need_not_be_send() {
    let calls = std::rc::Rc::new(std::cell::Cell::new(0));
    let result = retry(|| async {
        let calls = calls.clone();
        tokio::task::yield_now().await;
        calls.update(|calls| calls + 1);
        Err::<(), _>(calls.get())
    });
    assert_eq!(result.await, Err(3));
}

/// Runs itself twice more, as child processes that print their first wait.
#[tokio::test(start_paused = true)]
async fn calls_and_processes_draw_different_waits() {
    let first_wait = async || {
        let mut wait = None;
        let call = retry(|| async { Err::<(), ()>(()) });
        let _ = call.on_retry(|retry| _ = wait.get_or_insert(retry.delay())).await;
        wait.unwrap()
    };
    if env::var_os("PRINT_FIRST_WAIT").is_some() {
        return println!("wait={:?}", first_wait().await);
    }
    assert_ne!(first_wait().await, first_wait().await);
    let in_child = || {
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.args(["calls_and_processes", "--nocapture"]).env("PRINT_FIRST_WAIT", "1");
        let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
        output.lines().find(|line| line.contains("wait=")).unwrap().to_owned()
    };
    assert_ne!(in_child(), in_child());
}
