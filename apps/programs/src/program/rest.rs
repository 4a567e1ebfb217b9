//! Whether a program is back at its input, and so has printed all that it will for the lines that it was given.

use std::{fs::File, path::PathBuf};

/// A thread that waits for its process's stdin.
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(super) struct Reader {
    pub pid: String,
    /// The pipe, as `/proc` names it.
    pub pipe: PathBuf,
    /// The thread's `syscall` file, and how that starts while it waits.
    pub call: File,
    pub waiting: String,
}

impl Reader {
    /// Costs a few microseconds, where a look at the whole tree costs a hundred.
    #[cfg(unix)]
    fn still_waits(&self) -> bool {
        use std::os::unix::fs::FileExt;
        let mut call = [0; 32];
        self.call.read_at(&mut call, 0).is_ok() && call.starts_with(self.waiting.as_bytes())
    }

    #[cfg(not(unix))]
    fn still_waits(&self) -> bool {
        false
    }

    fn has_its_pipe(&self) -> bool {
        std::fs::read_link(format!("/proc/{}/fd/0", self.pid)).is_ok_and(|pipe| pipe == self.pipe)
    }
}

/// The readers that a program has when it has nothing to do: one for each step of its pipeline.
#[derive(Default)]
pub(super) struct Rest(Vec<Reader>);

impl Rest {
    /// Whether the threads that waited last time wait again. It is true of a program that has shown none.
    pub fn is_unchanged(&self) -> bool {
        self.0.iter().all(Reader::still_waits)
    }

    /// Whether every pipe that had a reader has one among `readers`, which are then the ones to look for.
    pub fn accept(&mut self, readers: Vec<Reader>) -> bool {
        let is_read = |known: &Reader| readers.iter().any(|reader| reader.pipe == known.pipe);
        let is_at_rest = self.0.iter().all(|known| is_read(known) || !known.has_its_pipe());
        if is_at_rest {
            self.0 = readers;
        }
        is_at_rest
    }
}
