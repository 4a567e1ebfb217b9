//! What a master tells its workers of a graph file: nodes, edges, and fingerprints in place of commands.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use swing_actors::graph::NodeKind;

use super::{
    keying::{Extent, Keying},
    program_unit::Protocol,
};
use crate::code::{Digest, Fingerprint, Loaded};

/// The digest of every app in Python, whose graph is compared as part of its script.
pub(super) const PYTHON_APP: Digest = [0; 2];

/// A graph, as every device wires it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    pub(super) rate: Option<f64>,
    pub(super) span: Option<Duration>,
    /// Each comes after those that feed it.
    pub(super) nodes: Vec<Node>,
    /// Of the nodes, edges and commands, as the file gives them.
    pub(super) digest: Digest,
    /// What an app in Python read on the master.
    pub(super) loaded: Loaded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    pub name: String,
    pub from: Vec<usize>,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// Parts of different kinds may share a name.
    Part {
        kind: NodeKind,
        part: String,
        params: Bytes,
    },
    /// A program that each device's own user offers.
    Program {
        protocol: Protocol,
        role: Role,
        pure: bool,
        /// That of the master's program, if it has one.
        code: Option<Fingerprint>,
    },
    Join,
    Windows(Extent, Keying),
}

/// What a program is in its graph.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Role {
    /// It is started for each `--input`.
    Source,
    /// It is started once, on the master.
    MasterSource,
    /// With the most tuples that it takes at once, if it asks for batches.
    Stateless(Option<u16>),
    Fold(Keying),
    Stateful,
    PerSource,
    Sink,
}
