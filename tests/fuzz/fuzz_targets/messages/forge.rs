//! The notes that an undisturbed run never sends, about the devices and streams of a real plan.

use std::sync::Arc;

use swing_protocol::{
    ids::NodeId,
    membership::Plan,
    routing::Policy,
    wire::{Note, PeerNote, ToMaster, ToMember},
};

pub fn forge(plan: &Arc<Plan>, kind: u8, value: u8) -> Option<Note> {
    let pick = usize::from(value);
    let member = plan.members.iter().cycle().nth(pick)?;
    let stream = || plan.streams.iter().cycle().nth(pick).map(|stream| stream.id);
    let (node, other, text) = (NodeId((value % 8).into()), NodeId((value / 32).into()), String::from("\x1b[2J"));
    Some(match kind % 17 {
        0 => Note::ToMaster(ToMaster::Declined { name: text.clone(), reason: text, for_now: value % 2 == 0 }),
        1 => Note::ToMaster(ToMaster::OtherGraph { name: text }),
        2 => Note::ToMaster(ToMaster::Inherit(plan.clone())),
        3 => Note::ToMaster(ToMaster::Stopped(None)),
        4 => Note::ToMaster(ToMaster::Warning(text)),
        5 => Note::ToMaster(ToMaster::Drain),
        6 => Note::ToMaster(ToMaster::SetPolicy(Policy::ALL[pick % Policy::ALL.len()])),
        7 => Note::ToMaster(ToMaster::Rest(member.id, value < 128)),
        8 => Note::ToMember(ToMember::Stop((value < 128).then_some(text))),
        9 => Note::ToMember(ToMember::Dismiss(member.status.incarnation, text)),
        10 => Note::ToMember(ToMember::Plan(plan.clone())),
        11 => Note::Peer(PeerNote::Full((value < 128).then_some(value.into()))),
        12 => Note::Peer(PeerNote::Ask { router: node, taker: other, stream: stream()? }),
        13 => Note::Peer(PeerNote::Received { router: node, stream: stream()?, ranges: vec![0..2, 4..value.into()] }),
        14 => Note::Peer(PeerNote::Service { index: value.into(), message: text.into() }),
        15 => Note::Peer(PeerNote::Nudge(stream()?)),
        _ => Note::Relay { from: plan.master, to: member.id, note: PeerNote::Full(None) },
    })
}
