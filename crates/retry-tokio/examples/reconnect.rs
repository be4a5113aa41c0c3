//! Reads numbers from a server that is killed and restarted twice. None is lost or repeated.
//!
//! `cargo run -p retry-tokio --example reconnect`

use std::io;
use std::net::SocketAddr;
use std::pin::pin;

use futures_util::{Stream, StreamExt, stream};
use retry_tokio::{Backoff, Policy, classify_io, millis, retrier, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

const POLICY: Policy = Policy::new()
    .unlimited_attempts()
    .backoff(Backoff::exponential(millis(50), 2.0))
    .deadline(secs(30));

/// Asks for the numbers after `last`.
async fn subscribe(
    address: SocketAddr,
    last: Option<u32>,
) -> io::Result<impl Stream<Item = io::Result<u32>>> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_u32(last.unwrap_or(0)).await?;
    Ok(stream::unfold(socket, async |mut socket| Some((socket.read_u32().await, socket))))
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let mut server = tokio::spawn(serve(listener));

    let retrier = retrier(POLICY).classify(classify_io).on_retry(|retry| println!("{retry}"));
    let mut numbers = pin!(retrier.reconnect(|last| subscribe(address, last), |&number| number));

    for expected in 1..=30 {
        let number = numbers.next().await.transpose()?;
        println!("{number:?}");
        assert_eq!(number, Some(expected));
        if expected % 10 == 0 {
            server.abort();
            server = tokio::spawn(async move {
                sleep(millis(150)).await;
                serve(TcpListener::bind(address).await?).await
            });
        }
    }
    Ok(())
}

async fn serve(listener: TcpListener) -> io::Result<()> {
    let (mut socket, _) = listener.accept().await?;
    for number in socket.read_u32().await? + 1.. {
        socket.write_u32(number).await?;
        sleep(millis(5)).await;
    }
    Ok(())
}

#[test]
fn no_number_is_lost_or_repeated() -> io::Result<()> {
    main()
}
