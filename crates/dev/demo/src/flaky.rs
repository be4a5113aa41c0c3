use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Mutex;

use socket2::{Domain, Socket, Type};

/// Refuses connections until it is told to listen, leaves the first one hanging, and answers the rest.
pub struct FlakyServer {
    pub address: SocketAddr,
    socket: Mutex<Option<Socket>>,
}

impl FlakyServer {
    pub fn new() -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
        let address = socket.local_addr()?.as_socket().expect("an IP address");
        Ok(Self { address, socket: Some(socket).into() })
    }

    pub fn listen(&self) {
        let Some(socket) = self.socket.lock().expect("no panic").take() else { return };
        socket.listen(8).expect("a bound socket can listen");
        std::thread::spawn(move || {
            let listener = TcpListener::from(socket);
            let _hanging = listener.accept();
            listener.incoming().try_for_each(|stream| stream?.write_all(b"!"))
        });
    }
}
