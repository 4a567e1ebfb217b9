//! When a live input that is down is tried again, and when it is given up.

use std::time::Duration;

use super::wording::plain;

/// The first wait. It doubles, so that a device that is down is not hammered.
pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Cameras lock an account after a few wrong passwords in a row.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// The failures of one input since it last gave anything.
pub(super) struct Outage {
    /// A camera on the network may be slower to boot than this device. One of its own is there or not.
    is_remote: bool,
    has_worked: bool,
    pause: Duration,
}

/// What follows from a failure.
#[derive(Debug, PartialEq)]
pub(super) struct Verdict {
    pub why: String,
    /// With `None` the input is given up, since only its user can mend it.
    pub retry_in: Option<Duration>,
}

impl Outage {
    pub fn new(is_remote: bool) -> Self {
        Self { is_remote, has_worked: false, pause: SHORTEST_PAUSE }
    }

    pub fn worked(&mut self) {
        (self.has_worked, self.pause) = (true, SHORTEST_PAUSE);
    }

    pub fn failed(&mut self, cause: String) -> Verdict {
        let refusals = ["401 Unauthorized", "failed: 401", "403 Forbidden"];
        if let Some(refusal) = refusals.iter().find(|refusal| cause.contains(*refusal)) {
            let why =
                format!("the user name or password is wrong or missing ({})", refusal.trim_start_matches("failed: "));
            return Verdict { why, retry_in: self.has_worked.then_some(PAUSE_AFTER_REFUSAL) };
        }
        let may_come_up = self.has_worked || self.is_remote && !cause.contains("Protocol not found");
        let pause = self.pause;
        self.pause = (pause * 2).min(LONGEST_PAUSE);
        Verdict { why: plain(cause), retry_in: may_come_up.then_some(pause) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_is_down_is_tried_ever_more_slowly_until_it_works() {
        let mut outage = Outage::new(true);
        let pauses = [(); 5].map(|()| outage.failed("Connection refused".into()).retry_in.unwrap().as_millis());
        assert_eq!(pauses, [500, 1000, 2000, 4000, 4000]);
        outage.worked();
        assert_eq!(outage.failed("it ended".into()).retry_in, Some(SHORTEST_PAUSE));
    }

    #[test]
    fn what_only_the_user_can_mend_is_given_up() {
        assert_eq!(Outage::new(false).failed("No such device".into()).retry_in, None);
        assert_eq!(Outage::new(true).failed("rtps://cam: Protocol not found".into()).retry_in, None);
        let refused = Outage::new(true).failed("method DESCRIBE failed: 401 Unauthorized".into());
        assert!(refused.why.contains("password is wrong") && refused.retry_in.is_none());
    }

    #[test]
    fn a_password_that_has_worked_is_tried_again_too_seldom_to_lock_the_account() {
        let mut outage = Outage::new(true);
        outage.worked();
        assert_eq!(outage.failed("Server returned 401 Unauthorized".into()).retry_in, Some(PAUSE_AFTER_REFUSAL));
    }
}
