//! Who is in a run and what each hosts: the master's roster, and the plan that it sends to all.

mod plan;
mod roster;

pub use plan::{Condition, Phase};
pub(crate) use plan::{Hosting, Member, Plan, Status, StreamInfo, StreamState};
pub(crate) use roster::{Contact, Roster, Rules};
