//! The table of links: at most one for each peer.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{MAX_PEERS, PeerId, exchange, link::Link, socket::SocketInfo};

/// Time enough for both ends to learn of a new link. Until then, one end may not have it yet.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// What one end of a new connection has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Unlinked,
    /// A link to the same peer that began about when this connection did: the dials crossed.
    JustLinked,
    /// An older link to the same peer.
    Linked,
    /// As many links to others as it may have.
    Full,
}

impl Standing {
    /// Whether the connection becomes a link. An older link that only one end has is dead.
    pub fn admits(self, other: Self) -> bool {
        matches!((self, other), (Self::Unlinked, Self::Unlinked | Self::Linked) | (Self::Linked, Self::Unlinked))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Links(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    links: HashMap<PeerId, Arc<Link>>,
    watched: HashSet<PeerId>,
}

/// A link's place in the table, given up when dropped.
pub(crate) struct Seat {
    pub link: Arc<Link>,
    pub queues: Option<exchange::Queues>,
    /// The link that this one replaces, whose `Down` must come before this one's `Up`.
    pub previous: Option<Arc<Link>>,
    table: Links,
}

impl Links {
    pub fn get(&self, peer: PeerId) -> Option<Arc<Link>> {
        self.0.lock().links.get(&peer).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Link>> {
        self.0.lock().links.values().cloned().collect()
    }

    pub fn standing(&self, peer: PeerId, socket: &SocketInfo) -> Standing {
        let table = self.0.lock();
        match table.links.get(&peer) {
            Some(old) if socket.opened < old.began + SETTLING_TIME => Standing::JustLinked,
            Some(_) => Standing::Linked,
            None if table.links.len() >= MAX_PEERS => Standing::Full,
            None => Standing::Unlinked,
        }
    }

    /// Makes the peer's link, closing any that it had.
    pub fn seat(&self, peer: PeerId, socket: &SocketInfo) -> Seat {
        let (link, queues) = Link::new(peer, socket.clone());
        let mut table = self.0.lock();
        link.watch(table.watched.contains(&peer));
        let previous = table.links.insert(peer, link.clone());
        if let Some(previous) = &previous {
            previous.close();
        }
        Seat { link, queues: Some(queues), previous, table: self.clone() }
    }

    /// The wish outlasts a link, in case the peer comes back.
    pub fn watch(&self, peer: PeerId, closely: bool) {
        let Table { links, watched } = &mut *self.0.lock();
        if watched.len() >= 2 * MAX_PEERS {
            watched.retain(|peer| links.contains_key(peer));
        }
        if closely {
            watched.insert(peer);
        } else {
            watched.remove(&peer);
        }
        if let Some(link) = links.get(&peer) {
            link.watch(closely);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let links = &mut self.table.0.lock().links;
        let current = links.get(&self.link.peer);
        if current.is_some_and(|current| Arc::ptr_eq(current, &self.link)) {
            links.remove(&self.link.peer);
        }
        self.link.mark_gone();
    }
}
