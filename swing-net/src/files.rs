//! Files by content hash: offered by one device, pulled in chunks by another, checked and cached.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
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
use sha2::{Digest, Sha256};
use tokio::{runtime, task::spawn_blocking};

use crate::{RequestError, exchange::Reply, link::Link, wire::Request};

/// The largest file that a device fetches. It is held in memory.
pub const MAX_FILE_BYTES: u64 = 2 << 30;

/// On one link, over all files.
pub(crate) const CHUNKS_IN_FLIGHT: usize = 4;
/// A third of a second at 100 kbit/s.
const MIN_CHUNK: u64 = 4 << 10;
const MAX_CHUNK: u64 = 2 << 20;
/// Chunks grow until they add about this much to the link's delay, which tuples then suffer too.
const CHUNK_DELAY: Duration = Duration::from_millis(100);

/// Names a file by its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// The SHA-256 of the content.
    pub sha256: [u8; 32],
    /// Its length in bytes.
    pub len: u64,
}

impl FileId {
    /// The id of these bytes.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self { sha256: Sha256::digest(bytes).into(), len: bytes.len() as u64 }
    }

    /// The id of a file, read piece by piece.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let (mut file, mut hash, mut len) = (File::open(path)?, Sha256::new(), 0);
        let mut piece = vec![0; 64 << 10];
        while let read @ 1.. = file.read(&mut piece)? {
            hash.update(&piece[..read]);
            len += read as u64;
        }
        Ok(Self { sha256: hash.finalize().into(), len })
    }
}

/// Where an offered file's bytes are.
#[derive(Clone, Debug)]
pub enum FileContent {
    /// On disk, read as peers ask.
    Path(PathBuf),
    /// In memory.
    Bytes(Bytes),
}

impl FileContent {
    fn read(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        match self {
            Self::Bytes(bytes) => {
                let end = offset.checked_add(len).filter(|&end| end <= bytes.len() as u64);
                let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
                Ok(bytes.slice(offset as usize..end as usize))
            }
            Self::Path(path) => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(offset))?;
                let mut part = vec![0; len as usize];
                file.read_exact(&mut part)?;
                Ok(part.into())
            }
        }
    }
}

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

type Fetched = Result<Bytes, FetchError>;
type Transfer = Shared<BoxFuture<'static, Fetched>>;

const STOPPED: FetchError = FetchError::Link(RequestError::Disconnected);

pub(crate) struct Files {
    cache_dir: PathBuf,
    offered: Mutex<HashMap<FileId, FileContent>>,
    transfers: Mutex<HashMap<(FileId, Keep), Transfer>>,
}

impl Files {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, offered: Mutex::default(), transfers: Mutex::default() }
    }

    pub fn offer(&self, id: FileId, content: FileContent) {
        self.offered.lock().insert(id, content);
    }

    pub fn withdraw(&self, id: FileId) {
        self.offered.lock().remove(&id);
    }

    /// Answers a peer's request for a chunk. Dropping the reply says that there is none.
    pub fn serve(&self, id: FileId, offset: u64, len: u64, reply: Reply) {
        let Some(content) = self.offered.lock().get(&id).cloned() else {
            return;
        };
        spawn_blocking(move || match content.read(offset, len.min(MAX_CHUNK)) {
            Ok(chunk) => reply.send(Ok((Bytes::new(), chunk))),
            Err(cause) => tracing::warn!("cannot read a file that a device asked for: {cause}"),
        });
    }

    /// Starts a transfer on the runtime, or shares the one that is under way.
    pub fn fetch(
        self: &Arc<Self>,
        runtime: &runtime::Handle,
        link: Option<Arc<Link>>,
        id: FileId,
        keep: Keep,
    ) -> Transfer {
        let mut transfers = self.transfers.lock();
        let transfer = transfers.entry((id, keep)).or_insert_with(|| {
            let files = self.clone();
            let task = runtime.spawn(async move {
                let fetched = files.clone().obtain(link, id, keep).await;
                files.transfers.lock().remove(&(id, keep));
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
        let offered = self.offered.lock().get(&id).cloned();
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
        match link.requester.send(Request::Chunk { id, offset, len }).await {
            Ok((_, chunk)) if chunk.len() as u64 == len => bytes.extend_from_slice(&chunk),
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
