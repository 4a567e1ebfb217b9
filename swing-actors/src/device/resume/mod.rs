//! `--resume`: the record beside the master's output, and where a run goes on from.

mod journal;
mod keeping;
mod rows;

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use swing_protocol::{
    ids::NodeId,
    state::{Record, Resume, Update},
    topology::{Placement, Topology},
};
use xxhash_rust::xxh3::xxh3_64;

use self::journal::{Entry, Extent, Header};
pub(crate) use self::{journal::path as record_path, keeping::RecordFile};
use super::config::Job;
use crate::graph::{Usage, is_address};

/// How much of an output's end is hashed, to know it again.
const TAIL_BYTES: u64 = 256;

/// Whether a run goes on where an earlier one stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resuming {
    /// It starts from the beginning.
    #[default]
    No,
    /// It goes on, or is refused.
    Yes,
    /// It goes on if its output has a record of the same job, and otherwise starts from the beginning.
    IfRecorded,
}

/// What a run finds of an earlier one.
struct Earlier {
    updates: Vec<Update>,
    start: u64,
    /// For plain lines, how much of the output those updates stand for.
    extent: Option<Extent>,
}

/// How a job starts and what keeps its record, unless its output can have none.
pub(super) fn plan(
    job: &Job,
    topology: &Topology,
    one_line_a_tuple: bool,
) -> Result<Option<(Arc<Resume>, RecordFile)>> {
    let (sink, path) = match recorded_output(job, topology) {
        Ok(output) => output,
        Err(needs) if job.resuming == Resuming::Yes => bail!(Usage(format!("--resume needs {needs}"))),
        Err(_) => return Ok(None),
    };
    let shape = topology
        .nodes
        .iter()
        .map(|node| (&node.name, node.kind(), &node.inputs, node.left_inputs, node.held, &node.measures));
    let (graph, params) = (xxh3_64(&rmp_serde::to_vec(&Vec::from_iter(shape))?), xxh3_64(&job.app.params));
    let header = Header { app: job.app.app.clone(), graph, params, start: 0 };
    let holds_results = path.metadata().is_ok_and(|file| file.len() > 0);
    let find =
        || find(&path, &header, job, one_line_a_tuple).with_context(|| format!("cannot resume {}", path.display()));
    let earlier = match job.resuming {
        Resuming::Yes => find()?,
        Resuming::IfRecorded if record_path(&path).exists() => find().unwrap_or_else(|error| {
            holds_results.then(|| tracing::warn!("the run starts from the beginning: {error:#}"));
            None
        }),
        _ => None,
    };
    let fresh = [Record::fresh()];
    let resume = Arc::new(Resume::plan(earlier.as_ref().map_or(&fresh[..], |it| &it.updates), sink, topology));
    let header = Header { start: earlier.as_ref().map_or(0, |it| it.start), ..header };
    let file = RecordFile::new(path, header, resume.record(), earlier.map(|earlier| earlier.extent));
    Ok(Some((resume, file)))
}

/// The job's one sink and its output, if that is a file which can be cut back, or else what resuming needs.
fn recorded_output(job: &Job, topology: &Topology) -> Result<(NodeId, PathBuf), &'static str> {
    let sinks = Vec::from_iter(topology.iter().filter(|(_, node)| node.placement() == Some(Placement::Watchers)));
    let [(sink, node)] = sinks[..] else {
        return Err("a graph with one sink, as it cannot tell how far others have come");
    };
    let is_file =
        |path: &Path| path != "-" && !path.to_str().is_some_and(is_address) && (path.is_file() || !path.exists());
    match &job.io.outputs_for(topology, &node.name)[..] {
        [path] if job.io.watch && is_file(path) && (job.plain_lines || is_json_lines(path)) => Ok((sink, path.clone())),
        _ if job.plain_lines => Err("one output, a file: add --output FILE"),
        _ => Err("one output, in JSON Lines: add --output FILE.jsonl"),
    }
}

