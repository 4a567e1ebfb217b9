//! The task that owns the swarm. It never waits for the user or for a peer, so one link cannot hold up another.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    future::poll_fn,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures::StreamExt;
use libp2p::{
    PeerId, Swarm,
    core::upgrade::Version,
    request_response::{self as rr, InboundRequestId, OutboundRequestId},
    swarm::{self, ConnectionId, DialError, ListenError, SwarmEvent, dial_opts::DialOpts},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    codec::{Codec, Received},
    command::{Answer, Command, LinkId, Reply},
    timer_thread,
};
use crate::{
    Event, Protocol, Refusal,
    admission::rejection::Rejection,
    device::Device,
    link::{self, handle::Link},
    transport::{
        layers::{self, NewLinks},
        muxer::MAX_STREAMS,
        tcp::{self, Tcp},
    },
    wire::{Request, Response},
};

/// Below the 256 unacknowledged streams at which yamux stalls, with room for file chunks.
const MAX_IN_FLIGHT: usize = 192;
/// libp2p insists on timeouts, but a unit may take as long as it likes and liveness is ours.
const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// A refused device keeps trying; its user need not hear of each try.
const REPORT_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// Bounds the reports in that time, whatever strangers do.
const MAX_REPORTS: usize = 64;

type Behaviour = rr::Behaviour<Codec>;

pub(crate) async fn run<P: Protocol>(device: Arc<Device<P>>, tcp: Tcp, mut commands: mpsc::Receiver<Command>) {
    let mut task = SwarmTask::new(device, tcp);
    poll_fn(|cx| {
        loop {
            while let Poll::Ready(Some(command)) = commands.poll_recv(cx) {
                task.handle_command(command);
            }
            match task.swarm.poll_next_unpin(cx) {
                Poll::Ready(Some(event)) => task.handle_event(event),
                Poll::Ready(None) => return Poll::Ready(()),
                Poll::Pending => return Poll::Pending,
            }
        }
    })
    .await;
}

struct SwarmTask<P: Protocol> {
    device: Arc<Device<P>>,
    swarm: Swarm<Behaviour>,
    new_links: NewLinks,
    connections: HashMap<PeerId, Connection>,
    dials: HashMap<ConnectionId, oneshot::Sender<Result<PeerId, Rejection>>>,
    reported: HashMap<(IpAddr, Refusal), Instant>,
}

/// One link's requests and responses. Dropping it fails them, and lets the link report its `Down`.
struct Connection {
    id: ConnectionId,
    link: Arc<Link>,
    inbound: mpsc::Sender<(Request, Reply)>,
    /// libp2p fails the requests that are past its limit of streams, so they wait here.
    waiting: VecDeque<(Request, Answer)>,
    in_flight: HashMap<OutboundRequestId, Answer>,
    unwritten: HashSet<InboundRequestId>,
    flushes: Vec<oneshot::Sender<()>>,
}

impl<P: Protocol> SwarmTask<P> {
    fn new(device: Arc<Device<P>>, tcp: Tcp) -> Self {
        let behaviour = Behaviour::with_codec(
            Codec,
            [("/swing", rr::ProtocolSupport::Full)],
            rr::Config::default().with_request_timeout(NEVER).with_max_concurrent_streams(MAX_STREAMS),
        );
        // Lazy negotiation sends a request with its protocol's name, not a round trip later.
        let config = swarm::Config::with_tokio_executor()
            .with_substream_upgrade_protocol_override(Version::V1Lazy)
            .with_max_negotiating_inbound_streams(MAX_STREAMS)
            .with_idle_connection_timeout(NEVER);
        let new_links = NewLinks::default();
        let transport = layers::build(device.clone(), tcp, new_links.clone());
        let swarm = Swarm::new(transport, behaviour, device.identity.id, config);
        Self { device, swarm, new_links, connections: HashMap::new(), dials: HashMap::new(), reported: HashMap::new() }
    }

    /// A command for a link that has closed is dropped.
    fn handle_command(&mut self, command: Command) -> Option<()> {
        match command {
            Command::Dial(to, outcome) => {
                let options = DialOpts::unknown_peer_id().address(to).build();
                let id = options.connection_id();
                self.dials.insert(id, outcome);
                if let Err(error) = self.swarm.dial(options) {
                    self.finish_dial(id, Err(error));
                }
            }
            Command::Request(link, request, answer) => {
                let (connection, behaviour) = self.connection_of(link)?;
                if matches!(request, Request::Chunk { .. }) || connection.in_flight.len() < MAX_IN_FLIGHT {
                    connection.start(behaviour, request, answer);
                } else {
                    connection.waiting.push_back((request, answer));
                }
            }
            Command::Respond(link, id, channel, response) => {
                let (connection, behaviour) = self.connection_of(link)?;
                behaviour.send_response(channel, response).ok()?;
                connection.unwritten.insert(id);
            }
            Command::Flush(link, flush) => {
                let (connection, _) = self.connection_of(link)?;
                connection.flushes.retain(|flush| !flush.is_closed());
                connection.flushes.extend((!connection.unwritten.is_empty()).then_some(flush));
            }
        }
        Some(())
    }

