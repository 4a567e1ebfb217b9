//! libp2p request-response with every setting as it comes.

use std::{io, net::SocketAddr};

use bytes::Bytes;
use futures::{AsyncRead, AsyncWrite, StreamExt};
use libp2p::{
    Multiaddr, Swarm, SwarmBuilder,
    multiaddr::Protocol,
    noise,
    request_response::{self as rr, Message},
    swarm::SwarmEvent,
    tcp, yamux,
};
use swing_net::wire::{Frame, Response};

use crate::{Load, Outcome, Tally};

fn swarm() -> Outcome<Swarm<rr::Behaviour<Codec>>> {
    let behaviour = rr::Behaviour::with_codec(Codec, [("/echo", rr::ProtocolSupport::Full)], rr::Config::default());
    Ok(SwarmBuilder::with_new_identity()
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)?
        .with_behaviour(|_| behaviour)?
        .build())
}

pub async fn echo() -> Outcome<()> {
    let mut swarm = swarm()?;
    swarm.listen_on("/ip4/127.0.0.1/tcp/0".parse()?)?;
    loop {
        match swarm.select_next_some().await {
            SwarmEvent::NewListenAddr { mut address, .. } => {
                let Some(Protocol::Tcp(port)) = address.pop() else { continue };
                println!("127.0.0.1:{port} ");
            }
            SwarmEvent::Behaviour(rr::Event::Message {
                message: Message::Request { request, channel, .. }, ..
            }) => {
                let _ = swarm.behaviour_mut().send_response(channel, request);
            }
            _ => {}
        }
    }
}

pub async fn measure(address: SocketAddr, load: Load) -> Outcome<f64> {
    let mut swarm = swarm()?;
    swarm.dial(Multiaddr::from(address.ip()).with(Protocol::Tcp(address.port())))?;
    let message = Bytes::from(vec![7; load.bytes]);
    let mut tally = Tally::start(load);
    loop {
        match swarm.select_next_some().await {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => {
                tally = Tally::start(load);
                for _ in 0..load.window {
                    swarm.behaviour_mut().send_request(&peer_id, message.clone());
                }
            }
            SwarmEvent::Behaviour(rr::Event::Message { peer, .. }) => {
                if !tally.count_and_go_on() {
                    return Ok(tally.per_second());
                }
                swarm.behaviour_mut().send_request(&peer, message.clone());
            }
            SwarmEvent::Behaviour(rr::Event::OutboundFailure { error, .. }) => return Err(error.into()),
            SwarmEvent::OutgoingConnectionError { error, .. } => return Err(error.into()),
            _ => {}
        }
    }
}

#[derive(Clone)]
struct Codec;

type Name = &'static str;

impl rr::Codec for Codec {
    type Protocol = Name;
    type Request = Bytes;
    type Response = Bytes;

    async fn read_request<T: AsyncRead + Unpin + Send>(&mut self, _: &Name, io: &mut T) -> io::Result<Bytes> {
        Frame::read(io).await?.and_then(Response::from).map(|(_, body)| body.into_bytes()).map_err(io::Error::other)
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(&mut self, name: &Name, io: &mut T) -> io::Result<Bytes> {
        self.read_request(name, io).await
    }

    async fn write_request<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &Name,
        io: &mut T,
        bytes: Bytes,
    ) -> io::Result<()> {
        Frame::from(Ok((Bytes::new(), bytes.into()))).write(io).await
    }

    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        name: &Name,
        io: &mut T,
        bytes: Bytes,
    ) -> io::Result<()> {
        self.write_request(name, io, bytes).await
    }
}
