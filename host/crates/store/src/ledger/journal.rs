//! The calls since the last flush, in files that outlive a killed process.
//!
//! Each shard appends a line to a file of its own when a call opens or ends, and never waits for the
//! disk. A flush stores how far it has covered each file, in the transaction that writes the sums.
//! Whoever recovers a dead run replays the rest.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;

use super::file::{self, Listed};
use super::run_lock::RunLock;
use super::tally::Entry;

/// A flush starts another file once one is longer than this, so that the old one can go.
const FILE_BYTES: u64 = 1 << 20;

/// The number of a shard's file, and a count of its bytes. It covers all earlier files too.
pub type Position = (u32, u64);

/// The estimates of the calls that opened, those of the calls that ended, and their charges.
pub type Event = [Vec<Listed>; 3];

/// The folder of one run's files.
pub struct Journal {
    folder: PathBuf,
    lock: Mutex<Option<RunLock>>,
    is_started: AtomicBool,
}

/// One shard's file.
#[derive(Default)]
pub struct Appender {
    file: Option<File>,
    position: Position,
    line: Vec<u8>,
    /// A write has failed, and none is tried until the next flush.
    has_failed: bool,
}

impl Journal {
    pub fn new(ledger: &Path, run: &str) -> Self {
        let (lock, is_started) = Default::default();
        Self { folder: root(ledger).join(run), lock, is_started }
    }

    /// The lock comes before the folder, or the run would be taken for a dead one.
    pub fn start(&self, ledger: &Path, run: &str) -> Result<()> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            let taken = RunLock::take(ledger, run)?;
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            *lock = Some(taken);
            self.is_started.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Removes the files, all of which must be covered.
    pub fn stop(&self) -> io::Result<()> {
        let mut lock = self.lock.lock();
        self.is_started.store(false, Ordering::Release);
        lock.take().map_or(Ok(()), |_lock| fs::remove_dir_all(&self.folder))
    }

    /// Removes the files that `now` covers whole and `before` did not.
    pub fn remove_covered(&self, before: &[Position], now: &[Position]) {
        for (shard, &(next, _)) in now.iter().enumerate() {
            for number in before.get(shard).map_or(0, |position| position.0)..next {
                _ = fs::remove_file(self.path(shard, number));
            }
        }
    }

    fn path(&self, shard: usize, number: u32) -> PathBuf {
        self.folder.join(format!("{shard}.{number}"))
    }
}

impl Appender {
    /// Writes an [`Event`]. After a failure the sums in memory are still right, so it fails no call.
    pub fn append(&mut self, journal: &Journal, shard: usize, event: [&[Entry]; 3]) {
        if !self.has_failed && journal.is_started.load(Ordering::Acquire) {
            self.has_failed = self.write(journal, shard, event).is_err();
        }
    }

    fn write(&mut self, journal: &Journal, shard: usize, event: [&[Entry]; 3]) -> Result<()> {
        self.line.clear();
        for (entries, before) in event.into_iter().zip(b"[,,") {
            self.line.push(*before);
            file::write_list(&mut self.line, entries.iter().map(|it| (&it.line, it.tally())))?;
        }
        self.line.extend(b"]\n");
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let path = journal.path(shard, self.position.0);
                none.insert(OpenOptions::new().append(true).create(true).mode(0o600).open(path)?)
            }
        };
        file.write_all(&self.line)?;
        self.position.1 += self.line.len() as u64;
        Ok(())
    }

    /// How far the file goes. A failed write may have left part of a line, so its file ends there.
    pub fn mark(&mut self) -> Position {
        if std::mem::take(&mut self.has_failed) || self.position.1 > FILE_BYTES {
            (self.file, self.position) = (None, (self.position.0 + 1, 0));
        }
        self.position
    }
}

/// The folder that holds the folder of each run.
pub fn root(ledger: &Path) -> PathBuf {
    ledger.with_file_name("ledger-journal")
}

/// Visits a run's events past the `covered` position of each shard. An unfinished line is left out.
pub fn replay(folder: &Path, covered: &[Position], mut visit: impl FnMut(Event)) -> Result<()> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        files => files?,
    };
    for file in files {
        let file = file?;
        let Some((shard, number)) = file.file_name().to_str().and_then(parse_name) else {
            continue;
        };
        let (first, offset) = covered.get(shard).copied().unwrap_or_default();
        if number >= first {
            let bytes = fs::read(file.path())?;
            let rest = bytes.get(if number == first { offset as usize } else { 0 }..);
            let lines = rest.unwrap_or_default().split(|byte| *byte == b'\n');
            lines.filter_map(|line| serde_json::from_slice(line).ok()).for_each(&mut visit);
        }
    }
    Ok(())
}

fn parse_name(name: &str) -> Option<(usize, u32)> {
    let (shard, number) = name.split_once('.')?;
    shard.parse().ok().zip(number.parse().ok())
}
