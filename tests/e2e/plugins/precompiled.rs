//! The compiled built-ins that are shipped beside the program.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use agentrouter_harness::*;

#[test]
fn a_first_start_compiles_nothing_unless_others_can_write_to_the_shipped_code() {
    let folder = tempfile::tempdir_in(binary().parent().unwrap()).unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::hard_link(binary(), at("agentrouter")).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(at("agentrouter"));
        let output = command.args(arguments).env_clear().current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    fs::write(at("config.toml"), format!("server.data_dir = 'data'\n{}", echo_block("m"))).unwrap();

    run(&["plugin", "precompile"]);
    run(&["--validate"]);
    assert!(!at("data/compiled").exists());

    fs::set_permissions(at("agentrouter-compiled"), PermissionsExt::from_mode(0o777)).unwrap();
    run(&["--validate"]);
    assert!(at("data/compiled").exists());
}
