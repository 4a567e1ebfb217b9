//! What a program and its descendants are doing, as far as Linux tells.
//!
//! A program that owes an answer may be slow, or may be waiting for more input because it buffers
//! or filters. Time cannot tell the two apart; the system calls in which its threads sit can.

use super::{batching::Census, rest::Reader};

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

/// What one look at a tree of processes shows.
pub(super) struct Look {
    pub activity: Activity,
    /// The steps of a pipeline come in their order.
    pub readers: Vec<Reader>,
    /// There is none while the program is busy.
    pub census: Option<Census>,
}

impl From<Activity> for Look {
    fn from(activity: Activity) -> Self {
        Self { activity, readers: Vec::new(), census: None }
    }
}

pub(super) fn can_be_watched() -> bool {
    // From level 2, Yama hides even a child's system calls.
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    !matches!(yama.trim(), "2" | "3")
        && ["children", "syscall"].iter().all(|file| std::fs::read(format!("/proc/thread-self/{file}")).is_ok())
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(super) fn of_tree(_: u32) -> Look {
    Activity::Unknown.into()
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) use linux::of_tree;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux {
    use std::{
        collections::VecDeque,
        fs::{self, File},
        path::Path,
    };

    use super::{Activity, Census, Look, Reader};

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

    pub fn of_tree(root: u32) -> Look {
        look(root).unwrap_or_else(|error| match error.kind() {
            // A process ended just now, so its parent is about to go on.
            std::io::ErrorKind::NotFound if super::can_be_watched() => Activity::Busy.into(),
            _ => Activity::Unknown.into(),
        })
    }

    fn look(root: u32) -> std::io::Result<Look> {
        let (mut processes, mut context_switches, mut idle) = (VecDeque::from([root.to_string()]), 0, true);
        let (mut runs, mut sleeps, mut reads_stdin) = (false, false, false);
        let (mut readers, mut outputs) = (Vec::new(), Vec::new());
        let mut census = Census { processes: Vec::new(), is_sequential: true };
        let stdin = fs::read_link(format!("/proc/{root}/fd/0")).ok();
        while let Some(pid) = processes.pop_front() {
            let (mut threads, readers_before, queued) = (Vec::new(), readers.len(), processes.len());
            for task in fs::read_dir(format!("/proc/{pid}/task"))? {
                let task = task?.path();
                let status = fs::read_to_string(task.join("status"))?;
                if status.contains("State:\tZ") {
                    continue;
                }
                let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
                context_switches += counts.filter_map(|(_, count)| count.trim().parse::<u64>().ok()).sum::<u64>();
                let call = fs::read_to_string(task.join("syscall"))?;
                let stopped = status.contains("State:\tT");
                let thread = if stopped { Thread::Other } else { classify(&task, &call, stdin.as_deref())? };
                if matches!(thread, Thread::ReadsStdin | Thread::ReadsOtherPipe) {
                    readers.extend(reader(&pid, &task, &call));
                }
                threads.push(thread);
                processes.extend(fs::read_to_string(task.join("children"))?.split_whitespace().map(String::from));
            }
            // A process that is back at its input is done, even if its thread pool still spins.
            let reads = threads.contains(&Thread::ReadsStdin) || threads.contains(&Thread::ReadsOtherPipe);
            runs |= threads.contains(&Thread::Runs) && !reads;
            sleeps |= threads.contains(&Thread::Sleeps) && !reads;
            reads_stdin |= threads.contains(&Thread::ReadsStdin);
            idle &= threads
                .iter()
                .all(|thread| matches!(thread, Thread::ReadsStdin | Thread::ReadsOtherPipe | Thread::Parked));
            census.is_sequential &= match threads[..] {
                [_] if readers.len() > readers_before => {
                    let output = fs::read_link(format!("/proc/{pid}/fd/1")).ok();
                    outputs.push(output.clone());
                    outputs.iter().filter(|other| **other == output).count() == 1
                }
                [Thread::Parked] => processes.len() > queued,
                _ => threads.is_empty(),
            };
            let ended = ended_childrens_faults(&pid)?;
            census.processes.push((pid, ended));
        }
        // While stdin is being read, a sleeper may be a helper that never does anything else.
        let activity = match (idle, runs || sleeps && !reads_stdin) {
            (true, _) => Activity::Idle { context_switches },
            (_, true) => Activity::Busy,
            _ => Activity::Unknown,
        };
        Ok(Look { activity, readers, census: (activity != Activity::Busy).then_some(census) })
    }

    fn ended_childrens_faults(pid: &str) -> std::io::Result<u64> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let faults = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(8)?.parse().ok());
        Ok(faults.unwrap_or_default())
    }

    /// A thread that reads a pipe, if that is its process's own stdin.
    fn reader(pid: &str, task: &Path, call: &str) -> Option<Reader> {
        let waiting: String = call.split_inclusive(' ').take(2).collect();
        let descriptor = u32::from_str_radix(waiting.split_once("0x")?.1.trim(), 16).ok()?;
        let [pipe, stdin] = [descriptor, 0].map(|descriptor| fs::read_link(task.join(format!("fd/{descriptor}"))).ok());
        let pipe = pipe.filter(|pipe| Some(pipe) == stdin.as_ref())?;
        Some(Reader { pid: pid.into(), pipe, call: File::open(task.join("syscall")).ok()?, waiting })
    }

    fn classify(task: &Path, call: &str, stdin: Option<&Path>) -> std::io::Result<Thread> {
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
