//! A tonic server on loopback, whose every method is one handler of raw messages.

#[path = "../../../retry-tonic/examples/call/raw.rs"]
mod raw;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
pub use raw::Raw;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{
    Certificate, Channel, ClientTlsConfig, Endpoint, Identity, ServerTlsConfig,
};
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

/// A struct and not an alias, since a bare `dyn` keeps the server's future from being proven `Send`.
pub struct Replies(pub BoxStream<'static, Result<Bytes, Status>>);

impl Stream for Replies {
    type Item = Result<Bytes, Status>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

/// A stream of one reply.
pub fn reply(message: impl Into<Bytes>) -> Result<Replies, Status> {
    Ok(Replies(stream::iter([Ok(message.into())]).boxed()))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub tls: bool,
    /// Each connection gets a GOAWAY after this long.
    pub connection_age: Option<Duration>,
}

/// Dropping it stops the server.
pub struct Server {
    pub address: SocketAddr,
    certificate: Option<Certificate>,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start<F>(
        options: Options,
        handler: impl Fn(Request<Streaming<Bytes>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Replies, Status>> + Send + 'static,
    {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let address = incoming.local_addr().expect("an address");
        let (mut builder, mut certificate) = (tonic::transport::Server::builder(), None);
        if options.tls {
            let made =
                rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
            let identity = Identity::from_pem(made.cert.pem(), made.signing_key.serialize_pem());
            builder = builder.tls_config(ServerTlsConfig::new().identity(identity)).expect("TLS");
            certificate = Some(Certificate::from_pem(made.cert.pem()));
        }
        if let Some(age) = options.connection_age {
            builder = builder.max_connection_age(age);
        }
        let handler = Arc::new(handler);
        let service = service_fn(move |request: http::Request<tonic::body::Body>| {
            let handler = handler.clone();
            let method = service_fn(move |request| handler(request).map(|r| r.map(Response::new)));
            let mut grpc = tonic::server::Grpc::new(Raw).max_decoding_message_size(usize::MAX);
            async move { Ok::<_, Infallible>(grpc.streaming(method, request).await) }
        });
        let serving = builder.serve_with_incoming(service, incoming.with_nodelay(Some(true)));
        Self {
            address,
            certificate,
            task: tokio::spawn(serving.map(|done| done.expect("it serves"))),
        }
    }

    pub fn channel(&self) -> Channel {
        self.channel_at(self.address)
    }

    /// A channel that trusts the server, and reaches it through `address`.
    pub fn channel_at(&self, address: SocketAddr) -> Channel {
        let scheme = if self.certificate.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}")).expect("a URL");
        if let Some(certificate) = self.certificate.clone() {
            endpoint = endpoint
                .tls_config(ClientTlsConfig::new().ca_certificate(certificate))
                .expect("TLS");
        }
        endpoint.connect_lazy()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Stands before a server, so that a test can cut its connections as a crash would.
pub struct Gate {
    pub address: SocketAddr,
    connections: Arc<Mutex<JoinSet<()>>>,
    task: JoinHandle<()>,
}

impl Gate {
    pub async fn open(address: SocketAddr, server: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await.expect("a free port");
        let address = listener.local_addr().expect("an address");
        let connections = Arc::new(Mutex::new(JoinSet::new()));
        let shared = Arc::downgrade(&connections);
        let task = tokio::spawn(async move {
            while let (Ok((mut near, _)), Some(shared)) =
                (listener.accept().await, shared.upgrade())
            {
                shared.lock().expect("no panic").spawn(async move {
                    let Ok(mut far) = TcpStream::connect(server).await else { return };
                    let _ = (near.set_nodelay(true), far.set_nodelay(true));
                    let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
                });
            }
        });
        Self { address, connections, task }
    }

    pub fn cut(&self) {
        self.connections.lock().expect("no panic").abort_all();
    }
}

/// The port then refuses connections.
impl Drop for Gate {
    fn drop(&mut self) {
        self.task.abort();
    }
}
