use backon::{BackoffBuilder, ExponentialBuilder};
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, Config, Error, IsolationLevel::Serializable, NoTls};

pub struct Bank {
    pub config: Config,
    pub client: Client,
}

fn is_conflict(error: &Error) -> bool {
    error.code().is_some_and(|code| ["40001", "40P01"].contains(&code.code()))
}

fn is_lost(error: &Error) -> bool {
    let is_io = std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>());
    let code = error.code().map_or("", |code| code.code());
    is_io || error.is_closed() || code.starts_with("08") || code.starts_with("57P")
}

impl Bank {
    /// An error says whether the transfer may have been applied. `None` is a timeout.
    pub async fn transfer(
        &mut self,
        id: i32,
        from: i32,
        to: i32,
    ) -> Result<(), (Option<Error>, bool)> {
        let (mut delays, mut has_hung) = (ExponentialBuilder::new().with_jitter().build(), false);
        loop {
            let mut is_committing = false;
            let attempt = async {
                if has_hung {
                    // Its query would keep its locks.
                    let _ = self.client.cancel_token().cancel_query(NoTls).await;
                }
                if has_hung || self.client.is_closed() {
                    let (client, connection) = self.config.connect(NoTls).await?;
                    tokio::spawn(connection);
                    self.client = client;
                }
                let tx = self.client.build_transaction().isolation_level(Serializable);
                let tx = tx.start().await?;
                tx.execute("UPDATE accounts SET cents = cents - 1 WHERE id = $1", &[&from]).await?;
                tx.execute("UPDATE accounts SET cents = cents + 1 WHERE id = $1", &[&to]).await?;
                tx.execute("INSERT INTO transfers VALUES ($1)", &[&id]).await?;
                is_committing = true;
                tx.commit().await
            };
            let error = match timeout(Duration::from_secs(10), attempt).await {
                Ok(Ok(())) => return Ok(()),
                failed => failed.ok().and_then(Result::err),
            };
            has_hung = error.is_none();
            let is_unknown = is_committing && error.as_ref().is_none_or(is_lost);
            let may_pass = error.as_ref().is_none_or(|error| is_conflict(error) || is_lost(error));
            match delays.next().filter(|_| may_pass && !is_unknown) {
                Some(delay) => sleep(delay).await,
                None => return Err((error, is_unknown)),
            }
        }
    }
}
