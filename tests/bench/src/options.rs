//! The command line, and what it selects.

use std::num::{NonZeroUsize, ParseFloatError};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::rows::{self, Row, USUAL, WIDE};

/// Measures CPU time per request, added latency, memory and start-up beside nginx, and prints
/// them as Markdown. Needs Linux.
#[derive(Parser)]
#[command(args_override_self = true)]
pub struct Options {
    /// What to measure: groups (usual, wide, growth), rows or checks, or parts of their names.
    #[arg(long, value_delimiter = ',', default_value = "usual")]
    rows: Vec<String>,
    /// Prints the names that --rows takes.
    #[arg(long)]
    pub list: bool,
    /// Each figure is the median of this many rounds [default: 5; outside `usual`, 3].
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// How long each round keeps each gateway under full load [default: 1; with --peers, 0.5;
    /// outside `usual`, 0.3].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Worker threads or processes of each gateway [default: one per core].
    #[arg(long)]
    pub workers: Option<NonZeroUsize>,
    /// The agentrouter binary [default: the one beside this program].
    #[arg(long, value_name = "PATH")]
    pub gateway: Option<PathBuf>,
    /// The nginx binary.
    #[arg(long, default_value = "/usr/sbin/nginx", value_name = "PATH")]
    pub nginx: PathBuf,
    /// Adds other gateways to `usual`, from this folder, which `make bench-peers` fills.
    #[arg(long, value_name = "FOLDER")]
    pub peers: Option<PathBuf>,
    /// Draws the CPU time of the rows that peers ran, as SVG.
    #[arg(long, value_name = "FILE", requires = "peers")]
    pub chart: Option<PathBuf>,
    /// For a profiler: prints AgentRouter's pid, then holds one row's load for this long.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "rows")]
    pub hold: Option<Duration>,
    /// Measures nothing: runs an instrumented AgentRouter, which writes its counts to this folder.
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["rows", "hold", "routers"])]
    pub train: Option<PathBuf>,
    /// Measures only routers: router-LANG.wasm in this folder, which `make bench-plugins` builds.
    #[arg(long, value_name = "FOLDER", conflicts_with = "rows")]
    pub routers: Option<PathBuf>,
    /// The benchmark starts itself with these two, to keep the upstream in a process of its own.
    #[arg(long, hide = true, requires = "mock_port")]
    pub mock: Option<String>,
    #[arg(long, hide = true, requires = "mock")]
    pub mock_port: Option<u16>,
}

#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: usize,
    pub duration: Duration,
}

/// A measurement that is not one row under load.
#[derive(Clone, Copy)]
pub enum Check {
    Workflows,
    Footprint,
    Tenfold,
    Stalls,
    Crowds,
    OpenStreams,
    Workers,
}

/// With its name and its group.
const CHECKS: [(Check, &str, &str); 7] = [
    (Check::Workflows, "workflows", "usual"),
    (Check::Footprint, "footprint", "usual"),
    (Check::Tenfold, "tenfold", "growth"),
    (Check::Stalls, "stalls", "growth"),
    (Check::Crowds, "crowds", "growth"),
    (Check::OpenStreams, "open-streams", "growth"),
    (Check::Workers, "workers", "growth"),
];

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds: f64 = text.parse().map_err(|error: ParseFloatError| error.to_string())?;
    if !(0.01..=3600.0).contains(&seconds) {
        return Err("must be between 0.01 and 3600".to_owned());
    }
    Ok(Duration::from_secs_f64(seconds))
}

fn group_of(row: &Row) -> &'static str {
    let is_in = |table: &[Row]| table.iter().any(|other| other.name == row.name);
    match (is_in(USUAL), is_in(WIDE)) {
        (true, _) => "usual",
        (_, true) => "wide",
        _ => "scaled",
    }
}

/// The name and group of everything that can be measured.
pub fn names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let checks = CHECKS.into_iter().map(|(_, name, group)| (name, group));
    rows::all().map(|row| (row.name, group_of(row))).chain(checks)
}

/// A whole name picks only what has it, even if it is part of another.
fn picks(filter: &str, name: &str, group: &str) -> bool {
    match names().any(|(name, group)| filter == name || filter == group) {
        true => filter == name || filter == group,
        false => name.contains(filter),
    }
}

impl Options {
    pub fn check_filters(&self) -> Result<()> {
        for filter in &self.rows {
            let is_known = names().any(|(name, group)| picks(filter, name, group));
            ensure!(is_known, "no row or check is named like `{filter}`: see --list");
        }
        Ok(())
    }

    fn wants(&self, name: &str, group: &str) -> bool {
        self.rows.iter().any(|filter| picks(filter, name, group))
    }

    /// The chosen rows of the group `usual`, and the others.
    pub fn rows(&self) -> (Vec<&'static Row>, Vec<&'static Row>) {
        let chosen = rows::all().filter(|row| self.wants(row.name, group_of(row)));
        chosen.partition(|row| group_of(row) == "usual")
    }

    pub fn checks(&self) -> impl Iterator<Item = (Check, &'static str)> {
        let chosen = CHECKS.into_iter().filter(|(_, name, group)| self.wants(name, group));
        chosen.map(|(check, name, _)| (check, name))
    }

    pub fn usual_effort(&self) -> Effort {
        self.effort(5, if self.peers.is_some() { 500 } else { 1000 })
    }

    pub fn brief_effort(&self) -> Effort {
        self.effort(3, 300)
    }

    fn effort(&self, rounds: usize, milliseconds: u64) -> Effort {
        Effort {
            rounds: self.rounds.map_or(rounds, NonZeroUsize::get),
            duration: self.duration.unwrap_or(Duration::from_millis(milliseconds)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(arguments: &[&str]) -> Vec<&'static str> {
        let options = Options::parse_from(["bench"].iter().chain(arguments));
        let (usual, others) = options.rows();
        let rows = usual.into_iter().chain(others).map(|row| row.name);
        rows.chain(options.checks().map(|(_, name)| name)).collect()
    }

    #[test]
    fn a_filter_is_a_group_a_name_or_part_of_one() {
        assert_eq!(chosen(&[]).len(), USUAL.len() + 2);
        assert_eq!(chosen(&["--rows", "wide"]).len(), WIDE.len());
        assert_eq!(chosen(&["--rows", "stream,qwen"]), ["stream", "qwen"]);
        assert_eq!(chosen(&["--rows", "qwe"]), ["qwen", "qwen-bursts"]);
        assert!(Options::parse_from(["bench", "--rows", "small,smal1"]).check_filters().is_err());
    }
}
