//! A cable that takes time, for kernels that have no `netem`.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Write},
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, poll};

/// Frames on their way in one direction; more are dropped, as by a full router.
const MAX_FRAMES: usize = 4096;
/// How soon an idle direction notices that the line was dropped.
const IDLE_CHECK: Duration = Duration::from_millis(200);

/// Carries frames between two tap interfaces until it is dropped.
pub struct DelayLine(Arc<Mutex<Duration>>);

impl DelayLine {
    pub fn new(one: File, other: File, delay: Duration) -> Self {
        let delay = Arc::new(Mutex::new(delay));
        for (from, to) in [(&one, &other), (&other, &one)] {
            let (from, to, delay) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::downgrade(&delay));
            thread::spawn(move || carry(from, to, &delay));
        }
        Self(delay)
    }

    pub fn set(&self, delay: Duration) {
        *self.0.lock().unwrap() = delay;
    }
}

fn carry(mut from: File, mut to: File, delay: &Weak<Mutex<Duration>>) {
    let mut on_the_way = VecDeque::<(Instant, Vec<u8>)>::new();
    let mut frame = [0; 2048];
    while let Some(delay) = delay.upgrade() {
        let wait = on_the_way.front().map_or(IDLE_CHECK, |(due, _)| due.saturating_duration_since(Instant::now()));
        if poll(&mut [PollFd::new(&from, PollFlags::IN)], Some(&wait.try_into().unwrap())) == Ok(1) {
            let Ok(len) = from.read(&mut frame) else { return };
            if on_the_way.len() < MAX_FRAMES {
                on_the_way.push_back((Instant::now() + *delay.lock().unwrap(), frame[..len].to_vec()));
            }
        }
        while let Some((_, frame)) = on_the_way.pop_front_if(|(due, _)| *due <= Instant::now()) {
            // An interface that is not up yet refuses frames, as a real one would lose them.
            let _ = to.write(&frame);
        }
    }
}
