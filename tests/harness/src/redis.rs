//! A Redis or Valkey server of the test's own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::gateway::send_signal;
use crate::{ClosedPort, RawConnection, eventually, in_project};

/// Killed on drop.
pub struct Redis {
    recipe: Recipe,
    process: Child,
    _folder: TempDir,
}

/// How to start a server again.
struct Recipe {
    program: &'static str,
    port: ClosedPort,
    folder: PathBuf,
    config: String,
    arguments: Vec<String>,
    /// The server is a Redis Cluster by itself, whose nodes would talk on this port.
    bus: Option<ClosedPort>,
}

impl Redis {
    /// `REDIS_KIND` makes this a Valkey, or a Redis Cluster of one node, which is as strict about
    /// slots as a larger one.
    pub async fn start() -> Self {
        match std::env::var("REDIS_KIND").as_deref() {
            Ok("valkey") => Self::configured("valkey-server", "").await,
            Ok("cluster") => {
                let bus = ClosedPort::reserve();
                let config = format!("cluster-enabled yes\ncluster-port {}", bus.addr.port());
                Self::launch("redis-server", &config, &[], Some(bus)).await
            }
            Ok(other) => panic!("REDIS_KIND is `valkey` or `cluster`, not `{other}`"),
            Err(_) => Self::start_with(&[]).await,
        }
    }

    /// `arguments` are the server's own, such as `["--requirepass", "secret"]`.
    pub async fn start_with(arguments: &[&str]) -> Self {
        Self::launch("redis-server", "", arguments, None).await
    }

    /// `config` is the text of the server's file. With `sentinel monitor` in it, this is a Sentinel.
    pub async fn configured(program: &'static str, config: &str) -> Self {
        let mode = config.contains("sentinel monitor").then_some("--sentinel");
        Self::launch(program, config, mode.as_slice(), None).await
    }

    async fn launch(
        program: &'static str,
        config: &str,
        arguments: &[&str],
        bus: Option<ClosedPort>,
    ) -> Self {
        let (scratch, port) = (TempDir::new().unwrap(), ClosedPort::reserve());
        let arguments = arguments.iter().map(|&argument| argument.into()).collect();
        let (folder, config) = (scratch.path().join("data"), config.to_owned());
        let recipe = Recipe { program, port, folder, config, arguments, bus };
        Self { process: recipe.spawn().await, recipe, _folder: scratch }
    }

    pub fn addr(&self) -> SocketAddr {
        self.recipe.port.addr
    }

    /// Runs inline commands, one a line, and returns the replies as sent.
    pub async fn query(&self, commands: &str) -> String {
        self.recipe.query(commands).await
    }

    /// Connections stay open, but nothing is answered until [`thaw`](Self::thaw).
    pub fn freeze(&self) {
        send_signal(&self.process, Signal::STOP);
    }

    pub fn thaw(&self) {
        send_signal(&self.process, Signal::CONT);
    }

    pub async fn stop(&mut self) {
        self.process.kill().await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.revive().await;
    }

    /// Comes back empty, on the same port.
    pub async fn revive(&mut self) {
        self.process = self.recipe.spawn().await;
    }
}

impl Recipe {
    /// A Sentinel does not know `QUIT`, so the end of the replies is marked with an answer.
    async fn query(&self, commands: &str) -> String {
        let mut connection = RawConnection::open(self.port.addr).await;
        connection.write(format!("{commands}\r\nEND-OF-QUERY\r\n")).await;
        let replies = connection.read_until("END-OF-QUERY").await;
        replies[..replies.rfind("-ERR unknown command").unwrap()].to_owned()
    }

    async fn spawn(&self) -> Child {
        _ = std::fs::remove_dir_all(&self.folder);
        std::fs::create_dir(&self.folder).unwrap();
        std::fs::write(self.folder.join("server.conf"), &self.config).unwrap();
        let installed = in_project(".tools/valkey/bin").join(self.program);
        let is_installed = self.program == "valkey-server" && installed.exists();
        let mut process = Command::new(if is_installed { installed } else { self.program.into() })
            .arg("server.conf")
            .args(["--bind", "127.0.0.1", "--save", ""])
            .args(["--port", &self.port.addr.port().to_string()])
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap_or_else(|_| {
                panic!("these tests need `{}`: `make test` installs it", self.program)
            });
        eventually("the server to listen", async || {
            assert_eq!(process.try_wait().unwrap(), None, "{} ended", self.program);
            TcpStream::connect(self.port.addr).await.is_ok()
        })
        .await;
        if self.bus.is_some() {
            self.query("CLUSTER ADDSLOTSRANGE 0 16383").await;
            let is_up = async || self.query("CLUSTER INFO").await.contains("cluster_state:ok");
            eventually("the cluster to serve", is_up).await;
        }
        process
    }
}
