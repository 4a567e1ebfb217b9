//! The yardstick: a scheduler that knows every device's true mean service time, link and queue,
//! at every moment, and sends each tuple at once to where it expects it to finish first.

use super::host::{Host, Time};

pub struct Oracle {
    /// The work that each device has been given and not started, in whole tuples.
    waiting: Vec<f64>,
    /// When each job in a slot started, and its mean length.
    running: Vec<Vec<(Time, f64)>>,
}

impl Oracle {
    pub fn new(hosts: usize) -> Self {
        Self { waiting: vec![0.0; hosts], running: vec![Vec::new(); hosts] }
    }

    /// Picks a device for a stage that takes `share` of the service time.
    pub fn place(&mut self, now: Time, hosts: &[Host], from: usize, bytes: usize, share: f64) -> Option<usize> {
        let finish = |to: usize| {
            let host = &hosts[to];
            let service = share * host.service();
            let arrives = match to == from {
                true => now,
                false => now.max(host.down.free) + hosts[from].transit(host, bytes),
            };
            let ends = self.running[to].iter().map(|(started, length)| (started + length).max(now));
            let slots = f64::from(host.spec.slots);
            let ahead = self.waiting[to] * host.service();
            let free = match self.running[to].len() as f64 + self.waiting[to] / share < slots - 1e-6 {
                true => now,
                false => ends.reduce(f64::min).unwrap_or(arrives) + ahead / slots,
            };
            arrives.max(free) + service
        };
        let workers = (0..hosts.len()).filter(|&to| hosts[to].is_worker());
        let (_, to) = workers.map(|to| (finish(to), to)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        self.waiting[to] += share;
        Some(to)
    }

    pub fn started(&mut self, now: Time, host: usize, share: f64, length: f64) {
        self.waiting[host] -= share;
        self.running[host].push((now, length));
    }

    pub fn finished(&mut self, host: usize, started: Time) {
        if let Some(index) = self.running[host].iter().position(|job| job.0 == started) {
            self.running[host].swap_remove(index);
        }
    }
}
