//! In-network aggregation: one summary of all devices' tuples for each window of time.
//!
//! Each device folds its own tuples into a [`Summary`]. When the master closes a window, that
//! summary is one unit of the [`tasking`](crate::tasking) model, and travels up a tree: tasked
//! devices merge the units that they get, and the others relay them. A unit names the devices that
//! it covers and the master takes each device once, so it can ask again for whatever a failure
//! held up. Each device keeps a copy of the master's clock, so its items fall in the right windows
//! even while it is cut off.
//!
//! ```
//! use std::time::Duration;
//! use swing_actors::aggregate::{Aggregation, Summary};
//!
//! #[derive(Default, serde::Serialize, serde::Deserialize)]
//! struct Total(u64);
//!
//! impl Summary for Total {
//!     type Item = u64;
//!
//!     fn add(&mut self, item: &u64) {
//!         self.0 += item;
//!     }
//!
//!     fn merge(&mut self, other: Self) {
//!         self.0 += other.0;
//!     }
//! }
//!
//! let app = swing_actors::app("total", |graph| {
//!     let windows = Aggregation::every(Duration::from_millis(50));
//!     graph.iter("numbers", || 1..=100u64).aggregate::<Total>("total", windows).print("results");
//! });
//! let windows = swing_actors::testing::output(app, Default::default(), [""; 0])?;
//! assert_eq!(windows.iter().filter_map(|window| window["summary"].as_u64()).sum::<u64>(), 5050);
//! # Ok::<(), swing_actors::Error>(())
//! ```

mod actor;
mod ends;

use std::{sync::Arc, time::Duration};

pub use swing_protocol::aggregation::{
    Aggregation, DEFAULT_COVERAGE, DEFAULT_FAN_OUT, Gathering, LONGEST_WINDOW, MAX_BACKLOG, Place, SHORTEST_WINDOW,
    Shape, Window,
};
use swing_protocol::topology::Opened;

use self::{
    actor::TreeService,
    ends::{Fold, Results, Shared},
};
use crate::{Stream, Tuple, tasking::NamedTree};

/// What is known of some items, in a form that can be merged. `Default` is the summary of none.
/// The result must not depend on the order of merging.
pub trait Summary: Tuple + Default {
    /// What it summarises.
    type Item: Tuple;

    /// Takes in one item.
    fn add(&mut self, item: &Self::Item);

    /// Takes in the summary of other items.
    fn merge(&mut self, other: Self);

    /// What a whole window's summary has had to leave out. Its result is then followed by a failed tuple that says so.
    fn shortcoming(&self) -> Option<String> {
        None
    }
}

/// Tells how long after its input began an item was recorded, if it was.
pub type TimeOf<T> = fn(&T) -> Option<Duration>;

impl From<&NamedTree> for Shape {
    fn from(NamedTree { tree, names, .. }: &NamedTree) -> Self {
        let edges = tree.nodes().iter().zip(names);
        Self::Given(edges.filter_map(|(node, name)| Some((name.clone(), names[node.parent?].clone()))).collect())
    }
}

impl<'g, T: Tuple> Stream<'g, T> {
    /// Summarises the tuples of all devices, window by window. A tuple belongs to the window that
    /// is open when its device gets it. The results start on the master, and end when every
    /// device's input has.
    pub fn aggregate<S: Summary<Item = T>>(&self, name: &str, how: Aggregation) -> Stream<'g, Window<S>> {
        self.aggregate_into(name, how, None, |window| window)
    }

    /// Like [`Stream::aggregate`], but replays recorded input at its own pace: a tuple for which
    /// `time` gives the time since its input began goes in exactly that window, counted from the
    /// device's first. A window waits for each input that is not live to pass its end, unless that
    /// input has given a tuple without a time.
    pub fn aggregate_replaying<S: Summary<Item = T>>(
        &self,
        name: &str,
        how: Aggregation,
        time: TimeOf<T>,
    ) -> Stream<'g, Window<S>> {
        self.aggregate_into(name, how, Some(time), |window| window)
    }

    /// Either of the above, where `present` turns each window into a result before it leaves the master.
    pub fn aggregate_into<S: Summary<Item = T>, R: Tuple>(
        &self,
        name: &str,
        mut how: Aggregation,
        time: Option<TimeOf<T>>,
        present: impl Fn(Window<S>) -> R + Clone + Send + Sync + 'static,
    ) -> Stream<'g, R> {
        how.window = how.window.clamp(SHORTEST_WINDOW, LONGEST_WINDOW);
        let shared = Arc::new(Shared::<S>::new(how.window, time.is_some()));
        let (for_sink, for_service) = (shared.clone(), shared.clone());
        let sink = format!("{name}-fold");
        self.local_sink(&sink, move || Ok(Fold { shared: for_sink.clone(), time }));
        self.graph().service(move |link| TreeService::start(link, for_service.clone(), how.clone(), sink.clone()));
        self.graph().add_source(name, Opened::ByService, move |_| {
            Ok(Results { shared: shared.clone(), present: Box::new(present.clone()) })
        })
    }
}
