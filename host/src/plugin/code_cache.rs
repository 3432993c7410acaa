//! Compiled components on disk. Unlike those of wasmtime's own cache, the entries carry a
//! checksum: they are machine code, so a damaged one must never run.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use wasmtime::component::Component;

/// The folder beside the program, with the built-ins as a release ships them.
pub const SHIPPED_FOLDER: &str = "agentrouter-compiled";
/// Past this size, the entries that were used longest ago are removed.
const MAX_TOTAL_BYTES: u64 = 512 << 20;
/// A damaged entry may claim any size, so no more than this is allocated for one.
const MAX_CODE_BYTES: u64 = 2 << 30;
/// The flag of a zstd frame's fifth byte which says that a checksum ends it.
const HAS_CHECKSUM: u8 = 0b100;

pub struct CodeCache {
    folder: PathBuf,
    shipped: Option<PathBuf>,
    engine: wasmtime::Engine,
    /// A hash of wasmtime's version, its settings and the CPU, on which compiled code depends.
    compiler: u64,
}

impl CodeCache {
    pub fn new(folder: PathBuf, engine: &wasmtime::Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self {
            folder,
            shipped: shipped_folder(),
            engine: engine.clone(),
            compiler: hasher.finish(),
        }
    }

    pub fn get_or_compile(
        &self,
        digest: &str,
        wasm: &[u8],
        announce: &dyn Fn(),
    ) -> wasmtime::Result<Component> {
        let entry = self.folder.join(format!("{digest}-{:016x}.zst", self.compiler));
        if let Ok(component) = self.read(&entry) {
            _ = File::open(entry).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(component);
        }
        if let Some(folder) = &self.shipped
            && let Ok(component) = self.read(&shipped_entry(folder, digest))
        {
            return Ok(component);
        }
        announce();
        tracing::debug!(digest, "compiling a component");
        let component = Component::new(&self.engine, wasm)?;
        if let Err(error) = write_entry(&entry, &component.serialize()?).and_then(|()| self.prune())
        {
            let folder = self.folder.display();
            tracing::warn!("cannot keep compiled plugins in {folder}: {error:#}");
        }
        Ok(component)
    }

    fn read(&self, entry: &Path) -> Result<Component> {
        let packed = fs::read(entry)?;
        ensure!(packed.get(4).is_some_and(|flags| flags & HAS_CHECKSUM != 0), "no checksum");
        let code = zstd::bulk::decompress(&packed, code_size(&packed)?)?;
        // SAFETY: the checksum shows that these are the bytes which `write_entry` had from wasmtime.
        // Whoever can write to the data folder, or owns the program, is trusted as the gateway's user is.
        Ok(unsafe { Component::deserialize(&self.engine, code) }?)
    }

    fn prune(&self) -> Result<()> {
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let mut entries: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "zst"))
            .filter_map(|path| Some((path.metadata().ok()?, path)))
            .collect();
        entries.sort_by_key(|(file, _)| std::cmp::Reverse(file.modified().ok()));
        let mut total = 0;
        for (file, path) in entries {
            total += file.len();
            if total > MAX_TOTAL_BYTES {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// The folder of shipped code, unless someone other than the program's owner could have put code in it.
fn shipped_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let folder = program.with_file_name(SHIPPED_FOLDER);
    let (of_program, of_folder) = (program.metadata().ok()?, folder.symlink_metadata().ok()?);
    (of_folder.uid() == of_program.uid() && of_folder.mode() & 0o022 == 0).then_some(folder)
}

pub fn shipped_entry(folder: &Path, digest: &str) -> PathBuf {
    folder.join(format!("{digest}.zst"))
}

/// Gateways may share the folder, so an entry appears whole or not at all.
pub fn write_entry(entry: &Path, code: &[u8]) -> Result<()> {
    entry.parent().map(fs::create_dir_all).transpose()?;
    let unfinished = entry.with_extension(format!("{:x}.zst", fastrand::u64(..)));
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    File::create_new(&unfinished)?.write_all(&compressor.compress(code)?)?;
    Ok(fs::rename(unfinished, entry)?)
}

fn code_size(packed: &[u8]) -> Result<usize> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten();
    Ok(size.filter(|size| *size <= MAX_CODE_BYTES).context("no usable size")?.try_into()?)
}
