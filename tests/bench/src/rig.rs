//! Starts the mock and the gateways, on loopback and in a scratch folder.

use std::env::current_exe;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentrouter_harness::{CERTIFICATE, Postgres, Redis};
use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::access::Access;
use crate::gateways::{AGENTROUTER, Gateway, NGINX, PEERS, Role, Route};
use crate::load::Load;
use crate::options::Options;
use crate::process::Process;
use crate::replies::UPSTREAM_MODEL;
use crate::rows::{Pace, Reply, Row, SMALL, Setting};
use crate::stored;

/// In the rig's folder, where every process runs.
pub const CERTIFICATE_FILE: &str = "certificate.pem";
pub const KEY_FILE: &str = "key.pem";

/// What the processes write to standard error. It is shown only if something fails.
const ERRORS_FILE: &str = "errors.log";
const ERROR_LINES: usize = 20;

/// Long enough to compile the plugins on a slow machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Rig {
    pub workers: NonZeroUsize,
    pub nginx: PathBuf,
    /// Holds a Python environment for each peer.
    pub peers: Option<PathBuf>,
    agentrouter: PathBuf,
    /// Where an instrumented AgentRouter writes what it has run.
    counts: Option<PathBuf>,
    folder: Arc<TempDir>,
}

/// A process that listens, and the load that is aimed at it.
pub struct Server {
    pub process: Process,
    pub load: Arc<Load>,
    pub launched: Instant,
    pub address: SocketAddr,
    admin: SocketAddr,
    _stores: (Option<Redis>, Option<Postgres>),
}

