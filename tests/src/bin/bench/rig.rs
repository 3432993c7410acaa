//! Starts the mock and the gateways, on loopback and in a scratch folder.

use std::env::current_exe;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentrouter_tests::Redis;
use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::Options;
use crate::access::Access;
use crate::check::Expected;
use crate::gateways::{Gateway, Route};
use crate::load::Load;
use crate::process::Process;
use crate::replies::UPSTREAM_MODEL;
use crate::rows::{Row, SMALL};

/// Long enough to compile the plugins on a slow machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Rig {
    pub workers: NonZeroUsize,
    pub agentrouter: PathBuf,
    pub nginx: PathBuf,
    folder: TempDir,
}

/// A process that listens, and the load that is aimed at it.
pub struct Server {
    pub process: Process,
    pub load: Arc<Load>,
    pub launched: Instant,
    pub address: SocketAddr,
    _redis: Option<Redis>,
}

impl Rig {
    pub fn new(options: &Options) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
        // Open streams need more files than the usual soft limit. Children inherit the new one.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let beside = current_exe()?.with_file_name("agentrouter");
        Ok(Self {
            workers: options.workers.unwrap_or(std::thread::available_parallelism()?),
            agentrouter: options.gateway.clone().unwrap_or(beside),
            nginx: options.nginx.clone(),
            folder: TempDir::new()?,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub async fn start_mock(&self, row: &Row) -> Result<Server> {
        let address = free_address()?;
        let mut command = Command::new(current_exe()?);
        command.args(["--mock", row.name, "--mock-port", &address.port().to_string()]);
        self.start(command, address, Load::new(address, row, Expected::untouched(row))?).await
    }

    pub async fn start_gateway(
        &self,
        gateway: &Gateway,
        row: &Row,
        mock: &Server,
    ) -> Result<Server> {
        let redis = match row.access {
            Access::Clustered => Some(Redis::start().await),
            _ => None,
        };
        let route = Route {
            listen: free_address()?,
            upstream: mock.address,
            provider: row.provider,
            access: row.access,
            cached: row.cached,
            redis: redis.as_ref().map(Redis::addr),
        };
        let load = Load::new(route.listen, row, (gateway.expected)(row))?;
        let server = self.start((gateway.command)(self, &route)?, route.listen, load).await?;
        Ok(Server { _redis: redis, ..server })
    }

    /// AgentRouter under the small row's load, with `config` and the model `coder`.
    pub async fn start_configured(
        &self,
        config: &str,
        upstream: SocketAddr,
        model_settings: &str,
    ) -> Result<Server> {
        let listen = free_address()?;
        let (port, workers) = (listen.port(), self.workers);
        let config = format!(
            r#"
            server = {{ port = {port}, workers = {workers}, data_dir = "data" }}
            admin = {{ port = 0 }}
            log = {{ level = "warn" }}
            {config}

            [[model_list]]
            name = "coder"
            model_type = "openai"
            endpoint = "http://{upstream}"
            model = "{UPSTREAM_MODEL}"
            {model_settings}
            "#
        );
        // A file for each, or a gateway that is already running would reload it.
        let file = self.folder().join(format!("agentrouter-{port}.toml"));
        std::fs::write(&file, config)?;
        let mut command = Command::new(&self.agentrouter);
        command.arg("--config").arg(file);
        let load = Load::new(listen, &SMALL, Expected::in_client_api(&SMALL))?;
        self.start(command, listen, load).await
    }

    async fn start(
        &self,
        command: Command,
        address: SocketAddr,
        load: Arc<Load>,
    ) -> Result<Server> {
        let program = PathBuf::from(command.get_program());
        let launched = Instant::now();
        let mut process = Process::spawn(command, self.folder())?;
        while TcpStream::connect(address).await.is_err() {
            let starting = process.is_running() && launched.elapsed() < START_TIMEOUT;
            ensure!(starting, "{} did not start", program.display());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(Server { process, load, launched, address, _redis: None })
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
