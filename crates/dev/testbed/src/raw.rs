//! Servers that speak in bytes: proxies, relays that do damage, and broken peers.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// A TCP server on loopback. Dropping it closes every connection.
pub struct RawServer {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl RawServer {
    /// `serve` gets each connection, after the number of those before it.
    pub async fn start<F>(serve: impl Fn(usize, TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address");
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(connections.len(), stream));
            }
        });
        Self { address, task }
    }

    /// Answers each read of a connection with the next of its script's replies. It then closes the
    /// connection, or with the last script joins it to `upstream`.
    pub async fn scripted(scripts: Vec<Vec<&'static [u8]>>, upstream: SocketAddr) -> Self {
        Self::start(move |index, mut stream| {
            let is_last = index + 1 >= scripts.len();
            let script = scripts[index.min(scripts.len() - 1)].clone();
            async move {
                for reply in script {
                    let _ = stream.read(&mut [0; 8192]).await?;
                    stream.write_all(reply).await?;
                }
                if is_last { relay(stream, upstream, [None; 2]).await } else { Ok(()) }
            }
        })
        .await
    }
}

impl Drop for RawServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Joins `client` to `upstream`, and flips the byte at each given offset: to the server, and from it.
pub async fn relay(
    mut client: TcpStream,
    upstream: SocketAddr,
    damage: [Option<usize>; 2],
) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (up, down) = tokio::join!(
        copy(from_client, to_server, damage[0]),
        copy(from_server, to_client, damage[1])
    );
    up.and(down)
}

async fn copy(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    damage: Option<usize>,
) -> io::Result<()> {
    let (mut buffer, mut offset) = (vec![0; 1 << 14], 0);
    while let length @ 1.. = from.read(&mut buffer).await? {
        if let Some(byte) = damage.and_then(|at| buffer[..length].get_mut(at.checked_sub(offset)?))
        {
            *byte = !*byte;
        }
        to.write_all(&buffer[..length]).await?;
        offset += length;
    }
    to.shutdown().await
}
