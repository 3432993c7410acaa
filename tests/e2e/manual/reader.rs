//! Someone who types a page's commands in order, in an empty home folder.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use agentrouter_harness::*;
use tokio::process::Command;
use toml::Table;

use super::page::{Page, template};

/// Each method that takes a command is given its start, so a test fails when its page changes.
pub struct Reader {
    pub page: Page,
    home: Setup,
    commands: VecDeque<String>,
    /// What later commands depend on: the folder, variables and functions.
    typed: String,
    /// The ports that the page names, and the addresses that stand in for them.
    ports: Vec<(i64, String)>,
    pub nowhere: ClosedPort,
}

impl Reader {
    pub fn of(path: &str) -> Self {
        let (page, home) = (Page::read(path), Setup::verbatim(""));
        fs::remove_file(home.path("config.toml")).unwrap();
        fs::create_dir(home.path("bin")).unwrap();
        let binary = Path::new(home.command(&[]).as_std().get_program()).canonicalize().unwrap();
        std::os::unix::fs::symlink(binary, home.path("bin/agentrouter")).unwrap();
        let (commands, nowhere) = (page.commands().into(), ClosedPort::reserve());
        Self { page, home, commands, typed: String::new(), ports: Vec::new(), nowhere }
    }

    /// Puts `real` in the place of `shown` in the commands to come.
    pub fn fill(&mut self, shown: &str, real: &str) {
        self.commands.iter_mut().for_each(|command| *command = command.replacen(shown, real, 1));
    }

    /// Does what the page asks for in words.
    pub fn assume(&mut self, command: &str) {
        self.typed.extend([command, "\n"]);
    }

    pub async fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().await.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Runs the next command, which must succeed, and returns what it printed.
    pub async fn run(&mut self, start: &str) -> String {
        let command = self.next(start);
        self.shell(&command).await
    }

    /// Runs the next command once, keeps the variable that it sets, and returns its value.
    pub async fn run_for(&mut self, start: &str, variable: &str) -> String {
        let command = self.next(start);
        let value = self.shell(&format!("{command}\nprintf %s \"${variable}\"")).await;
        self.assume(&format!("{variable}='{value}'"));
        value
    }

    /// For a command whose effect is on the shell itself.
    pub fn keep(&mut self, start: &str) {
        let command = self.next(start);
        self.assume(&command);
    }

    pub fn leave_out(&mut self, start: &str, reason: &str) {
        println!("left out, as {reason}: {}", self.next(start));
    }

    /// For `make` in a plugin's folder, which `make test` has run for each template.
    pub async fn make(&mut self, kind: &str) {
        self.next("make");
        self.write("plugin.wasm", template(kind)).await;
    }

    /// Runs the next command, which starts a gateway.
    pub async fn serve(&mut self, start: &str) -> Gateway {
        let command = self.next(start);
        self.start(&command).await
    }

    /// For a page that takes a running gateway for granted.
    pub async fn given(&mut self, config: &str) -> Gateway {
        self.write("config.toml", config).await;
        self.start("agentrouter").await
    }

    /// Has the shell say how it would start the gateway, and starts it so, but on free ports.
    async fn start(&mut self, command: &str) -> Gateway {
        let spy = r#"agentrouter() { printf '%s\0' "$*"; env -0; }"#;
        let told = self.shell(&format!("{spy}\n{command}")).await;
        let (arguments, environment) = told.split_once('\0').unwrap();
        let variables = environment.split('\0').filter_map(|pair| pair.split_once('='));
        let setup = variables.fold(Setup::new(""), |setup, (name, value)| setup.env(name, value));
        let mut named = [8000, 9700];
        let gateway = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
            ["demo"] => setup.start_with(&["demo", "--port", "0"]).await,
            ref arguments @ ([] | ["--config", _]) => {
                let path = self.folder().await.join(arguments.last().unwrap_or(&"config.toml"));
                let moved = self.on_free_ports(&path, &mut named);
                setup.start_with(&["--config", moved.to_str().unwrap()]).await
            }
            _ => panic!("`{command}` starts no gateway"),
        };
        let addresses = [&gateway.url, &gateway.admin.url].map(|url| url.replace("http://", ""));
        self.ports.extend(named.into_iter().zip(addresses));
        gateway
    }

    /// Copies a config, and notes the ports that it named.
    fn on_free_ports(&self, path: &Path, named: &mut [i64; 2]) -> PathBuf {
        let mut text = fs::read_to_string(path).unwrap();
        for (port, address) in &self.ports {
            text = text.replace(&format!("127.0.0.1:{port}/"), &format!("{address}/"));
        }
        let mut config: Table = text.parse().unwrap();
        for (listener, port) in ["server", "admin"].into_iter().zip(named) {
            let table = config.entry(listener).or_insert(Table::new().into());
            let given = table.as_table_mut().unwrap().insert("port".into(), 0.into());
            *port = given.and_then(|given| given.as_integer()).unwrap_or(*port);
        }
        let copy = path.with_file_name("served.toml");
        fs::write(&copy, config.to_string()).unwrap();
        copy
    }

    /// Curl reaches the gateways of this test under the page's ports, and nothing else.
    pub async fn shell(&self, command: &str) -> String {
        let routes = self.ports.iter().map(|(port, to)| format!("--connect-to :{port}:{to}\n"));
        let routes =
            routes.collect::<String>() + &format!("--connect-to ::{}\n", self.nowhere.addr);
        fs::write(self.home.path(".curlrc"), routes).unwrap();
        let [home, bin, state] = ["", "bin", "state"].map(|name| self.home.path(name));
        let mut shell = Command::new("bash");
        shell.args(["-ec", &format!("{}{command}", self.typed)]).current_dir(&home).env_clear();
        shell.envs([("HOME", &home), ("TMPDIR", &home), ("XDG_STATE_HOME", &state)]);
        shell.envs(NO_METADATA_SERVICES);
        shell.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        let output = shell.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{}: `{command}` failed:\n{complaint}", self.page.path);
        String::from_utf8(output.stdout).unwrap()
    }

    async fn folder(&self) -> PathBuf {
        self.shell("pwd").await.trim_end().into()
    }

    fn next(&mut self, start: &str) -> String {
        let command = self.commands.pop_front().unwrap_or_default();
        assert!(command.starts_with(start), "{} has `{command}` for `{start}`", self.page.path);
        command
    }

    pub fn finish(self) {
        assert!(self.commands.is_empty(), "{} also has {:#?}", self.page.path, self.commands);
    }
}
