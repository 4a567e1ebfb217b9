//! The worker's end of the network: it turns devices into peers, and messages into what the network carries.

use std::time::{Duration, SystemTime};

use actix::Recipient;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use swing_net::{Body, PeerId, RequestError, Role};
use swing_protocol::{
    event::Event,
    ids::{DeviceId, RunId},
    machine::worker::Input,
    membership::Contact,
    report::RunObservation,
    wire::{Note, Request, Response},
};

use super::driver::Post;

pub(crate) type Net = swing_net::Net<Wire>;
pub(super) type Responder = swing_net::Responder<Wire>;

/// What devices say to each other. A change in it needs a new [`swing_net::PROTOCOL_VERSION`].
pub(crate) struct Wire;

impl swing_net::Protocol for Wire {
    type Request = Question;
    type Response = Answer;
    type Notice = (RunId, Note);
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(crate) enum Question {
    Work(Request),
    Observe(RunId),
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(crate) enum Answer {
    Work(Response),
    Observation(Option<Box<RunObservation>>),
}

/// What the worker is to do about something that the network has brought.
pub(super) enum Heard {
    Input(Input),
    /// A link has opened to a master, which the user is told of.
    Master(Input, Event),
    Event(Event),
    Observe(RunId, Responder),
}

pub(super) struct Network {
    pub(super) net: Net,
    worker: Recipient<Post<Input>>,
    connected: FxHashMap<DeviceId, PeerId>,
    dialled: FxHashMap<DeviceId, PeerId>,
    watched: FxHashSet<DeviceId>,
    responders: FxHashMap<(DeviceId, u64), (RunId, Responders)>,
}

/// A request that was sent again may be open twice.
type Responders = SmallVec<[Responder; 1]>;

/// A peer's id is drawn from a fresh key, so its last bytes are as good as random.
pub(super) fn device_id(peer: PeerId) -> DeviceId {
    DeviceId(peer.to_bytes().iter().rev().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)))
}

pub(super) fn time_of_day() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Network {
    pub(super) fn new(net: Net, worker: Recipient<Post<Input>>) -> Self {
        let (connected, dialled, watched, responders) = Default::default();
        Self { net, worker, connected, dialled, watched, responders }
    }

    pub(super) fn peer(&self, device: DeviceId) -> Option<PeerId> {
        self.connected.get(&device).copied()
    }

    pub(super) fn hear(&mut self, event: swing_net::Event<Wire>) -> Heard {
        use swing_net::Event as Came;
        Heard::Input(match event {
            Came::Request { peer, request: Question::Work(mut request), body, responder } => {
                let (from, run) = (device_id(peer), request.work.run);
                request.tuples_mut().set_body(body);
                self.responders.entry((from, request.id)).or_insert_with(|| (run, SmallVec::new())).1.push(responder);
                Input::Request(from, request, transit(&self.net, peer))
            }
            Came::Request { request: Question::Observe(run), responder, .. } => return Heard::Observe(run, responder),
            Came::Notice { peer, notice: (run, note) } => Input::Note(device_id(peer), run, note),
            Came::Up { peer, role, address, addresses } => {
                let (device, is_master) = (device_id(peer), role == Role::Master);
                self.connected.insert(device, peer);
                self.net.watch(peer, self.watched.contains(&device));
                let up = Input::Up { device, is_master, contact: Contact { peer: peer.to_bytes().into(), addresses } };
                return if is_master { Heard::Master(up, Event::MasterFound { address }) } else { Heard::Input(up) };
            }
            Came::Suspected(peer) => Input::Suspected(device_id(peer), true),
            Came::Recovered(peer) => Input::Suspected(device_id(peer), false),
            Came::Down(peer) => {
                let device = device_id(peer);
                self.connected.remove(&device);
                self.responders.retain(|(from, _), _| *from != device);
                self.net.watch(peer, false);
                Input::Down(device, time_of_day())
            }
            Came::Refused { address, reason, dialled, role } => {
                let (certain, by_master) = (dialled && reason.is_permanent(), role == Role::Master);
                return Heard::Event(Event::Refused { reason: format!("{address}: {reason}"), certain, by_master });
            }
        })
    }

    /// The error is one that trying again would not mend.
    pub(super) fn notify(&self, to: DeviceId, run: RunId, note: Note) -> Result<(), String> {
        match self.peer(to).map(|peer| self.net.notify(peer, (run, note))) {
            Some(Err(error @ (RequestError::TooLarge(_) | RequestError::Malformed(_)))) => Err(error.to_string()),
            _ => Ok(()),
        }
    }

    pub(super) fn request(&self, to: DeviceId, mut request: Request) {
        let Some(peer) = self.peer(to) else { return };
        let (id, body) = (request.id, Body::of(&request.tuples_mut().take_body()));
        let asked = self.net.request(peer, Question::Work(request), body);
        let (net, worker) = (self.net.clone(), self.worker.clone());
        actix::spawn(async move {
            let response = match asked.await {
                Ok((Answer::Work(mut response), body)) => {
                    if let Some(tuples) = response.tuples_mut() {
                        tuples.set_body(body);
                    }
                    Ok(response)
                }
                Ok((Answer::Observation(_), _)) => Err("a device has answered another question".into()),
                // The worker hears that the link has closed, and asks again on the next.
                Err(RequestError::Disconnected) => return,
                Err(RequestError::Busy) => Ok(Response::NotReady),
                Err(RequestError::Unanswered) => Ok(Response::Lost),
                Err(error) => Err(error.to_string()),
            };
            worker.do_send(Post(Input::Response(to, id, response, transit(&net, peer))));
        });
    }

    pub(super) fn respond(&mut self, to: DeviceId, id: u64, mut response: Response) {
        let Some((_, mut responders)) = self.responders.remove(&(to, id)) else { return };
        let body = response.tuples_mut().map(|tuples| Body::of(&tuples.take_body())).unwrap_or_default();
        let last = responders.pop();
        responders.into_iter().for_each(|responder| responder.respond(Answer::Work(response.clone()), body.clone()));
        if let Some(responder) = last {
            responder.respond(Answer::Work(response), body);
        }
    }

    /// Lets go of the requests that a run's supervisor did not live to answer.
    pub(super) fn abandon(&mut self, run: RunId) {
        self.responders.retain(|_, (of, _)| *of != run);
    }

    pub(super) fn dial(&mut self, device: DeviceId, contact: Option<Contact>) {
        match contact.and_then(|contact| Some((PeerId::from_bytes(&contact.peer).ok()?, contact.addresses))) {
            Some((peer, addresses)) => {
                self.dialled.insert(device, peer);
                self.net.keep_connected(peer, addresses);
            }
            None => self.dialled.remove(&device).into_iter().for_each(|peer| self.net.forget(peer)),
        }
    }

    pub(super) fn watch(&mut self, device: DeviceId, closely: bool) {
        _ = if closely { self.watched.insert(device) } else { self.watched.remove(&device) };
        self.peer(device).into_iter().for_each(|peer| self.net.watch(peer, closely));
    }
}

/// How long a message from a peer is on its way.
fn transit(net: &Net, peer: PeerId) -> Duration {
    net.round_trip(peer).unwrap_or_default() / 2
}
