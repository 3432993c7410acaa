//! Builds the components in `plugins/` and writes the table that embeds them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect("set by cargo"));
    let (host, out) = (variable("CARGO_MANIFEST_DIR"), variable("OUT_DIR"));
    let workspace = host.parent().expect("a package is in a folder");
    // `include_dir!` does not tell cargo what it reads.
    println!("cargo::rerun-if-changed=console");
    println!("cargo::rerun-if-changed=templates");

    // A packaged crate has no workspace around it, and carries the components already built.
    let (folder, names) = if workspace.join("plugins/conditions").exists() {
        // OUT_DIR is <target>[/<platform>]/<profile>/build/<package>/out. All share one build.
        let target_dir = out.ancestors().skip(4).find(|it| !it.ends_with(variable("TARGET")));
        let target_dir = target_dir.expect("OUT_DIR is inside the target folder");
        let names = entries(&workspace.join("plugins"), |plugin| {
            plugin.join("Cargo.toml").exists().then(|| plugin.file_name()?.to_str())?
        });
        (build_components(workspace, &target_dir.join("components"), &names), names)
    } else {
        let staged = host.join("components");
        let names = entries(&staged, |file| file.file_stem()?.to_str()?.strip_prefix("plugin_"));
        (staged, names)
    };

    let row = |name: &String| {
        let file = folder.join(format!("plugin_{name}.wasm"));
        let digest = Sha256::digest(fs::read(&file).expect("the component has been built"));
        format!(
            "BuiltIn {{ name: {name:?}, digest: \"{digest:x}\", wasm: include_bytes!({file:?}) }},"
        )
    };
    let rows: String = names.iter().map(row).collect();
    fs::write(out.join("built_in.rs"), format!("&[{rows}]")).expect("OUT_DIR is writable");
}

/// The sorted names that `name` gives to the entries of a folder.
fn entries(folder: &Path, name: impl Fn(&Path) -> Option<&str>) -> Vec<String> {
    let entries =
        fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut names: Vec<String> =
        entries.flatten().filter_map(|entry| name(&entry.path()).map(str::to_owned)).collect();
    names.sort();
    names
}

fn build_components(workspace: &Path, target_dir: &Path, names: &[String]) -> PathBuf {
    for input in ["plugins", "plugin-sdk", "wit", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    // One at a time: a crate that is also built as a library is not optimised as a whole.
    for name in names {
        let status = Command::new(env::var_os("CARGO").expect("set by cargo"))
            .current_dir(workspace)
            .args(["rustc", "--locked", "--crate-type", "cdylib", "--profile", "component"])
            .args(["--package", &format!("plugin-{name}"), "--target", TARGET, "--target-dir"])
            .arg(target_dir)
            // The outer build's flags are for another target, and its wrapper may be clippy.
            .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .status()
            .expect("cargo runs");
        assert!(status.success(), "`{name}` did not build; try `rustup target add {TARGET}`");
    }
    target_dir.join(TARGET).join("component")
}
