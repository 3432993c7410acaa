//! Measures what a request costs the gateway, beside nginx in the same run.

mod access;
mod check;
mod footprint;
mod gateways;
mod load;
mod mock;
mod process;
mod replies;
mod report;
mod requests;
mod rig;
mod routers;
mod rows;
mod statistics;
mod traffic;
mod workflows;

use std::num::{NonZeroUsize, ParseFloatError};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::rig::Rig;
use crate::rows::{FOOTPRINT, ROWS, Row};

/// Measures CPU time per request, added latency, memory and start-up beside nginx, and prints
/// them as Markdown. Needs Linux.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Options {
    /// Only the rows whose name contains one of these; `footprint` is memory and start-up.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// Each figure is the median of this many rounds.
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How long each round keeps each gateway under full load.
    #[arg(long, default_value = "1", value_name = "SECONDS", value_parser = seconds)]
    duration: Duration,
    /// Worker threads or processes of each gateway [default: one per core].
    #[arg(long)]
    workers: Option<NonZeroUsize>,
    /// The agentrouter binary [default: the one beside this program].
    #[arg(long, value_name = "PATH")]
    gateway: Option<PathBuf>,
    /// The nginx binary.
    #[arg(long, default_value = "/usr/sbin/nginx", value_name = "PATH")]
    nginx: PathBuf,
    /// For a profiler: prints AgentRouter's pid, then holds one row's load for this long.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "rows")]
    hold: Option<Duration>,
    /// Measures only routers: router-LANG.wasm in this folder, which `make bench-plugins` builds.
    #[arg(long, value_name = "FOLDER", conflicts_with = "rows")]
    routers: Option<PathBuf>,
    /// The benchmark starts itself with these two, to keep the upstream in a process of its own.
    #[arg(long, hide = true, requires = "mock_port")]
    mock: Option<String>,
    #[arg(long, hide = true, requires = "mock")]
    mock_port: Option<u16>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds: f64 = text.parse().map_err(|error: ParseFloatError| error.to_string())?;
    if !(0.01..=3600.0).contains(&seconds) {
        return Err("must be between 0.01 and 3600".to_owned());
    }
    Ok(Duration::from_secs_f64(seconds))
}

impl Options {
    /// A row's whole name picks that row alone, even if it is part of another's.
    fn wants(&self, name: &str) -> bool {
        let picks = |filter: &String| match rows::named(filter) {
            Some(row) => row.name == name,
            None => name.contains(filter.as_str()),
        };
        self.rows.is_empty() || self.rows.iter().any(picks)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some((name, port)) = options.mock.as_ref().zip(options.mock_port) {
        return mock::serve(rows::named(name).context("no such row")?, port).await;
    }

    let rows: Vec<&Row> = ROWS.iter().filter(|row| options.wants(row.name)).collect();
    let names = ROWS.iter().map(|row| row.name).collect::<Vec<_>>().join(", ");
    let others = [workflows::ROW, FOOTPRINT];
    let wants_other = others.iter().any(|name| options.wants(name));
    ensure!(!rows.is_empty() || wants_other, "the rows are {names}, {}", others.join(" and "));
    let rig = Rig::new(&options)?;

    if let Some(duration) = options.hold {
        let [row] = rows[..] else { bail!("--hold needs --rows to pick one of {names}") };
        return traffic::hold(&rig, row, duration).await;
    }

    report::print_method(&rig, &options);
    if let Some(folder) = &options.routers {
        return routers::report(&rig, &folder.canonicalize()?, &options).await;
    }
    if !rows.is_empty() {
        report::print_traffic_heading();
    }
    for row in rows {
        let figures = traffic::measure(&rig, row, options.rounds.get(), options.duration).await;
        report::print_traffic(row, &figures.with_context(|| format!("row {}", row.name))?);
    }
    if options.wants(workflows::ROW) {
        workflows::report(&rig, &options).await?;
    }
    if options.wants(FOOTPRINT) {
        report::print_footprints(&footprint::measure(&rig, options.rounds.get()).await?);
    }
    Ok(())
}
