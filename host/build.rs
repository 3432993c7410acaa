//! Builds the components in `plugins/` and writes the table that embeds them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let host = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("set by cargo"));
    let workspace = host.parent().expect("the host is inside the workspace");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    for input in ["plugins", "plugin-sdk", "wit", "host/templates", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }

    // `include_dir!` does not tell cargo what it reads.
    println!("cargo::rerun-if-changed=console");

    let mut names: Vec<String> = fs::read_dir(workspace.join("plugins"))
        .expect("plugins/ is readable")
        .flatten()
        .filter(|entry| entry.path().join("Cargo.toml").exists())
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();

    // OUT_DIR is <target>/<profile>/build/<package>/out. All profiles share one component build.
    let target_dir = out.ancestors().nth(4).expect("OUT_DIR is inside the target folder");
    let built = build_components(workspace, &target_dir.join("components"), &names);

    let rows: String = names
        .iter()
        .map(|name| {
            format!("({name:?}, include_bytes!({:?})),", built.join(format!("plugin_{name}.wasm")))
        })
        .collect();
    fs::write(out.join("built_in.rs"), format!("&[{rows}]")).expect("OUT_DIR is writable");
}

fn build_components(workspace: &Path, target_dir: &Path, names: &[String]) -> PathBuf {
    let status = Command::new(env::var_os("CARGO").expect("set by cargo"))
        .current_dir(workspace)
        .args(["build", "--locked", "--profile", "component", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(names.iter().map(|name| format!("--package=plugin-{name}")))
        // The outer build's flags are for another target, and its wrapper may be clippy.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the components did not build; try `rustup target add {TARGET}`");
    target_dir.join(TARGET).join("component")
}
