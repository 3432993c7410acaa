//! The real binary, run in a folder of its own.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use toml::{Table, toml};

use crate::{CERTIFICATE, Client, eventually, in_time};

/// The first start compiles components, perhaps on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(180);

/// Keeps the gateway from looking for credentials at a cloud's metadata address.
pub const NO_METADATA_SERVICES: [(&str, &str); 3] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("NO_GCE_CHECK", "true"),
    ("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential"),
];

/// A temporary folder with a `config.toml`, and the environment to run the binary in.
pub struct Setup {
    folder: TempDir,
    environment: Vec<(String, String)>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running daemon, and a [`Client`] of it. Killed on drop; a failing test prints its log.
pub struct Gateway {
    client: Client,
    /// Sends the token that the gateway generates once it has keys.
    pub admin: Client,
    process: Child,
    pub setup: Setup,
}

impl Setup {
    /// Unless `config` says otherwise: free ports, two workers and a 1 ms retry backoff.
    pub fn new(config: &str) -> Self {
        Self::verbatim(&with_test_defaults(config))
    }

    /// For tests of the file itself.
    pub fn verbatim(config: &str) -> Self {
        let setup = Self { folder: TempDir::new().unwrap(), environment: Vec::new() };
        let shared = target_folder().join("compiled-for-tests");
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir_all(setup.data_dir()).unwrap();
        std::os::unix::fs::symlink(shared, setup.data_dir().join("compiled")).unwrap();
        setup.file("config.toml", config)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Makes the gateway trust mocks that speak TLS.
    pub fn trusting_mocks(self) -> Self {
        let roots = self.path("roots.pem");
        self.file("roots.pem", &CERTIFICATE.pem).env("SSL_CERT_FILE", roots.to_str().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The default `server.data_dir` in this environment.
    pub fn data_dir(&self) -> PathBuf {
        self.path("state/agentrouter")
    }

    /// Where the gateway keeps an admin token of its own making.
    pub fn admin_token_file(&self) -> PathBuf {
        let config: Table = read_lossy(&self.path("config.toml")).parse().unwrap_or_default();
        let given = config.get("server").and_then(|server| server.get("data_dir")?.as_str());
        given.map_or_else(|| self.data_dir(), |folder| self.path(folder)).join("admin-token")
    }

    /// Replaces the config as an editor does, by a rename, with the defaults of [`Setup::new`].
    pub fn rewrite_config(&self, config: &str) {
        fs::write(self.path("config.new"), with_test_defaults(config)).unwrap();
        fs::rename(self.path("config.new"), self.path("config.toml")).unwrap();
    }

    /// The binary, in this folder and with no inherited environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = binary();
        assert!(binary.exists(), "{binary:?} is missing: run `cargo build --workspace --bins`");
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(self.folder.path()).env_clear().kill_on_drop(true);
        command.env("HOME", self.folder.path()).env("XDG_STATE_HOME", self.path("state"));
        command.envs(NO_METADATA_SERVICES);
        command.envs(self.environment.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Runs a command to its end.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        let output = timeout(START_TIMEOUT, self.command(arguments).output()).await;
        let output = output.expect("the command did not end").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code();
        Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub async fn start(self) -> Gateway {
        self.start_with(&[]).await
    }

    /// Returns once the daemon serves.
    pub async fn start_with(self, arguments: &[&str]) -> Gateway {
        let [stdout, stderr] = [self.path("stdout"), self.path("stderr")];
        let mut command = self.command(arguments);
        command.stdout(Stdio::piped()).stderr(fs::File::create(&stderr).unwrap());
        let mut process = command.spawn().unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap());
        let mut client_at = async |prefix: &str| loop {
            let mut line = String::new();
            let read = timeout(START_TIMEOUT, printed.read_line(&mut line)).await;
            assert!(matches!(read, Ok(Ok(1..))), "no start:\n{}", read_lossy(&stderr));
            if let Some(url) = line.trim_end().strip_prefix(prefix) {
                break Client::new(&url.replace("0.0.0.0", "127.0.0.1"));
            }
        };
        let client = client_at("agentrouter listening on ").await;
        let admin = client_at("admin listening on ").await.with_token_from(self.admin_token_file());
        let mut rest = tokio::fs::File::create(stdout).await.unwrap();
        tokio::spawn(async move { tokio::io::copy(&mut printed, &mut rest).await });
        Gateway { client, admin, setup: self, process }
    }
}

impl Output {
    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl Gateway {
    pub async fn start(config: &str) -> Self {
        Setup::new(config).start().await
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        read_lossy(&self.setup.path("stderr"))
    }

    /// Standard output so far, after the lines with the addresses.
    pub fn printed(&self) -> String {
        read_lossy(&self.setup.path("stdout"))
    }

    /// Waits for a line of the log that holds `text`, and returns it.
    pub async fn logged(&self, text: &str) -> String {
        eventually(&format!("`{text}` in the log"), async || self.log().contains(text)).await;
        self.log().lines().find(|line| line.contains(text)).unwrap().to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(&self.process, signal);
    }

    /// Waits for the daemon to end, and returns its exit code.
    pub async fn exited(&mut self) -> Option<i32> {
        in_time("the daemon to exit", self.process.wait()).await.unwrap().code()
    }

    /// Kills the daemon if it still runs, and keeps its folder for another start.
    pub fn into_setup(self) -> Setup {
        self.setup
    }

    pub fn resident_bytes(&self) -> u64 {
        self.memory("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// Resident memory without the pages of the binary, which come in as its code first runs.
    pub fn anonymous_bytes(&self) -> u64 {
        self.memory("RssAnon:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = read_lossy(&self.in_proc("status"));
        let kilobytes = status.split(field).nth(1).unwrap().split_whitespace().next().unwrap();
        kilobytes.parse::<u64>().unwrap() << 10
    }

    pub fn descriptors(&self) -> u64 {
        fs::read_dir(self.in_proc("fd")).unwrap().count() as u64
    }

    /// Unlike its descriptors, these do not grow when it first opens a database.
    pub fn sockets(&self) -> u64 {
        let targets = fs::read_dir(self.in_proc("fd")).unwrap().flatten();
        let targets = targets.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64
    }

    /// Each plugin instance adds several.
    pub fn memory_mappings(&self) -> u64 {
        read_lossy(&self.in_proc("maps")).lines().count() as u64
    }

    pub fn limit_descriptors(&self, most: u64) {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        prlimit(Some(pid(&self.process)), Resource::Nofile, limit).unwrap();
    }

    fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.process.id().unwrap()).into()
    }
}

impl Deref for Gateway {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = read_lossy(&self.path("stderr"));
            let tail = log.ceil_char_boundary(log.len().saturating_sub(20_000));
            eprintln!("---- the gateway's log ----\n{}", &log[tail..]);
        }
    }
}

pub(crate) fn send_signal(process: &Child, signal: Signal) {
    kill_process(pid(process), signal).unwrap();
}

fn pid(process: &Child) -> Pid {
    Pid::from_raw(process.id().expect("the process has ended") as i32).unwrap()
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The gateway under test. The `mock` program is expected beside it.
pub fn binary() -> PathBuf {
    let named = std::env::var_os("AGENTROUTER_BIN");
    named.map_or_else(|| target_folder().join("agentrouter"), PathBuf::from)
}

/// A path from the root of the checkout.
pub fn in_project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// Such as `target/debug`, whose `deps` holds the test executable.
pub(crate) fn target_folder() -> PathBuf {
    let executable = std::env::current_exe().unwrap();
    executable.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().into()
}

fn with_test_defaults(config: &str) -> String {
    let mut table: Table = config.parse().unwrap_or_else(|error| panic!("{error}in\n{config}"));
    let defaults = toml! {
        server = { port = 0, workers = 2 }
        admin = { port = 0 }
        retry = { backoff_ms = 1 }
    };
    for (name, mut section) in defaults {
        if let Some(toml::Value::Table(given)) = table.remove(&name) {
            section.as_table_mut().unwrap().extend(given);
        }
        table.insert(name, section);
    }
    table.to_string()
}