pub(crate) fn is_json_lines(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
}

fn find(path: &Path, header: &Header, job: &Job, one_line_a_tuple: bool) -> Result<Option<Earlier>> {
    if !path.exists() {
        return Ok(None);
    }
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let again = "To start again, leave --resume out";
    let Some((earlier, mut entries)) = journal::read(path)? else {
        if length == 0 {
            return Ok(None);
        } else if job.plain_lines {
            bail!(Usage(format!("it has no record of how far it has come. {again}")));
        }
        let (record, start) = rows::infer(&file, 0, one_line_a_tuple)?;
        tracing::warn!(
            "there is no {}, so the run goes by the rows alone, and cannot tell whether its input or graph has changed",
            record_path(path).display()
        );
        return Ok(Some(Earlier { updates: vec![record], start, extent: None }));
    };
    // A run may have come far with no result, but an output that had some has been emptied to start again.
    let is_emptied = length == 0 && entries.last().is_none_or(|it| it.extent.is_none_or(|it| it.length > 0));
    let change = match () {
        () if earlier.app != header.app => Some(format!("it was written by `{}`", earlier.app)),
        () if earlier.graph != header.graph => Some("the graph has changed since it was begun".into()),
        () if earlier.params != header.params => {
            Some("the app's programs, options or files, such as a gallery, have changed since it was begun".into())
        }
        () => None,
    };
    match change {
        _ if is_emptied || length == 0 && change.is_some() => return Ok(None),
        Some(change) => bail!(Usage(format!("{change}. {again}"))),
        None => {}
    }
    let edited = || {
        anyhow!(Usage(format!(
            "it has been edited since its record, {}, was kept. {again}",
            record_path(path).display()
        )))
    };
    let held = held_entries(&file, &entries)?.filter(|_| earlier.start <= length).ok_or_else(edited)?;
    if held > 0 {
        entries.truncate(held);
        let extent = entries.last().and_then(|entry| entry.extent).filter(|_| job.plain_lines);
        let updates = entries.into_iter().map(|entry| entry.update).collect();
        return Ok(Some(Earlier { updates, start: earlier.start, extent }));
    } else if job.plain_lines {
        return Err(edited());
    }
    // It has been cut to before its record begins. Its rows say where, and the record what its inputs were.
    let (mut record, start) = rows::infer(&file, earlier.start, one_line_a_tuple)?;
    let mut whole = Record::default();
    entries.iter().for_each(|entry| whole.apply(&entry.update));
    for (name, mut mark) in whole.marks {
        mark.cut_to((record.marks.get(&name).map_or(0, |told| told.next), false));
        record.marks.insert(name, mark);
    }
    Ok(Some(Earlier { updates: vec![Record { identities: whole.identities, ..record }], start, extent: None }))
}

/// For how many of the entries the output holds the results, or `None` if it holds something else. After a power cut,
/// the output may lack its last writes, or have zeros in their place.
fn held_entries(file: &File, entries: &[Entry]) -> Result<Option<usize>> {
    let length = file.metadata()?.len();
    for (index, entry) in entries.iter().enumerate().rev() {
        match entry.extent {
            None if index + 1 == entries.len() => return Ok(Some(index + 1)),
            Some(extent) if extent.length <= length => match tail(file, extent.length)? {
                tail if xxh3_64(&tail) == extent.tail => return Ok(Some(index + 1)),
                tail if tail.ends_with(&[0]) => {}
                _ => return Ok(None),
            },
            _ => {}
        }
    }
    Ok(Some(0))
}

/// The last bytes before `end`.
fn tail(mut file: &File, end: u64) -> Result<Vec<u8>> {
    let mut tail = vec![0; end.min(TAIL_BYTES) as usize];
    file.seek(SeekFrom::Start(end - tail.len() as u64))?;
    file.read_exact(&mut tail)?;
    Ok(tail)
}
