//! Wiring folds and windows into a graph.

use std::{hash::Hash, marker::PhantomData, sync::Arc, time::Duration};

use anyhow::Result;
use swing_protocol::{state::Changes, topology::Held};

use super::{
    Labels, MAX_MICROS, Micros,
    fold::{FnFold, Fold, Folding},
    table::Table,
    windows::{Extent, Window, Windowing},
};
use crate::graph::{Fatal, Origin, Setup, Stream, Tuple};

/// A stream on its way into a fold or into windows, with each item's key and time.
///
/// ```
/// let app = swing_actors::app("tally", |graph| {
///     let words = graph.iter("words", || ["to", "be", "to"].map(String::from));
///     words.key_by(String::clone).fold("count", 0, |count, _| Ok((count + 1, [count + 1]))).print("results");
/// });
/// let rows = swing_actors::testing::output(app, Default::default(), [""; 0])?;
/// assert_eq!(rows[2]["result"], 2);
/// # Ok::<(), swing_actors::Error>(())
/// ```
#[must_use = "it must lead to a fold or to windows"]
pub struct Keyed<'g, T, K> {
    stream: Stream<'g, T>,
    labels: Labels<T, K>,
    expiry: Option<Micros>,
    lateness: Micros,
}

impl<'g, T: Tuple> Stream<'g, T> {
    /// Gives each key a state, or windows, of its own. Keys are compared as they are encoded, so they must be `Hash`,
    /// which keeps out those whose order is left to chance, such as a `HashSet`.
    pub fn key_by<K: Tuple + Hash>(&self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Keyed<'g, T, K> {
        self.try_key_by(move |item, _| Ok(key(item)))
    }

    /// The same, where the key may depend on the item's origin, and an error fails its tuple. Equal keys must be
    /// encoded alike.
    pub fn try_key_by<K: Tuple>(
        &self,
        key: impl Fn(&T, Origin) -> Result<K> + Send + Sync + 'static,
    ) -> Keyed<'g, T, K> {
        Keyed::new(self, Labels { key: Arc::new(key), time: None })
    }

    /// Takes the name of each item's input for its key.
    pub fn key_by_source(&self) -> Keyed<'g, T, String> {
        self.try_key_by(|_, origin| Ok(origin.source.into()))
    }

    /// [`Keyed::time_by`], with no key.
    pub fn time_by(&self, seconds: impl Fn(&T) -> f64 + Send + Sync + 'static) -> Keyed<'g, T, ()> {
        self.key_by(|_| ()).time_by(seconds)
    }

    /// [`Keyed::fold`], with one state for all items.
    pub fn fold<S: Tuple, I: IntoIterator<Item: Tuple>>(
        &self,
        name: &str,
        start: S,
        step: impl Fn(&S, &T) -> Result<(S, I)> + Send + Sync + 'static,
    ) -> Stream<'g, I::Item> {
        self.key_by(|_| ()).fold(name, start, step)
    }

    /// [`Keyed::count_windows`], with no key.
    pub fn count_windows(&self, name: &str, count: usize) -> Stream<'g, Window<(), T>> {
        self.key_by(|_| ()).count_windows(name, count)
    }

    /// [`Keyed::time_windows`], with no key.
    pub fn time_windows(&self, name: &str, length: Duration) -> Stream<'g, Window<(), T>> {
        self.key_by(|_| ()).time_windows(name, length)
    }
}

impl<'g, T: Tuple, K: Tuple> Keyed<'g, T, K> {
    fn new(stream: &Stream<'g, T>, labels: Labels<T, K>) -> Self {
        Self { stream: stream.clone(), labels, expiry: None, lateness: 0 }
    }

    /// Takes each item's time, in seconds, from the item. Otherwise it is the input's own: a frame's place in its
    /// video, or when live input was read.
    pub fn time_by(self, seconds: impl Fn(&T) -> f64 + Send + Sync + 'static) -> Self {
        self.try_time_by(move |item| Ok(seconds(item)))
    }

    /// The same, where an error fails the item's tuple.
    pub fn try_time_by(self, seconds: impl Fn(&T) -> Result<f64> + Send + Sync + 'static) -> Self {
        Self { labels: Labels { time: Some(Arc::new(seconds)), ..self.labels }, ..self }
    }

    /// Has a fold forget a key that has had no item for this long, by the items' time.
    pub fn expire_after(self, idle: Duration) -> Self {
        Self { expiry: Some(micros(idle)), ..self }
    }

    /// Keeps a window by time open for this much longer, for items that come out of order. An item whose window has
    /// closed fails its tuple.
    pub fn allow_late(self, lateness: Duration) -> Self {
        Self { lateness: micros(lateness), ..self }
    }

    /// A unit whose state Swing holds. `step` takes the state of an item's key, which is `start` at first, and gives
    /// the new state and any outputs. It must have no side effects. If its device dies, another goes on with the exact
    /// state.
    pub fn fold<S: Tuple, I: IntoIterator<Item: Tuple>>(
        self,
        name: &str,
        start: S,
        step: impl Fn(&S, &T) -> Result<(S, I)> + Send + Sync + 'static,
    ) -> Stream<'g, I::Item> {
        let fold = Arc::new((start, step));
        self.fold_with(name, move |_| Ok(FnFold(fold.clone(), PhantomData)))
    }

    /// The same for a [`Fold`], which `build` makes on each device that comes to host it.
    pub fn fold_with<F: Fold<In = T>>(
        self,
        name: &str,
        build: impl Fn(&Setup) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<'g, F::Out> {
        let Self { stream, labels, expiry, .. } = self;
        stream.held(name, Held::Shared, Vec::from_iter(expiry), move |setup, log| {
            Ok(Box::new(Folding::new(build(setup)?, labels.clone(), expiry, restore(log)?)))
        })
    }

    /// Gathers each input's items into windows of `count` for each key. Those that are not full come out at its end.
    pub fn count_windows(self, name: &str, count: usize) -> Stream<'g, Window<K, T>> {
        self.windows(name, Extent::Count(count), count == 0)
    }

    /// Gathers each input's items into windows of this `length` for each key, which begin at its multiples. The last
    /// come out at the input's end. On live input a window closes on time, even if no item follows.
    pub fn time_windows(self, name: &str, length: Duration) -> Stream<'g, Window<K, T>> {
        let extent = Extent::Time { length: micros(length), lateness: self.lateness };
        self.windows(name, extent, micros(length) == 0)
    }

    fn windows(self, name: &str, extent: Extent, is_empty: bool) -> Stream<'g, Window<K, T>> {
        let Self { stream, labels, expiry, .. } = self;
        if is_empty {
            stream.graph().refuse(format!("the windows of `{name}` could hold nothing: give them a size"));
        } else if expiry.is_some() {
            stream.graph().refuse(format!("`{name}` makes windows, and only a fold's keys can expire"));
        }
        let measures = match extent {
            Extent::Count(count) => vec![count as i64],
            Extent::Time { length, lateness } => vec![length, lateness],
        };
        stream.held(name, Held::BySource, measures, move |_, log| {
            Ok(Box::new(Windowing::new(labels.clone(), extent, restore(log)?)?))
        })
    }
}

/// What one device cannot read, no other can.
fn restore<V: Tuple>(log: Changes) -> Result<Table<V>> {
    Table::restore(log).map_err(|error| Fatal(format!("{error:#}")).into())
}

fn micros(duration: Duration) -> Micros {
    duration.as_micros().min(MAX_MICROS as u128) as Micros
}
