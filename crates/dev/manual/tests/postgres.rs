//! The transaction recipe against a real PostgreSQL on loopback.

#![cfg(unix)]

#[path = "recipes/ours/transaction.rs"]
mod recipe;

use std::collections::HashMap;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use futures_util::future::join_all;
use recipe::Bank;
use retry_tokio::*;
use tempfile::TempDir;
use tokio::time::sleep;
use tokio_postgres::{Client, Config, Error, NoTls};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

struct Postgres {
    dir: TempDir,
    is_root: bool,
    config: Config,
}

impl Postgres {
    async fn with_accounts(accounts: i32) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), testbed::closed_port().1.port());
        let is_root = dir.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(dir.path(), Some(NOBODY), None).unwrap();
        }
        let config = format!("host=127.0.0.1 port={port} user=test dbname=postgres");
        let postgres = Self { dir, is_root, config: config.parse().unwrap() };
        postgres.run("initdb", &["--username=test", "--auth=trust", "--no-sync", "--no-locale"]);
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n\
             fsync = off\ndeadlock_timeout = 20ms\nshared_buffers = 16MB\n"
        );
        std::fs::write(postgres.dir.path().join("data/postgresql.conf"), settings).unwrap();
        postgres.run("pg_ctl", &["start", "--log=log"]);
        let schema = format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, cents int);
             INSERT INTO accounts SELECT generate_series(0, {accounts} - 1), 0;
             CREATE TABLE transfers (id int)"
        );
        postgres.connect().await.unwrap().batch_execute(&schema).await.unwrap();
        postgres
    }

    fn run(&self, program: &str, args: &[&str]) {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.dir).env("PGDATA", self.dir.path().join("data"));
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output().unwrap();
        assert!(output.status.success() || std::thread::panicking(), "{output:?}");
    }

    async fn connect(&self) -> Result<Client, Error> {
        let (client, connection) = self.config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Makes `count` transfers on `tasks` connections. Returns each one's id and result.
    async fn transfer(
        &self,
        retrier: &Retrier<Error>,
        (tasks, count, accounts): (usize, i32, i32),
        next: &Arc<AtomicI32>,
    ) -> Vec<(i32, Result<(), Failed<Error>>)> {
        let mut running = Vec::new();
        for client in join_all((0..tasks).map(|_| self.connect())).await {
            let (retrier, config, next) = (retrier.clone(), self.config.clone(), next.clone());
            let mut bank = Bank { retrier, config, client: client.unwrap() };
            running.push(tokio::spawn(async move {
                let mut results = Vec::new();
                while let Some(id) = Some(next.fetch_add(1, SeqCst)).filter(|&id| id < count) {
                    let (from, to) = (id % accounts, (id + 1) % accounts);
                    results.push((id, bank.transfer(id, from, to).await));
                }
                results
            }));
        }
        join_all(running).await.into_iter().flat_map(Result::unwrap).collect()
    }

    /// How often each transfer was applied.
    async fn ledger(&self) -> HashMap<i32, i64> {
        let query = "SELECT id, count(*) FROM transfers GROUP BY id";
        let rows = self.connect().await.unwrap().query(query, &[]).await.unwrap();
        rows.iter().map(|row| (row.get(0), row.get(1))).collect()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}

const POLICY: Policy = Policy::new().max_attempts(30).backoff(Backoff::exponential(millis(5), 2.0));

#[tokio::test(flavor = "multi_thread")]
async fn transfers_that_conflict_all_commit_and_leave_the_budget_full() {
    let (postgres, conflicts) = (Postgres::with_accounts(3).await, Arc::new(AtomicI32::new(0)));
    let counter = conflicts.clone();
    let retrier = retrier(POLICY.max_delay(secs(1))).on_retry(move |retry| {
        counter.fetch_add(i32::from(retry.failure().kind() == Kind::Conflict), SeqCst);
    });
    let results = postgres.transfer(&retrier, (32, 640, 3), &Arc::default()).await;
    assert!(results.iter().all(|(_, result)| result.is_ok()));
    assert_eq!(postgres.ledger().await, HashMap::from_iter((0..640).map(|id| (id, 1))));
    println!("{conflicts:?} conflicts");
    assert!(conflicts.load(SeqCst) > 0 && retrier.get_budget().unwrap().tokens() == 10.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn through_kills_slow_commits_and_a_restart_no_transfer_is_doubled_or_misreported() {
    let (postgres, next) = (Postgres::with_accounts(500).await, Arc::new(AtomicI32::new(0)));
    // Some commits outlast the attempt's timeout, and more are slow enough to be killed.
    let slow_commits = "
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(CASE WHEN NEW.id % 250 = 0 THEN 1.2 ELSE 0.03 END); RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON transfers DEFERRABLE INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.id % 10 = 0) EXECUTE FUNCTION dawdle()";
    postgres.connect().await.unwrap().batch_execute(slow_commits).await.unwrap();
    let retrier = retrier(POLICY.max_delay(secs(1)).attempt_timeout(secs(1)));
    let harass = async {
        let kill = "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity
                    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
                    ORDER BY random() LIMIT 1) AS victim";
        for at in (50..3500).step_by(50) {
            while next.load(SeqCst) < at {
                sleep(millis(2)).await;
            }
            if at == 2500 {
                let restart = ["restart", "--mode=immediate", "--log=log"];
                tokio::task::block_in_place(|| postgres.run("pg_ctl", &restart));
            } else {
                postgres.connect().await.unwrap().batch_execute(kill).await.unwrap();
            }
        }
    };
    let (results, ()) = tokio::join!(postgres.transfer(&retrier, (16, 5000, 500), &next), harass);
    // A commit whose caller has gone may still be under way.
    sleep(secs(2)).await;
    let (ledger, mut unknown) = (postgres.ledger().await, [0; 2]);
    for (id, result) in &results {
        let applied = ledger.get(id).copied().unwrap_or(0);
        match result {
            Ok(()) => assert_eq!(applied, 1, "{id}"),
            Err(failed) if failed.may_have_applied() => unknown[applied as usize] += 1,
            Err(failed) => panic!("{id} was given up, and applied {applied} times: {failed:?}"),
        }
    }
    println!("unknown outcomes: {} not applied, {} applied", unknown[0], unknown[1]);
    assert!(results.len() == 5000 && unknown[0] > 0 && unknown[1] > 0);
}
