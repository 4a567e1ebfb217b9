//! libp2p request-response on one link, with a queue in front of its stream limit.
//!
//! Each link has a libp2p swarm of its own. A request then cannot land on a connection other than
//! the one whose `Up` its sender saw, and dropping the link drops all that belongs to it.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{AsyncRead, AsyncWrite, StreamExt};
use libp2p::{
    Multiaddr, PeerId, Swarm, Transport,
    core::{muxing::StreamMuxerBox, upgrade::Version},
    request_response::{self as rr, InboundRequestId, OutboundRequestId, ResponseChannel},
    swarm::{self, SwarmEvent},
};
use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    RequestError,
    corked::Corking,
    handover::Handover,
    wire::{Frame, Request, Response},
};

/// Below the 256 unacknowledged streams at which yamux stalls.
const MAX_IN_FLIGHT: usize = 192;
/// Both ends' requests and file chunks, and streams that are still closing.
pub(crate) const MAX_STREAMS: usize = 1024;
/// Requests that wait for a stream. The sender's credits keep it far below this.
const MAX_WAITING: usize = 8192;
/// libp2p insists on timeouts, but a unit may take as long as it likes and liveness is ours.
const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Answer = oneshot::Sender<Response>;

/// What does not wait behind the user's requests.
enum Prompt {
    Chunk(Request, Answer),
    Respond(InboundRequestId, ResponseChannel<Response>, Response),
}

#[derive(Default)]
struct Progress {
    busy: AtomicBool,
    asked: AtomicBool,
    unwritten_responses: watch::Sender<usize>,
}

/// The sending side of a link's [`Exchange`].
pub(crate) struct Requester {
    requests: mpsc::Sender<(Request, Answer)>,
    prompt: mpsc::Sender<Prompt>,
    progress: Arc<Progress>,
}

pub(crate) struct Queues {
    requests: mpsc::Receiver<(Request, Answer)>,
    prompt: mpsc::Receiver<Prompt>,
    replies: mpsc::Sender<Prompt>,
    progress: Arc<Progress>,
}

pub(crate) fn queues() -> (Requester, Queues) {
    let (requests_in, requests) = mpsc::channel(MAX_WAITING);
    let (replies, prompt) = mpsc::channel(2 * MAX_STREAMS);
    let progress = Arc::<Progress>::default();
    let requester = Requester { requests: requests_in, prompt: replies.clone(), progress: progress.clone() };
    (requester, Queues { requests, prompt, replies, progress })
}

impl Requester {
    /// Queues the request now. The future gives its response.
    pub fn send(&self, request: Request) -> impl Future<Output = Response> + use<> {
        let (answer, response) = oneshot::channel();
        self.progress.asked.store(true, Relaxed);
        let is_full = |full: bool| {
            if full { RequestError::Busy } else { RequestError::Disconnected }
        };
        let queued = match request {
            Request::Chunk { .. } => self.prompt.try_send(Prompt::Chunk(request, answer)).is_ok(),
            Request::Message { .. } => self.requests.try_send((request, answer)).is_ok(),
        };
        let failure = is_full(!queued && !self.requests.is_closed());
        async { response.await.unwrap_or(Err(failure)) }
    }

    /// Whether a request is unanswered, or one was sent since the last call.
    pub fn was_busy(&self) -> bool {
        self.progress.asked.swap(false, Relaxed) | self.progress.busy.load(Relaxed)
    }

    pub async fn responses_written(&self) {
        while self.prompt.capacity() < self.prompt.max_capacity() && !self.prompt.is_closed() {
            tokio::task::yield_now().await;
        }
        let mut unwritten = self.progress.unwritten_responses.subscribe();
        let _ = unwritten.wait_for(|&count| count == 0).await;
    }
}

/// The way back for one request. Dropping it tells the peer that there is no answer.
pub(crate) struct Reply {
    id: InboundRequestId,
    channel: Option<ResponseChannel<Response>>,
    replies: mpsc::Sender<Prompt>,
}

impl Reply {
    pub fn send(mut self, response: Response) {
        self.send_once(response);
    }

