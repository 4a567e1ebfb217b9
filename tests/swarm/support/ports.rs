//! Ports on loopback at which nothing is served.

use std::{
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
};

/// The address of a server that hangs up on everyone.
pub fn hanging_up() -> SocketAddr {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    thread::spawn(move || server.incoming().for_each(drop));
    address
}

/// A port that this test holds, at which nothing listens: the near end of a connection to itself.
pub struct ClosedPort {
    stream: TcpStream,
    _listener: TcpListener,
}

impl ClosedPort {
    /// Takes a free one.
    pub fn take() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { stream: TcpStream::connect(listener.local_addr().unwrap()).unwrap(), _listener: listener }
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        self.stream.local_addr().unwrap().to_string()
    }
}

/// An address that was free just now, for a server that must come back at the same one.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
