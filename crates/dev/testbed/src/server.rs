use std::future::pending;
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::reply::{Body, BoxError, Reply, response};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    /// In the clear, by prior knowledge.
    Http2,
    /// With a self-signed certificate, and HTTP/2 by ALPN.
    Tls,
}

/// A request that the server has read.
#[derive(Clone, Debug)]
pub struct Seen {
    /// How many came before it.
    pub index: usize,
    pub method: Method,
    pub uri: Uri,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
    /// Alive until the response has been sent, or the client has gone.
    pub open: Weak<()>,
}

/// Runs on the current tokio runtime. Dropping it closes every connection.
pub struct Server {
    pub address: SocketAddr,
    pub protocol: Protocol,
    pub certificate: Option<CertificateDer<'static>>,
    state: Arc<State>,
    task: JoinHandle<()>,
}

struct State {
    handler: Box<dyn Fn(&Seen) -> Reply + Send + Sync>,
    count: AtomicUsize,
    seen: Mutex<Vec<Seen>>,
}

impl Server {
    /// An HTTP/1.1 server that gives `replies` in order, and then repeats the last.
    pub fn script(replies: impl Into<Vec<Reply>>) -> Self {
        Self::script_on(Protocol::Http1, replies)
    }

    pub fn script_on(protocol: Protocol, replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::start(protocol, move |seen| replies[seen.index.min(replies.len() - 1)].clone())
    }

    pub fn start(
        protocol: Protocol,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::start_at(closed_port(), protocol, handler)
    }

    /// Begins to listen on a port from [`closed_port`].
    pub fn start_at(
        (socket, address): (Socket, SocketAddr),
        protocol: Protocol,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        socket.listen(1024).and_then(|()| socket.set_nonblocking(true)).expect("a listener");
        let listener = TcpListener::from_std(socket.into()).expect("a tokio runtime");
        let (certificate, tls) = (protocol == Protocol::Tls).then(self_signed).unzip();
        let state =
            Arc::new(State { handler: Box::new(handler), count: 0.into(), seen: Mutex::default() });
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, tls.clone(), shared.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, protocol, certificate, state, task }
    }

    pub fn url(&self, path: &str) -> String {
        let scheme = if self.protocol == Protocol::Tls { "https" } else { "http" };
        format!("{scheme}://{}{path}", self.address)
    }

    /// How many requests it has read.
    pub fn count(&self) -> usize {
        self.state.count.load(Ordering::SeqCst)
    }

    /// The first thousand requests.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().expect("no panic").clone()
    }

    /// Waits until it has read `count` requests.
    pub async fn until_seen(&self, count: usize) {
        while self.count() < count {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A loopback port that refuses connections for as long as the socket is kept.
pub fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).expect("a free port");
    let address = socket.local_addr().ok().and_then(|address| address.as_socket());
    (socket, address.expect("an address"))
}

fn self_signed() -> (CertificateDer<'static>, TlsAcceptor) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .expect("TLS versions")
    .with_no_client_auth();
    let mut config = config.with_single_cert(vec![made.cert.der().clone()], key).expect("a key");
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (made.cert.der().clone(), Arc::new(config).into())
}

/// A second handle on a connection, for misbehaving beneath hyper.
struct Wire {
    socket: Socket,
    drop_connection: Notify,
}

async fn serve(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    state: Arc<State>,
) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let wire = Arc::new(Wire {
        socket: SockRef::from(&stream).try_clone()?,
        drop_connection: Notify::new(),
    });
    let service = service_fn(|request| answer(request, state.clone(), wire.clone()));
    let http = auto::Builder::new(TokioExecutor::new());
    let connection = async {
        match tls {
            Some(tls) => {
                http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await
            }
            None => http.serve_connection(TokioIo::new(stream), service).await,
        }
    };
    tokio::select! {
        result = connection => wire.socket.shutdown(Shutdown::Both).map_or(result, Ok),
        () = wire.drop_connection.notified() => Ok(()),
    }
}

async fn answer(
    request: Request<Incoming>,
    state: Arc<State>,
    wire: Arc<Wire>,
) -> Result<Response<Body>, BoxError> {
    let (http::request::Parts { method, uri, version, headers, .. }, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let index = state.count.fetch_add(1, Ordering::SeqCst);
    let open = Arc::new(());
    let seen = Seen {
        open: Arc::downgrade(&open),
        index,
        method,
        uri,
        version,
        headers,
        body,
        at: Instant::now(),
    };
    let reply = (state.handler)(&seen);
    if index < 1000 {
        state.seen.lock().expect("no panic").push(seen);
    }
    let go_away = |last: u32, code: u32| {
        [&[0, 0, 8, 7, 0, 0, 0, 0, 0][..], &last.to_be_bytes(), &code.to_be_bytes()].concat()
    };
    match reply {
        Reply::Respond { status, headers, body, ending } => {
            let response = response(status, headers, body, ending);
            return Ok(
                response.map(|body| body.map_err(move |error| (&open, error).1).boxed_unsync())
            );
        }
        Reply::Close => return Err("closed".into()),
        Reply::Refuse => return Err(h2::Error::from(h2::Reason::REFUSED_STREAM).into()),
        Reply::ResetStream => return Err(h2::Error::from(h2::Reason::NO_ERROR).into()),
        Reply::Stall => {}
        Reply::Garbage => _ = wire.socket.send(b"this is not HTTP at all\r\n\r\n")?,
        Reply::GoAway(code) => _ = wire.socket.send(&go_away(0, code))?,
        Reply::GoAwayAfter(code) => {
            wire.socket.send(&go_away(u32::MAX >> 1, code))?;
            wire.socket.shutdown(Shutdown::Write)?;
        }
        Reply::Reset => {
            wire.socket.set_linger(Some(Duration::ZERO))?;
            wire.drop_connection.notify_one();
        }
    }
    drop(wire);
    pending().await
}
