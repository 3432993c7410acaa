//! A child process, and what it and its own children consume, as Linux's /proc reports it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

pub struct Process(Child);

/// Nanoseconds on a CPU, user and system, by thread.
pub struct CpuTimes(HashMap<PathBuf, u64>);

impl CpuTimes {
    /// Compared thread by thread, so that an idle thread's exit takes nothing away.
    pub fn since(&self, earlier: &Self) -> Duration {
        let used =
            |(thread, now): (_, &u64)| now.saturating_sub(*earlier.0.get(thread).unwrap_or(&0));
        Duration::from_nanos(self.0.iter().map(used).sum())
    }
}

impl Process {
    /// Runs with an empty environment, so that no proxy setting or key of the user's applies.
    pub fn spawn(mut command: Command, home: &Path) -> Result<Self> {
        command.env_clear().env("HOME", home).stdin(Stdio::null()).stdout(Stdio::null());
        let child = command.spawn();
        child.map(Self).with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    pub fn cpu_times(&self) -> Result<CpuTimes> {
        let mut times = HashMap::new();
        for process in self.family()? {
            for thread in fs::read_dir(process.join("task"))? {
                let thread = thread?.path();
                let stats = fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
                times.extend(first_number(&stats).map(|nanoseconds| (thread, nanoseconds)));
            }
        }
        ensure!(times.values().any(|&time| time > 0), "this kernel reports no schedstat");
        Ok(CpuTimes(times))
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        let kilobytes =
            |process: &PathBuf| status(process, "VmRSS:").context("a process has ended");
        Ok(self.family()?.iter().map(kilobytes).sum::<Result<u64>>()? as f64 / 1024.0)
    }

    /// The /proc folders of this process and all its descendants.
    fn family(&self) -> Result<Vec<PathBuf>> {
        let parents: Vec<(u64, u64)> = fs::read_dir("/proc")?
            .flatten()
            .filter_map(|entry| {
                Some((entry.file_name().to_str()?.parse().ok()?, status(&entry.path(), "PPid:")?))
            })
            .collect();
        let mut family = Vec::new();
        let mut unvisited = vec![u64::from(self.id())];
        while let Some(pid) = unvisited.pop() {
            family.push(PathBuf::from(format!("/proc/{pid}")));
            unvisited.extend(parents.iter().filter(|pair| pair.1 == pid).map(|pair| pair.0));
        }
        Ok(family)
    }
}

fn status(process: &Path, field: &str) -> Option<u64> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    first_number(status.lines().find_map(|line| line.strip_prefix(field))?)
}

fn first_number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}

impl Drop for Process {
    /// SIGTERM comes first, because a killed nginx leaves its workers running.
    fn drop(&mut self) {
        if self.is_running() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        }
        let deadline = Instant::now() + Duration::from_secs(3);
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
