//! Devices to test with, and a relay that can stall or cut what runs between them.

use std::{io, net::SocketAddr, time::Duration};

use swing_net::{Code, Config, Event, Net, PeerId, Protocol, Responder, Role};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Talk;

impl Protocol for Talk {
    type Request = u32;
    type Response = u32;
    type Notice = u32;
}

pub struct Device<P: Protocol = Talk> {
    pub net: Net<P>,
    pub events: mpsc::Receiver<Event<P>>,
    pub cache: TempDir,
}

pub fn config(code: &Code, role: Role, masters: &[SocketAddr]) -> Config {
    Config {
        code: code.clone(),
        role,
        listen: Some("127.0.0.1:0".parse().unwrap()),
        mdns: false,
        masters: masters.iter().map(|&address| address.into()).collect(),
        cache_dir: Default::default(),
    }
}

impl<P: Protocol> Device<P> {
    pub fn start(mut config: Config) -> Self {
        let cache = tempfile::tempdir().unwrap();
        config.cache_dir = cache.path().join("files");
        let (net, events) = swing_net::start(config).unwrap();
        Self { net, events, cache }
    }

    pub fn id(&self) -> PeerId {
        self.net.id()
    }

    pub fn address(&self) -> SocketAddr {
        self.net.addresses()[0]
    }

    pub async fn any_event(&mut self) -> Event<P> {
        let event = tokio::time::timeout(PATIENCE, self.events.recv()).await;
        event.expect("no event came").unwrap()
    }

    /// The next event but for suspicions, which a loaded machine may raise at any time.
    pub async fn event(&mut self) -> Event<P> {
        loop {
            match self.any_event().await {
                Event::Suspected(_) | Event::Recovered(_) => {}
                event => return event,
            }
        }
    }

    pub async fn up(&mut self) -> PeerId {
        let Event::Up { peer, .. } = self.event().await else { panic!("expected Up") };
        peer
    }

    pub async fn down(&mut self) -> PeerId {
        let Event::Down(peer) = self.event().await else { panic!("expected Down") };
        peer
    }

    pub async fn notice(&mut self) -> P::Notice {
        let Event::Notice { notice, .. } = self.event().await else { panic!("expected a notice") };
        notice
    }

    pub async fn request(&mut self) -> (P::Request, bytes::Bytes, Responder<P>) {
        let Event::Request { request, body, responder, .. } = self.event().await else { panic!("expected a request") };
        (request, body, responder)
    }
}

pub fn master(code: &Code) -> Device {
    Device::start(config(code, Role::Master, &[]))
}

pub fn worker(code: &Code, masters: &[SocketAddr]) -> Device {
    Device::start(config(code, Role::Worker, masters))
}

/// A master and a worker that have both seen `Up`.
pub async fn pair() -> (Device, Device) {
    let code = Code::generate();
    let mut master = master(&code);
    let mut worker = worker(&code, &[master.address()]);
    assert_eq!((master.up().await, worker.up().await), (worker.id(), master.id()));
    (master, worker)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    Stalled,
    /// The dialler's end of each open connection is closed, and the listener is not told.
    HalfCut,
}

pub async fn relay(to: SocketAddr) -> (SocketAddr, watch::Sender<Flow>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (control, flow) = watch::channel(Flow::Open);
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(forward(near, TcpStream::connect(to).await.unwrap(), flow.clone()));
        }
    });
    (address, control)
}

async fn forward(mut near: TcpStream, mut far: TcpStream, mut flow: watch::Receiver<Flow>) {
    let mut stalled = *flow.borrow_and_update() == Flow::Stalled;
    let mut copy = Box::pin(tokio::io::copy_bidirectional(&mut near, &mut far));
    loop {
        tokio::select! {
            _ = &mut copy, if !stalled => return,
            changed = flow.changed() => match changed.map(|()| *flow.borrow()) {
                Ok(Flow::HalfCut) | Err(_) => break,
                Ok(now) => stalled = now == Flow::Stalled,
            }
        }
    }
    drop(copy);
    drop(near);
    std::future::pending().await
}

/// A relay for one connection that carries 100 kbit/s each way.
pub async fn slow_relay(to: SocketAddr) -> SocketAddr {
    async fn trickle(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut packet = [0; 1250];
        while let len @ 1.. = from.read(&mut packet).await? {
            tokio::time::sleep(Duration::from_micros(80) * len as u32).await;
            to.write_all(&packet[..len]).await?;
        }
        Ok(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (near, far) = (listener.accept().await?.0.into_split(), TcpStream::connect(to).await?.into_split());
        tokio::try_join!(trickle(near.0, far.1), trickle(far.0, near.1))
    });
    address
}
