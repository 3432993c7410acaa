//! The copy of the run-time keys in `data_dir`, for a start while the database is away.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::access::stored::{Record, Stored};

pub const FILE_NAME: &str = "access-copy.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Content<R> {
    format: u32,
    version: Option<String>,
    had_keys: bool,
    records: Vec<R>,
}

/// Without a sound copy, the result is a state that is not known.
pub fn read(path: &Path) -> Stored {
    let content = fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    match content.filter(|content: &Content<Record>| content.format == FORMAT) {
        Some(content) => Stored::of(content.version, content.had_keys, content.records),
        None => Stored::of(None, false, Vec::new()),
    }
}

pub fn write(path: &Path, stored: &Stored) {
    let (version, records) = (stored.version.clone(), stored.records().collect());
    let content = Content { format: FORMAT, version, had_keys: stored.had_keys, records };
    let writing = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        // A temporary file has mode 0600 from its creation.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&content)?)?;
        file.persist(path)?;
        Ok(())
    };
    if let Err(error) = writing() {
        // An outdated copy could bring a revoked key back.
        _ = fs::remove_file(path);
        let path = path.display();
        tracing::warn!(%error, "cannot write {path}, so the next start needs the database");
    }
}