impl Rig {
    pub fn new(options: &Options) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
        // Open streams need more files than the usual soft limit. Children inherit the new one.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let beside = current_exe()?.with_file_name("agentrouter");
        let rig = Self {
            workers: options.workers.unwrap_or(std::thread::available_parallelism()?),
            nginx: absolute(&options.nginx)?,
            peers: options.peers.as_ref().map(absolute).transpose()?,
            agentrouter: absolute(options.gateway.as_ref().unwrap_or(&beside))?,
            counts: None,
            folder: Arc::new(TempDir::new()?),
        };
        rig.write(CERTIFICATE_FILE, &CERTIFICATE.pem)?;
        rig.write(KEY_FILE, &CERTIFICATE.key_pem)?;
        Ok(rig)
    }

    /// Without the peers, whose workers cannot all be set.
    pub fn with_workers(&self, workers: usize) -> Result<Self> {
        Ok(Self { workers: workers.try_into()?, peers: None, ..self.clone() })
    }

    pub fn counting_in(&self, folder: PathBuf) -> Self {
        // With `%m`, each run adds its counts to those in the file.
        Self { counts: Some(folder.join("%m.profraw")), ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let file = self.folder().join(name);
        fs::write(&file, text)?;
        Ok(file)
    }

    /// Adds to a failure the last that the processes have said since the previous call.
    pub fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        let said = fs::read(self.folder().join(ERRORS_FILE)).unwrap_or_default();
        self.write(ERRORS_FILE, "")?;
        outcome.map_err(|error| {
            let said = String::from_utf8_lossy(&said);
            let lines: Vec<&str> = said.lines().collect();
            let last = lines[lines.len().saturating_sub(ERROR_LINES)..].join("\n");
            anyhow!("{error:#}\n{last}")
        })
    }

    /// Those that can serve the row, nginx first.
    pub fn gateways(&self, row: &Row) -> Vec<&'static Gateway> {
        let peers = PEERS.iter().filter(|_| self.peers.is_some() && row.suits_peers());
        [&NGINX, &AGENTROUTER].into_iter().chain(peers).filter(|it| (it.serves)(row)).collect()
    }

    pub async fn start_mock(&self, row: &Row) -> Result<Server> {
        let [address] = free_addresses()?;
        let mut command = Command::new(current_exe()?);
        command.args(["--mock", row.name, "--mock-port", &address.port().to_string()]);
        self.start(command, address, Load::new(address, row, &NGINX)?, None).await
    }

    /// Returns once the gateway has answered the row's request.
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
        let postgres = match (row.setting, gateway.role) {
            (Setting::Postgres, Role::Subject) => Some(Postgres::start().await),
            _ => None,
        };
        let [listen, admin] = free_addresses()?;
        let route = Route {
            row,
            listen,
            admin,
            upstream: mock.address,
            redis: redis.as_ref().map(Redis::addr),
            database: &postgres.as_ref().map(Postgres::block).unwrap_or_default(),
        };
        // Made first, so that writing a large body does not count as start-up.
        let load = Load::new(listen, row, gateway)?;
        let command = (gateway.command)(self, &route)?;
        let server = self.start(command, listen, load, gateway.address_file).await?;
        let mut server = Server { admin, _stores: (redis, postgres), ..server };
        if server.address != listen || row.client.is_admin() {
            server.load = server.load_of(row, gateway)?;
        }
        match row.setting {
            Setting::StoredTurns(count) => server.load = stored::turns(&server, row, count).await?,
            Setting::YearOfUsage => stored::year_of_usage(self, &server).await?,
            _ => {}
        }
        // A peer may listen before it has found its upstream, and our admin port opens last.
        let may_lag = gateway.role == Role::Peer || row.client.is_admin();
        while let Err(error) = server.first_reply(row).await {
            if !may_lag || server.launched.elapsed() > START_TIMEOUT / 4 {
                return Err(error.context(gateway.name));
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(server)
    }

    /// AgentRouter under the small row's load, with `config` and the model `coder`.
    pub async fn start_configured(
        &self,
        config: &str,
        upstream: SocketAddr,
        model_settings: &str,
    ) -> Result<Server> {
        let [listen] = free_addresses()?;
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
        let load = Load::new(listen, &SMALL, &AGENTROUTER)?;
        self.start(self.agentrouter_with(port, &config)?, listen, load, None).await
    }

    pub fn agentrouter_with(&self, port: u16, config: &str) -> Result<Command> {
        // A file for each, or a gateway that is already running would reload it.
        let file = self.write(&format!("agentrouter-{port}.toml"), config)?;
        let mut command = Command::new(&self.agentrouter);
        command.arg("--config").arg(file);
        command.envs(self.counts.iter().map(|file| ("LLVM_PROFILE_FILE", file)));
        Ok(command)
    }

    async fn start(
        &self,
        mut command: Command,
        given: SocketAddr,
        load: Arc<Load>,
        address_file: Option<&str>,
    ) -> Result<Server> {
        let program = PathBuf::from(command.get_program());
        let address_file = address_file.map(|name| self.write(name, "")).transpose()?;
        let address = || match &address_file {
            Some(file) => fs::read_to_string(file).ok()?.strip_suffix('\n')?.parse().ok(),
            None => Some(given),
        };
        let errors = self.folder().join(ERRORS_FILE);
        command.stderr(fs::File::options().create(true).append(true).open(errors)?);
        let launched = Instant::now();
        let mut process = Process::spawn(command, self.folder())?;
        loop {
            if let Some(address) = address()
                && TcpStream::connect(address).await.is_ok()
            {
                return Ok(Server {
                    process,
                    load,
                    launched,
                    address,
                    admin: address,
                    _stores: (None, None),
                });
            }
            let starting = process.is_running() && launched.elapsed() < START_TIMEOUT;
            ensure!(starting, "{} did not start", program.display());
            sleep(Duration::from_millis(1)).await;
        }
    }
}

impl Server {
    async fn first_reply(&self, row: &Row) -> Result<()> {
        match row.reply {
            // Such a stream does not end, or not soon.
            Reply::Stream(Pace::Held | Pace::Every(_)) => self.load.open_streams(1).await.map(drop),
            _ => self.load.once().await.map(drop),
        }
    }

    /// Any row's load, aimed at this gateway.
    pub fn load_of(&self, row: &Row, gateway: &Gateway) -> Result<Arc<Load>> {
        Load::new(if row.client.is_admin() { self.admin } else { self.address }, row, gateway)
    }
}

/// Each is held until all are known, so they differ.
fn free_addresses<const COUNT: usize>() -> Result<[SocketAddr; COUNT]> {
    let listeners = [(); COUNT].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let addresses = listeners.iter().filter_map(|it| it.as_ref().ok()?.local_addr().ok());
    addresses.collect::<Vec<_>>().try_into().ok().context("no loopback port is free")
}
