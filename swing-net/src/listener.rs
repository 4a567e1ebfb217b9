//! Accepts connections, and bounds those that have not shown the code.

use std::{
    collections::{HashMap, VecDeque},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use libp2p::core::Endpoint;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::{sleep, timeout},
};

use crate::{
    DEFAULT_PORT, Event, Protocol, Refusal, Role, StartError,
    admission::{ADMISSION_TIMEOUT, Rejection, Secured},
    node::Node,
};

/// The most connections that may be awaiting admission. One more closes the oldest, so that
/// silent connections cannot keep a real device out.
pub const MAX_UNADMITTED: usize = 128;

/// Accepting fails when descriptors run out, and retrying at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A refused device keeps trying; its user need not hear of each try.
const REPORT_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// Bounds the reports in that time, whatever strangers do.
const MAX_REPORTS: usize = 64;

/// Binds the socket, and gives the address that it got.
pub(crate) fn bind(listen: Option<SocketAddr>, role: Role) -> Result<(TcpListener, SocketAddr), StartError> {
    let everywhere = |port| bind_to((Ipv4Addr::UNSPECIFIED, port).into());
    match (listen, role) {
        (Some(address), _) => bind_to(address),
        (None, Role::Master) => everywhere(DEFAULT_PORT).or_else(|_| everywhere(0)),
        (None, Role::Worker) => everywhere(0),
    }
}

fn bind_to(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let bound = std::net::TcpListener::bind(address).and_then(|socket| {
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        Ok((TcpListener::from_std(socket)?, address))
    });
    bound.map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => StartError::PortTaken(address),
        _ => StartError::Listen { address, cause },
    })
}

#[derive(Default)]
struct Reported(Mutex<HashMap<(IpAddr, Refusal), Instant>>);

impl Reported {
    fn is_news(&self, ip: IpAddr, reason: Refusal) -> bool {
        let mut reported = self.0.lock();
        reported.retain(|_, at| at.elapsed() < REPORT_AGAIN_AFTER);
        let is_news = reported.len() < MAX_REPORTS && !reported.contains_key(&(ip, reason));
        if is_news {
            reported.insert((ip, reason), Instant::now());
        }
        is_news
    }
}

pub(crate) async fn accept<P: Protocol>(node: Arc<Node<P>>, socket: TcpListener) {
    let mut unadmitted = VecDeque::<AbortHandle>::new();
    let reported = Arc::<Reported>::default();
    loop {
        let Ok((stream, address)) = socket.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        unadmitted.retain(|task| !task.is_finished());
        if unadmitted.len() >= MAX_UNADMITTED
            && let Some(oldest) = unadmitted.pop_front()
        {
            tracing::debug!("over the limit of {MAX_UNADMITTED} unadmitted connections");
            oldest.abort();
        }
        unadmitted.push_back(node.spawn(greet(node.clone(), stream, address, reported.clone())));
    }
}

async fn greet<P: Protocol>(node: Arc<Node<P>>, stream: TcpStream, address: SocketAddr, reported: Arc<Reported>) {
    let admission = async {
        let secured = Secured::new(&node, stream, Endpoint::Listener).await?;
        secured.admit(&node, None).await
    };
    match timeout(ADMISSION_TIMEOUT, admission).await {
        Ok(Err(Rejection::Refused { reason, role })) if reported.is_news(address.ip(), reason) => {
            node.emit(Event::Refused { address, reason, dialled: false, role }).await;
        }
        Ok(Err(rejection)) => tracing::debug!(%address, %rejection, "not admitted"),
        Ok(Ok(())) | Err(_) => {}
    }
}
