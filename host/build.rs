//! `include_dir!` does not tell cargo which folders it reads.

fn main() {
    println!("cargo::rustc-env=TARGET={}", std::env::var("TARGET").expect("set by cargo"));
    println!("cargo::rerun-if-changed=console");
    println!("cargo::rerun-if-changed=templates");
}
