//! The file lock by which a run shows that it is alive. The system drops it when the process dies.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Its file is removed on drop.
pub struct RunLock {
    path: PathBuf,
    _file: File,
}

impl RunLock {
    pub fn take(ledger: &Path, run: &str) -> Result<Self> {
        let path = lock_path(ledger, run);
        let locking = || -> std::io::Result<File> {
            path.parent().map(fs::create_dir_all).transpose()?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        let file =
            locking().with_context(|| format!("cannot write beside {}", ledger.display()))?;
        Ok(Self { path, _file: file })
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub fn is_free(ledger: &Path, run: &str) -> bool {
    match File::open(lock_path(ledger, run)) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

pub fn remove(ledger: &Path, run: &str) {
    _ = fs::remove_file(lock_path(ledger, run));
}

fn lock_path(ledger: &Path, run: &str) -> PathBuf {
    ledger.with_file_name(format!("ledger.{run}.lock"))
}