    fn connection_of(&mut self, link: LinkId) -> Option<(&mut Connection, &mut Behaviour)> {
        let connection = self.connections.get_mut(&link.peer).filter(|connection| connection.link.id == link)?;
        Some((connection, self.swarm.behaviour_mut()))
    }

    fn handle_event(&mut self, event: SwarmEvent<rr::Event<Received, Response>>) {
        match event {
            SwarmEvent::Behaviour(event) => self.handle_message(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, .. } => {
                self.start_link(peer_id, connection_id);
                self.finish_dial(connection_id, Ok(peer_id));
            }
            SwarmEvent::ConnectionClosed { peer_id, cause, .. } => {
                tracing::debug!(peer = %peer_id, ?cause, "link down");
                self.connections.remove(&peer_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.finish_dial(connection_id, Err(error));
            }
            SwarmEvent::IncomingConnectionError { send_back_addr, error: ListenError::Transport(error), .. } => {
                if let Some(address) = tcp::socket_address(&send_back_addr) {
                    self.report(address, Rejection::from_transport(error));
                }
            }
            _ => {}
        }
    }

    fn start_link(&mut self, peer: PeerId, id: ConnectionId) {
        let Some((admitted, control)) = self.new_links.lock().remove(&peer) else {
            return;
        };
        let (inbound, requests) = mpsc::channel(MAX_STREAMS);
        let connection = Connection {
            id,
            link: admitted.registration.link.clone(),
            inbound,
            waiting: VecDeque::new(),
            in_flight: HashMap::new(),
            unwritten: HashSet::new(),
            flushes: Vec::new(),
        };
        self.connections.insert(peer, connection);
        self.device.spawn(link::task::run(self.device.clone(), admitted, control, requests));
    }

    fn finish_dial(&mut self, id: ConnectionId, outcome: Result<PeerId, DialError>) {
        let outcome = outcome.map_err(|error| match error {
            DialError::Transport(mut errors) if !errors.is_empty() => Rejection::from_transport(errors.remove(0).1),
            other => io::Error::other(other).into(),
        });
        if let Some(dialler) = self.dials.remove(&id) {
            let _ = dialler.send(outcome);
        }
    }

    /// Tells the user of a device that dialled this one and was refused, unless that is old news.
    fn report(&mut self, address: SocketAddr, rejection: Rejection) {
        tracing::debug!(%address, %rejection, "not admitted");
        let Rejection::Refused { reason, role, .. } = rejection else {
            return;
        };
        self.reported.retain(|_, at| at.elapsed() < REPORT_AGAIN_AFTER);
        if self.reported.len() < MAX_REPORTS && !self.reported.contains_key(&(address.ip(), reason)) {
            self.reported.insert((address.ip(), reason), Instant::now());
            let device = self.device.clone();
            let refused = Event::Refused { address, reason, dialled: false, role };
            self.device.spawn(async move { device.emit(refused).await });
        }
    }

    fn handle_message(&mut self, event: rr::Event<Received, Response>) {
        let (rr::Event::Message { peer, connection_id, .. }
        | rr::Event::OutboundFailure { peer, connection_id, .. }
        | rr::Event::InboundFailure { peer, connection_id, .. }
        | rr::Event::ResponseSent { peer, connection_id, .. }) = event;
        let Some(connection) = self.connections.get_mut(&peer).filter(|connection| connection.id == connection_id)
        else {
            return;
        };
        match event {
            rr::Event::Message { message: rr::Message::Request { request_id, request, channel }, .. } => {
                timer_thread::nap();
                let reply = Reply::new(connection.link.id, request_id, channel, self.device.swarm.clone());
                match request {
                    // The queue has room for a request on every stream.
                    Ok(request) => drop(connection.inbound.try_send((request, reply))),
                    Err(refusal) => reply.send(Err(refusal)),
                }
            }
            rr::Event::Message { message: rr::Message::Response { request_id, response }, .. } => {
                connection.finish(self.swarm.behaviour_mut(), request_id, response);
            }
            // Such as libp2p's fixed 10 s for opening a stream, if a pause falls within it. Closing the link keeps the
            // rule that a request is lost only together with a `Down`.
            rr::Event::OutboundFailure { error, .. } => {
                tracing::debug!(%peer, %error, "request failed");
                connection.link.close("a request's stream failed");
            }
            rr::Event::ResponseSent { request_id, .. } | rr::Event::InboundFailure { request_id, .. } => {
                connection.unwritten.remove(&request_id);
                if connection.unwritten.is_empty() {
                    connection.flushes.clear();
                }
            }
        }
    }
}

impl Connection {
    fn start(&mut self, behaviour: &mut Behaviour, request: Request, answer: Answer) {
        timer_thread::nap();
        self.in_flight.insert(behaviour.send_request(&self.link.id.peer, Ok(request)), answer);
    }

    fn finish(&mut self, behaviour: &mut Behaviour, id: OutboundRequestId, response: Response) {
        if let Some(answer) = self.in_flight.remove(&id) {
            let _ = answer.response.send(response);
        }
        if self.in_flight.len() < MAX_IN_FLIGHT
            && let Some((request, answer)) = self.waiting.pop_front()
        {
            self.start(behaviour, request, answer);
        }
    }
}