    fn send_once(&mut self, response: Response) {
        if let Some(channel) = self.channel.take() {
            // The queue holds a reply for every stream, so this fails only when the link is gone.
            let _ = self.replies.try_send(Prompt::Respond(self.id, channel, response));
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.send_once(Err(RequestError::Unanswered));
    }
}

pub(crate) struct Exchange {
    swarm: Swarm<rr::Behaviour<Codec>>,
    peer: PeerId,
    connected: bool,
    queues: Queues,
    in_flight: HashMap<OutboundRequestId, Answer>,
    unwritten: HashSet<InboundRequestId>,
}

impl Exchange {
    pub fn new(id: PeerId, peer: PeerId, muxer: StreamMuxerBox, queues: Queues) -> io::Result<Self> {
        let behaviour = rr::Behaviour::with_codec(
            Codec,
            [("/swing", rr::ProtocolSupport::Full)],
            rr::Config::default().with_request_timeout(NEVER).with_max_concurrent_streams(MAX_STREAMS),
        );
        // Lazy negotiation sends a request with its protocol's name, not a round trip later.
        let config = swarm::Config::with_tokio_executor()
            .with_substream_upgrade_protocol_override(Version::V1Lazy)
            .with_max_negotiating_inbound_streams(MAX_STREAMS)
            .with_idle_connection_timeout(NEVER);
        let mut swarm =
            Swarm::new(Handover(Some((peer, StreamMuxerBox::new(Corking(muxer))))).boxed(), behaviour, id, config);
        swarm.dial(Multiaddr::empty()).map_err(io::Error::other)?;
        Ok(Self { swarm, peer, connected: false, queues, in_flight: HashMap::new(), unwritten: HashSet::new() })
    }

    /// Drives both directions, and yields the peer's next request; `None` once it is gone.
    pub fn poll_request(&mut self, cx: &mut Context<'_>) -> Poll<Option<(Request, Reply)>> {
        loop {
            if self.connected {
                self.drain_queues(cx);
            }
            match ready!(self.swarm.poll_next_unpin(cx)) {
                Some(SwarmEvent::Behaviour(event)) => {
                    if let Some(request) = self.handle(event) {
                        return Poll::Ready(Some(request));
                    }
                }
                Some(SwarmEvent::ConnectionEstablished { .. }) => self.connected = true,
                Some(SwarmEvent::ConnectionClosed { .. }) | None => return Poll::Ready(None),
                Some(_) => {}
            }
        }
    }

    fn drain_queues(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(prompt)) = self.queues.prompt.poll_recv(cx) {
            match prompt {
                Prompt::Chunk(request, answer) => self.start(request, answer),
                Prompt::Respond(id, channel, response) => {
                    if self.swarm.behaviour_mut().send_response(channel, response).is_ok() {
                        self.unwritten.insert(id);
                    }
                }
            }
        }
        while self.in_flight.len() < MAX_IN_FLIGHT
            && let Poll::Ready(Some((request, answer))) = self.queues.requests.poll_recv(cx)
        {
            self.start(request, answer);
        }
        let Progress { busy, unwritten_responses, .. } = &*self.queues.progress;
        busy.store(!self.in_flight.is_empty(), Relaxed);
        let count = self.unwritten.len();
        unwritten_responses.send_if_modified(|old| std::mem::replace(old, count) > 0 && count == 0);
    }

    fn start(&mut self, request: Request, answer: Answer) {
        let id = self.swarm.behaviour_mut().send_request(&self.peer, Ok(request));
        self.in_flight.insert(id, answer);
    }

    fn handle(&mut self, event: rr::Event<Received, Response>) -> Option<(Request, Reply)> {
        match event {
            rr::Event::Message { message, .. } => match message {
                rr::Message::Request { request_id: id, request, channel } => {
                    let replies = self.queues.replies.clone();
                    let reply = Reply { id, channel: Some(channel), replies };
                    match request {
                        Ok(request) => return Some((request, reply)),
                        Err(refusal) => reply.send(Err(refusal)),
                    }
                }
                rr::Message::Response { request_id, response } => self.finish(request_id, response),
            },
            rr::Event::OutboundFailure { request_id, error, .. } => {
                tracing::debug!(peer = %self.peer, %error, "request failed");
                self.finish(request_id, Err(RequestError::Disconnected));
            }
            rr::Event::ResponseSent { request_id, .. } | rr::Event::InboundFailure { request_id, .. } => {
                self.unwritten.remove(&request_id);
            }
        }
        None
    }

    fn finish(&mut self, id: OutboundRequestId, response: Response) {
        if let Some(answer) = self.in_flight.remove(&id) {
            let _ = answer.send(response);
        }
    }
}

/// A request, or why it is refused.
type Received = Result<Request, RequestError>;

#[derive(Clone)]
struct Codec;

impl rr::Codec for Codec {
    type Protocol = &'static str;
    type Request = Received;
    type Response = Response;

    async fn read_request<T>(&mut self, _: &&'static str, stream: &mut T) -> io::Result<Received>
    where
        T: AsyncRead + Unpin + Send,
    {
        Ok(Frame::read(stream).await?.and_then(Request::try_from))
    }

    async fn read_response<T>(&mut self, _: &&'static str, stream: &mut T) -> io::Result<Response>
    where
        T: AsyncRead + Unpin + Send,
    {
        Ok(Frame::read(stream).await?.and_then(Response::from))
    }

    async fn write_request<T>(&mut self, _: &&'static str, stream: &mut T, request: Received) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        Frame::from(request.map_err(io::Error::other)?).write(stream).await
    }

    async fn write_response<T>(&mut self, _: &&'static str, stream: &mut T, response: Response) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        Frame::from(response).write(stream).await
    }
}
