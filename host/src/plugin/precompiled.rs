//! The built-ins' machine code as the release archive and the image ship it, beside the program.
//! With it, a first start compiles nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::code_cache::write_entry;
use super::engine::settings;

const FOLDER: &str = "agentrouter-compiled";

/// The folder, unless someone other than the program's owner could have put code in it.
pub fn find() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let folder = program.with_file_name(FOLDER);
    let (of_program, of_folder) = (program.metadata().ok()?, folder.symlink_metadata().ok()?);
    (of_folder.uid() == of_program.uid() && of_folder.mode() & 0o022 == 0).then_some(folder)
}

pub fn entry(folder: &Path, digest: &str) -> PathBuf {
    folder.join(format!("{digest}.zst"))
}

/// Compiles every built-in for other processors of this kind too, and returns the folder. One that
/// lacks an instruction refuses the code, and compiles its own.
pub fn write() -> Result<PathBuf> {
    let mut config = settings();
    // With a target named, wasmtime does not use this processor's own extensions.
    config.target(env!("TARGET"))?;
    if cfg!(target_arch = "x86_64") {
        // SAFETY: this engine runs no code, and the one that loads it checks the processor first.
        unsafe { config.cranelift_flag_enable("x86-64-v3") };
    }
    let engine = wasmtime::Engine::new(&config)?;
    let folder = std::env::current_exe()?.with_file_name(FOLDER);
    for built_in in agentrouter_builtins::ALL {
        let code = engine.precompile_component(built_in.wasm)?;
        write_entry(&entry(&folder, built_in.digest), &code)?;
    }
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}
