//! Writing the built-ins' machine code as the release archive and the image ship it, beside the program.
//! With it, a first start compiles nothing.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::code_cache::{SHIPPED_FOLDER, shipped_entry, write_entry};
use super::engine::settings;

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
    let folder = std::env::current_exe()?.with_file_name(SHIPPED_FOLDER);
    for built_in in agentrouter_builtins::ALL {
        let code = engine.precompile_component(built_in.wasm)?;
        write_entry(&shipped_entry(&folder, built_in.digest), &code)?;
    }
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}
