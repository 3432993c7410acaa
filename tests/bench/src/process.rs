//! A child process, and what it and its own children consume, as Linux's /proc reports it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::param::clock_ticks_per_second;
use rustix::process::{Pid, Signal, kill_process};

const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Process(Child);

/// Time on a CPU, user and system.
#[derive(Default)]
pub struct CpuTimes {
    nanoseconds_by_thread: HashMap<PathBuf, u64>,
    /// Coarse, but with the threads that have ended.
    ticks: u64,
    processes: u64,
}

impl CpuTimes {
    /// Compared thread by thread, so that an idle thread's exit takes nothing away. The ticks
    /// count only if, for all their rounding, they prove that a busy thread has come and gone.
    pub fn since(&self, earlier: &Self) -> Duration {
        let used = |(thread, now): (_, &u64)| {
            now.saturating_sub(*earlier.nanoseconds_by_thread.get(thread).unwrap_or(&0))
        };
        let by_thread = Duration::from_nanos(self.nanoseconds_by_thread.iter().map(used).sum());
        let time = |ticks| Duration::from_millis(ticks * 1000 / clock_ticks_per_second());
        let by_ticks = time(self.ticks.saturating_sub(earlier.ticks));
        if by_ticks > by_thread + time(3 * self.processes) { by_ticks } else { by_thread }
    }
}

impl Process {
    /// Runs with an empty environment, so that no proxy setting or key of the user's applies.
    /// Only what the command itself sets is kept.
    pub fn spawn(mut command: Command, home: &Path) -> Result<Self> {
        let own = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let own: Vec<(OsString, OsString)> = own.collect();
        command.env_clear().envs(agentrouter_harness::NO_METADATA_SERVICES);
        command.envs(own).env("HOME", home).current_dir(home);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let child = command.spawn();
        child.map(Self).with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Stops it as Ctrl-C does, and waits until it has exited by itself.
    pub async fn interrupt(&mut self) -> Result<()> {
        self.signal(Signal::INT)?;
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.is_running() {
            ensure!(Instant::now() < deadline, "it did not stop");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let status = self.0.wait()?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }

    pub fn cpu_times(&self) -> Result<CpuTimes> {
        let mut times = CpuTimes::default();
        for process in self.family()? {
            for thread in fs::read_dir(process.join("task"))? {
                let thread = thread?.path();
                let stats = fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
                times.nanoseconds_by_thread.extend(first_number(&stats).map(|time| (thread, time)));
            }
            // After the program's name, user and system time are the 12th and 13th fields.
            let stat = fs::read_to_string(process.join("stat"))?;
            let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
            times.ticks += fields.skip(11).take(2).filter_map(first_number).sum::<u64>();
            times.processes += 1;
        }
        let is_reported = times.nanoseconds_by_thread.values().any(|&time| time > 0);
        ensure!(is_reported, "this kernel reports no schedstat");
        Ok(times)
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let kilobytes = |process: &PathBuf| status(process, field).context("a process has ended");
        Ok(self.family()?.iter().map(kilobytes).sum::<Result<u64>>()? as f64 / 1024.0)
    }

    /// Linux allows a process 65,530 by default.
    pub fn memory_mappings(&self) -> Result<usize> {
        Ok(fs::read_to_string(format!("/proc/{}/maps", self.id()))?.lines().count())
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
        let family = self.family().unwrap_or_default();
        if self.is_running() {
            let _ = self.signal(Signal::TERM);
        }
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        // A program that is slow to stop is killed together with its children.
        if self.is_running() {
            let id = |folder: &PathBuf| Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?);
            family.iter().filter_map(id).for_each(|id| _ = kill_process(id, Signal::KILL));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
