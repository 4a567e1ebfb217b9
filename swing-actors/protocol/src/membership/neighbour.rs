//! A run's members, as an app's services see them.

use super::{Link, Member, StreamInfo, View};
use crate::{
    ids::{DeviceId, Incarnation},
    topology::NodeKind,
};

/// A member of a run, as seen from this device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// Its id.
    pub id: DeviceId,
    /// Its part in the run. A device that is given up and joins again has a new one.
    pub part: Incarnation,
    /// Its name.
    pub name: String,
    /// Whether it is the run's master.
    pub master: bool,
    /// Whether this device has a connection to it that is not suspected. True for this device.
    pub reachable: bool,
    /// Whether it has opened its inputs.
    pub ready: bool,
    /// Whether its user has told it to leave.
    pub leaving: bool,
    /// Its inputs.
    pub feeds: Vec<Feed>,
}

/// One open input of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    /// The name that its tuples carry as their origin.
    pub name: String,
    /// Whether it waits for no one.
    pub live: bool,
    /// Whether some sink has yet to see its end.
    pub flowing: bool,
    /// The names of the sinks that it leads to.
    pub sinks: Vec<String>,
}

impl Neighbour {
    /// Every member in a view, in the order of joining.
    pub fn all(view: &View) -> Vec<Self> {
        let View { plan, topology, .. } = view;
        let feed = |stream: &StreamInfo| {
            let sinks = topology.of_kind(NodeKind::Sink).filter(|(id, _)| topology.paths(stream.source, *id) > 0);
            let sinks = sinks.map(|(_, sink)| sink.name.clone()).collect();
            Feed { name: stream.name.clone(), live: stream.live, flowing: stream.is_flowing(), sinks }
        };
        let neighbour = |member: &Member| Self {
            id: member.id,
            part: member.status.incarnation,
            name: member.status.name.clone(),
            master: member.id == plan.master,
            reachable: view.link(member.id) == Some(Link::Up),
            ready: !member.status.is_opening_inputs(topology),
            leaving: member.status.leaving,
            feeds: plan.streams_of(member.id).map(feed).collect(),
        };
        plan.members.iter().map(neighbour).collect()
    }
}
