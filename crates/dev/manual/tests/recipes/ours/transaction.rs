use retry_tokio::{Failed, Failure, Kind, Retrier, classify_sqlstate};
use tokio_postgres::{Client, Config, Error, IsolationLevel::Serializable, NoTls};

pub struct Bank {
    pub retrier: Retrier<Error>,
    pub config: Config,
    pub client: Client,
}

fn classify(error: &Error) -> Failure {
    let is_io = std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>());
    match error.code() {
        Some(code) => classify_sqlstate(code.code()),
        None if is_io || error.is_closed() => Failure::transient(Kind::Network),
        None => Failure::permanent(Kind::Client),
    }
}

impl Bank {
    pub async fn transfer(&mut self, id: i32, from: i32, to: i32) -> Result<(), Failed<Error>> {
        let mut call = self.retrier.call().classify(classify).write();
        loop {
            let has_hung = call.next_attempt().previous_kind() == Some(Kind::Timeout);
            let prepare = async {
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
                Ok(tx.commit())
            };
            if let Some(done) = call.transaction(prepare).await {
                return done;
            }
        }
    }
}
