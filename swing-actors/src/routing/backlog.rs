//! The tuples that a router holds: those that wait, oldest first, and those in flight.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::Ticket;
use super::health::History;
use crate::ids::{Key, StreamId};

/// Names a held tuple. It names nothing once that tuple is forgotten, even if its key returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle {
    cell: u32,
    generation: u32,
}

pub(super) struct Held<T> {
    pub ticket: Ticket,
    pub tuple: T,
    /// How many requests carry it now. With none, it waits.
    pub carriers: u8,
    /// It was sent before, and failed or was lost.
    pub retry: bool,
    pub history: Option<Box<History>>,
}

struct Cell<T> {
    generation: u32,
    held: Option<Held<T>>,
}

type Place = (Instant, u64, Handle);

pub(super) struct Backlog<T> {
    cells: Vec<Cell<T>>,
    free: Vec<u32>,
    by_key: FxHashMap<Key, Handle>,
    floors: FxHashMap<StreamId, u64>,
    /// Nearly all tuples arrive in order, and so never pay for the heap.
    in_order: VecDeque<Place>,
    stragglers: BinaryHeap<Reverse<Place>>,
    waiting: usize,
}

impl<T> Backlog<T> {
    pub fn new() -> Self {
        Self {
            cells: Vec::new(),
            free: Vec::new(),
            by_key: FxHashMap::default(),
            floors: FxHashMap::default(),
            in_order: VecDeque::new(),
            stragglers: BinaryHeap::new(),
            waiting: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn holds(&self, key: Key) -> bool {
        !self.is_released(key) && self.by_key.contains_key(&key)
    }

    pub fn is_released(&self, key: Key) -> bool {
        self.floors.get(&key.stream).is_some_and(|&f| key.seq < f)
    }

    /// Adds a waiting tuple, unless it is already held or released.
    pub fn insert(&mut self, ticket: Ticket, tuple: T) -> bool {
        if self.is_released(ticket.key) {
            return false;
        }
        let Entry::Vacant(entry) = self.by_key.entry(ticket.key) else {
            return false;
        };
        let index = self.free.pop().unwrap_or_else(|| {
            self.cells.push(Cell { generation: 0, held: None });
            (self.cells.len() - 1) as u32
        });
        let cell = &mut self.cells[index as usize];
        let handle = *entry.insert(Handle { cell: index, generation: cell.generation });
        cell.held = Some(Held { ticket, tuple, carriers: 0, retry: false, history: None });
        self.enqueue((ticket.born, ticket.key.seq, handle));
        true
    }

    pub fn get(&self, handle: Handle) -> Option<&Held<T>> {
        let cell = &self.cells[handle.cell as usize];
        cell.held.as_ref().filter(|_| cell.generation == handle.generation)
    }

    pub fn get_mut(&mut self, handle: Handle) -> Option<&mut Held<T>> {
        let cell = &mut self.cells[handle.cell as usize];
        cell.held.as_mut().filter(|_| cell.generation == handle.generation)
    }

    /// Forgets a tuple that is not in the queue.
    pub fn remove(&mut self, handle: Handle) -> Option<Held<T>> {
        let cell = &mut self.cells[handle.cell as usize];
        let held = cell.held.take_if(|_| cell.generation == handle.generation)?;
        cell.generation = cell.generation.wrapping_add(1);
        self.free.push(handle.cell);
        self.by_key.remove(&held.ticket.key);
        Some(held)
    }

    /// The oldest waiting tuple.
    pub fn front(&self) -> Option<&Held<T>> {
        let (_, _, handle) = match self.straggler_is_first() {
            true => self.stragglers.peek()?.0,
            false => *self.in_order.front()?,
        };
        self.get(handle)
    }

    /// Takes the oldest tuple out of the queue. It stays held.
    pub fn pop(&mut self) -> Option<Handle> {
        let (_, _, handle) = match self.straggler_is_first() {
            true => self.stragglers.pop()?.0,
            false => self.in_order.pop_front()?,
        };
        self.waiting -= 1;
        Some(handle)
    }

    /// Forgets the oldest waiting tuple.
    pub fn take(&mut self) -> Option<Held<T>> {
        self.pop().and_then(|handle| self.remove(handle))
    }

    /// Puts a held tuple back in its place in the queue.
    pub fn requeue(&mut self, handle: Handle) {
        match self.get(handle).map(|held| held.ticket) {
            Some(ticket) if self.is_released(ticket.key) => drop(self.remove(handle)),
            Some(ticket) => self.enqueue((ticket.born, ticket.key.seq, handle)),
            None => {}
        }
    }

    /// Forgets the stream's tuples below `floor`: at once those at the head of the queue, and
    /// the rest when they get there, are acknowledged or are swept.
    pub fn release(&mut self, stream: StreamId, floor: u64) {
        let known = self.floors.entry(stream).or_default();
        *known = floor.max(*known);
        self.skip_released();
    }

    pub fn reopen(&mut self, stream: StreamId) {
        self.floors.remove(&stream);
    }

    pub fn skip_released(&mut self) {
        while self.front().is_some_and(|h| self.is_released(h.ticket.key)) {
            self.take();
        }
    }

    /// Forgets a tuple in flight if it has been released.
    pub fn sweep(&mut self, handle: Handle) {
        let released = |held: &Held<T>| held.carriers > 0 && self.is_released(held.ticket.key);
        if self.get(handle).is_some_and(released) {
            self.remove(handle);
        }
    }

    fn enqueue(&mut self, place: Place) {
        self.waiting += 1;
        if self.in_order.back().is_none_or(|last| *last <= place) {
            self.in_order.push_back(place);
        } else if self.in_order.front().is_some_and(|first| place <= *first) {
            self.in_order.push_front(place);
        } else {
            self.stragglers.push(Reverse(place));
        }
    }

    fn straggler_is_first(&self) -> bool {
        self.stragglers.peek().is_some_and(|late| self.in_order.front().is_none_or(|first| late.0 < *first))
    }
}
