//! Serves this device's files, and fetches and caches those of others.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{runtime, task::spawn_blocking};

use super::offers::Offers;
use crate::{FileContent, FileId, PeerId, RequestError, link::handle::Link, swarm::command::Reply, wire::Request};

/// The largest file that a device fetches. It is held in memory.
pub const MAX_FILE_BYTES: u64 = 2 << 30;

/// A third of a second at 100 kbit/s.
const MIN_CHUNK: u64 = 4 << 10;
const MAX_CHUNK: u64 = 2 << 20;
/// Chunks grow until they add about this much to the link's delay, which tuples then suffer too.
const CHUNK_DELAY: Duration = Duration::from_millis(100);

/// What becomes of a fetched file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Keep {
    /// It is written to the cache, for later runs.
    InCache,
    /// It never touches the disk.
    InMemory,
}

/// Why a file was not fetched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    /// The peer does not offer it, or cannot read it.
    #[error("the other device no longer has the file; start the run again")]
    NotOffered,
    /// What came is not what was asked for.
    #[error("the file does not match its hash, so it changed during the run; start the run again")]
    Corrupt,
    /// It is over [`MAX_FILE_BYTES`], or more than memory holds.
    #[error("a file of {0} bytes is over this device's memory or the limit of {MAX_FILE_BYTES} bytes")]
    TooLarge(u64),
    /// The link failed.
    #[error("the transfer broke off: {0}")]
    Link(#[from] RequestError),
}

impl FetchError {
    /// Whether asking the same peer again is of no use. It is not when only the link was lost or busy.
    pub fn is_permanent(&self) -> bool {
        !matches!(self, Self::Link(RequestError::Disconnected | RequestError::Busy))
    }
}

type Fetched = Result<Bytes, FetchError>;
type Transfer = Shared<BoxFuture<'static, Fetched>>;

const STOPPED: FetchError = FetchError::Link(RequestError::Disconnected);

pub(crate) struct Files {
    cache_dir: PathBuf,
    offered: Mutex<Offers>,
    /// By peer too, as one peer's failure says nothing of another.
    transfers: Mutex<HashMap<(PeerId, FileId, Keep), Transfer>>,
}

impl Files {
    pub(crate) fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, offered: Mutex::default(), transfers: Mutex::default() }
    }

    pub(crate) fn offer(&self, id: FileId, content: FileContent) {
        self.offered.lock().add(id, content);
    }

    pub(crate) fn withdraw(&self, id: FileId) {
        self.offered.lock().remove(id);
    }

    /// Answers a peer's request for a chunk. Dropping the reply says that there is none.
    pub(crate) fn serve(&self, id: FileId, offset: u64, len: u64, reply: Reply) {
        let copies = self.offered.lock().copies(id);
        spawn_blocking(move || {
            for copy in copies {
                match copy.read(offset, len.min(MAX_CHUNK)) {
                    Ok(chunk) => return reply.send(Ok((Bytes::new(), chunk.into()))),
                    Err(cause) => tracing::warn!("cannot read a file that a device asked for: {cause}"),
                }
            }
        });
    }

    /// Starts a transfer on the runtime, or shares the one that is under way.
    pub(crate) fn fetch(
        self: &Arc<Self>,
        runtime: &runtime::Handle,
        peer: PeerId,
        link: Option<Arc<Link>>,
        id: FileId,
        keep: Keep,
    ) -> Transfer {
        let mut transfers = self.transfers.lock();
        let transfer = transfers.entry((peer, id, keep)).or_insert_with(|| {
            let files = self.clone();
            let task = runtime.spawn(async move {
                let fetched = files.clone().obtain(link, id, keep).await;
                files.transfers.lock().remove(&(peer, id, keep));
                fetched
            });
            task.map(|joined| joined.unwrap_or(Err(STOPPED))).boxed().shared()
        });
        transfer.clone()
    }

    async fn obtain(self: Arc<Self>, link: Option<Arc<Link>>, id: FileId, keep: Keep) -> Fetched {
        if id.len > MAX_FILE_BYTES {
            return Err(FetchError::TooLarge(id.len));
        }
        let files = self.clone();
        if let Ok(Some(bytes)) = spawn_blocking(move || files.find_here(id)).await {
            return Ok(bytes);
        }
        let bytes = pull(&*link.ok_or(STOPPED)?, id).await?;
        let check_and_keep = move || {
            if FileId::of_bytes(&bytes) != id {
                return Err(FetchError::Corrupt);
            }
            if keep == Keep::InCache
                && let Err(cause) = self.store(id, &bytes)
            {
                let dir = self.cache_dir.display();
                tracing::warn!("cannot cache a file in {dir} ({cause}); the next run fetches it again");
            }
            Ok(bytes)
        };
        spawn_blocking(check_and_keep).await.unwrap_or(Err(STOPPED))
    }

    fn find_here(&self, id: FileId) -> Option<Bytes> {
        let offered = self.offered.lock().copies(id);
        let places = offered.into_iter().chain([FileContent::Path(self.cache_path(id))]);
        places.filter_map(|content| content.read(0, id.len).ok()).find(|bytes| FileId::of_bytes(bytes) == id)
    }

    /// The name is made of the hash alone, so no peer chooses where a file goes.
    fn cache_path(&self, id: FileId) -> PathBuf {
        self.cache_dir.join(data_encoding::HEXLOWER.encode(&id.sha256))
    }

    fn store(&self, id: FileId, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.cache_dir)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.cache_dir)?;
        file.write_all(bytes)?;
        file.persist(self.cache_path(id))?;
        Ok(())
    }
}

/// Asks for one chunk at a time, so that little of the file is ever queued ahead of a tuple.
async fn pull(link: &Link, id: FileId) -> Fetched {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(id.len as usize).map_err(|_| FetchError::TooLarge(id.len))?;
    let (mut chunk_len, mut quickest) = (MIN_CHUNK, Duration::MAX);
    while (bytes.len() as u64) < id.len {
        let offset = bytes.len() as u64;
        let len = chunk_len.min(id.len - offset);
        let _turn = link.chunk_turns.acquire().await;
        let asked = Instant::now();
        match link.request(Request::Chunk { id, offset, len }).await {
            Ok((_, chunk)) if chunk.len() as u64 == len => bytes.extend_from_slice(&chunk.into_bytes()),
            Ok(_) => return Err(FetchError::Corrupt),
            Err(RequestError::Unanswered) => return Err(FetchError::NotOffered),
            Err(error) => return Err(error.into()),
        }
        let took = asked.elapsed();
        quickest = quickest.min(took);
        if took - quickest < CHUNK_DELAY {
            chunk_len = (chunk_len * 2).min(MAX_CHUNK);
        } else if took - quickest > CHUNK_DELAY * 3 {
            chunk_len = (chunk_len / 2).max(MIN_CHUNK);
        }
    }
    Ok(bytes.into())
}
