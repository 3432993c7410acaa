//! A PostgreSQL server of the test's own, and tests that run on both database engines.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::gateway::target_folder;
use crate::{CERTIFICATE, ClosedPort, eventually};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// Stopped on drop.
pub struct Postgres {
    port: ClosedPort,
    folder: TempDir,
    settings: Vec<String>,
    process: Option<Child>,
}

/// Where the gateways of a test keep their tables.
pub enum Engine {
    Sqlite,
    Postgres(Postgres),
}

/// Makes `async fn name(engine: Engine)` into the tests `name::sqlite` and `name::postgres`.
#[macro_export]
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test($crate::Engine::Postgres($crate::Postgres::start().await)).await;
            }
        }
    )+};
}

impl Engine {
    /// The `[database]` table, if the engine needs one.
    pub fn block(&self) -> String {
        match self {
            Self::Sqlite => String::new(),
            Self::Postgres(server) => server.block(),
        }
    }
}

impl Postgres {
    pub const PASSWORD: &str = "pg-Zx81qLm4Tw";

    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `settings` are the server's own. With `ssl=on` it shows [`CERTIFICATE`].
    pub async fn start_with(settings: &[&str]) -> Self {
        let folder = tokio::task::spawn_blocking(new_cluster).await.unwrap();
        let settings = settings.iter().map(|setting| format!("--{setting}")).collect();
        let mut server = Self { port: ClosedPort::reserve(), folder, settings, process: None };
        server.revive().await;
        server
    }

    pub fn addr(&self) -> std::net::SocketAddr {
        self.port.addr
    }

    pub fn url(&self) -> String {
        format!("postgres://gateway:{}@{}/postgres", Self::PASSWORD, self.addr())
    }

    /// The `[database]` table of a gateway that uses this server.
    pub fn block(&self) -> String {
        format!("\n[database]\nurl = \"{}\"\n", self.url())
    }

    /// Runs statements, and returns a line for each row, with `|` between the columns.
    pub async fn query(&self, sql: &str) -> String {
        self.try_query(sql).await.unwrap_or_else(|error| panic!("{error:?} in {sql}"))
    }

    pub async fn try_query(&self, sql: &str) -> Result<String, tokio_postgres::Error> {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await?;
        tokio::spawn(connection);
        let mut lines = Vec::new();
        for message in client.simple_query(sql).await? {
            if let SimpleQueryMessage::Row(row) = message {
                let columns = (0..row.len()).map(|column| row.get(column).unwrap_or_default());
                lines.push(Vec::from_iter(columns).join("|"));
            }
        }
        Ok(lines.join("\n"))
    }

    /// Ends every connection at once, as a crash does. What was committed stays.
    pub async fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        tokio::task::spawn_blocking(move || quit(&mut process)).await.unwrap();
    }

    /// Comes back with its data, on the same port.
    pub async fn revive(&mut self) {
        let log = self.folder.path().join("log");
        let mut command = program("postgres", self.folder.path());
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "--shared_buffers=16MB"]);
        command.args(["-p", &self.addr().port().to_string()]).args(&self.settings);
        self.process = Some(command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
        eventually("PostgreSQL to answer", async || {
            let ended = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(ended, None, "{}", fs::read_to_string(&log).unwrap());
            self.try_query("SELECT").await.is_ok()
        })
        .await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.revive().await;
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.process.iter_mut().for_each(quit);
    }
}

fn quit(process: &mut Child) {
    if let Ok(None) = process.try_wait() {
        _ = kill_process(Pid::from_child(process), Signal::QUIT);
        _ = process.wait();
    }
}

/// Debian keeps the server's programs off the `PATH`, in a folder for each version.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = versions.map(|it| it.path().join("bin")).chain(std::env::split_paths(&path));
    let found = folders.find(|folder| folder.join("initdb").exists());
    found.expect("these tests need PostgreSQL: run `scripts/require postgres`")
});

/// `initdb` takes seconds, so it runs once, and each server starts from a copy of its result.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = run(program("postgres", Path::new("/")).arg("--version"));
    let version = version.split_whitespace().nth(2).unwrap();
    let template = target_folder().join(format!("postgres-{version}-for-tests"));
    if !template.exists() {
        let folder = scratch_folder();
        fs::write(folder.path().join("password"), Postgres::PASSWORD).unwrap();
        let mut initdb = program("initdb", folder.path());
        initdb.args(["-D", "data", "-U", "gateway", "--pwfile=password", "--auth=scram-sha-256"]);
        run(initdb.args(["--encoding=UTF8", "--locale=C", "--no-sync", "--wal-segsize=1"]));
        let staged = TempDir::new_in(target_folder()).unwrap();
        run(Command::new("cp").arg("-Rp").arg(folder.path().join("data")).arg(staged.path()));
        // Another process may have got there first.
        _ = fs::rename(staged.path().join("data"), &template);
    }
    template
});

fn new_cluster() -> TempDir {
    let folder = scratch_folder();
    let data = folder.path().join("data");
    run(Command::new("cp").arg("-Rp").arg(&*TEMPLATE).arg(&data));
    for (name, pem) in [("server.crt", &CERTIFICATE.pem), ("server.key", &CERTIFICATE.key_pem)] {
        fs::write(data.join(name), pem).unwrap();
        fs::set_permissions(data.join(name), fs::Permissions::from_mode(0o600)).unwrap();
    }
    if getuid().is_root() {
        run(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(&data));
    }
    folder
}

fn scratch_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    chown(folder.path(), getuid().is_root().then_some(NOBODY), None).unwrap();
    folder
}

fn program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(PROGRAMS.join(name));
    command.current_dir(folder).env_clear().env("HOME", folder).stdin(Stdio::null());
    if getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
