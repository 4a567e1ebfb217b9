//! What a program and its descendants are doing, as far as Linux tells.
//!
//! A program that owes an answer may be slow, or may be waiting for more input because it buffers
//! or filters. Time cannot tell the two apart; the system calls in which its threads sit can.

/// The state of a whole tree of processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(super) enum Activity {
    /// It computes or sleeps.
    Busy,
    /// Only input can wake it. If two looks give the same count, nothing ran between them.
    Idle { context_switches: u64 },
    /// It waits for something else, or the system does not say.
    Unknown,
}

pub(super) fn can_be_watched() -> bool {
    // From level 2, Yama hides even a child's system calls.
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    !matches!(yama.trim(), "2" | "3")
        && ["children", "syscall"].iter().all(|file| std::fs::read(format!("/proc/thread-self/{file}")).is_ok())
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(super) fn of_tree(_: u32) -> Activity {
    Activity::Unknown
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) use linux::of_tree;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux {
    use std::{fs, path::Path};

    use super::Activity;

    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Thread {
        Runs,
        Sleeps,
        ReadsStdin,
        ReadsOtherPipe,
        /// It waits, with no timeout, for another thread or process of the tree.
        Parked,
        Other,
    }

    pub fn of_tree(root: u32) -> Activity {
        look(root).unwrap_or_else(|error| match error.kind() {
            // A process ended just now, so its parent is about to go on.
            std::io::ErrorKind::NotFound if super::can_be_watched() => Activity::Busy,
            _ => Activity::Unknown,
        })
    }

    fn look(root: u32) -> std::io::Result<Activity> {
        let (mut processes, mut context_switches, mut idle) = (vec![root.to_string()], 0, true);
        let (mut sleeps, mut reads_stdin) = (false, false);
        let stdin = fs::read_link(format!("/proc/{root}/fd/0")).ok();
        while let Some(pid) = processes.pop() {
            let mut threads = Vec::new();
            for task in fs::read_dir(format!("/proc/{pid}/task"))? {
                let task = task?.path();
                let status = fs::read_to_string(task.join("status"))?;
                if status.contains("State:\tZ") {
                    continue;
                }
                let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
                context_switches += counts.filter_map(|(_, count)| count.trim().parse::<u64>().ok()).sum::<u64>();
                let stopped = status.contains("State:\tT");
                threads.push(if stopped { Thread::Other } else { classify(&task, stdin.as_deref())? });
                processes.extend(fs::read_to_string(task.join("children"))?.split_whitespace().map(String::from));
            }
            // A process that is back at its input is done, even if its thread pool still spins.
            let reads = threads.contains(&Thread::ReadsStdin) || threads.contains(&Thread::ReadsOtherPipe);
            if threads.contains(&Thread::Runs) && !reads {
                return Ok(Activity::Busy);
            }
            sleeps |= threads.contains(&Thread::Sleeps) && !reads;
            reads_stdin |= threads.contains(&Thread::ReadsStdin);
            idle &= threads
                .iter()
                .all(|thread| matches!(thread, Thread::ReadsStdin | Thread::ReadsOtherPipe | Thread::Parked));
        }
        // While stdin is being read, a sleeper may be a helper that never does anything else.
        Ok(match (idle, sleeps && !reads_stdin) {
            (true, _) => Activity::Idle { context_switches },
            (_, true) => Activity::Busy,
            _ => Activity::Unknown,
        })
    }

    fn classify(task: &Path, stdin: Option<&Path>) -> std::io::Result<Thread> {
        let call = fs::read_to_string(task.join("syscall"))?;
        let mut words = call.split_whitespace();
        let Some(Ok(number @ 0..)) = words.next().map(str::parse::<libc::c_long>) else {
            return Ok(Thread::Runs);
        };
        let args: Vec<_> = words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        let [first, _, _, timeout, ..] = args[..] else { return Ok(Thread::Other) };
        Ok(match number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => {
                match fs::read_link(task.join(format!("fd/{first}")))? {
                    target if !is_a("pipe", &target) => Thread::Other,
                    target if Some(&*target) == stdin => Thread::ReadsStdin,
                    _ => Thread::ReadsOtherPipe,
                }
            }
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Thread::Sleeps,
            libc::SYS_wait4 | libc::SYS_waitid => Thread::Parked,
            libc::SYS_futex if timeout == 0 => Thread::Parked,
            libc::SYS_epoll_pwait if timeout as i32 == -1 && !has_socket(task)? => Thread::Parked,
            _ => Thread::Other,
        })
    }

    fn has_socket(task: &Path) -> std::io::Result<bool> {
        let descriptors = fs::read_dir(task.join("fd"))?.flatten();
        Ok(descriptors.flat_map(|descriptor| fs::read_link(descriptor.path())).any(|target| is_a("socket", &target)))
    }

    fn is_a(kind: &str, target: &Path) -> bool {
        target.to_string_lossy().starts_with(&format!("{kind}:"))
    }
}
