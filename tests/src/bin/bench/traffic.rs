//! Measures one row: CPU time and throughput under full load, and latency at a fixed rate.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::gateways::{AGENTROUTER, GATEWAYS};
use crate::rig::{Rig, Server};
use crate::rows::Row;
use crate::statistics::{median, percentile};

/// Opens the upstream connections and fills the instance pools before anything is counted.
pub const WARM_UP: Duration = Duration::from_millis(200);

pub struct Figures {
    pub gateway: &'static str,
    pub cpu_micros: f64,
    pub requests_per_second: f64,
    /// Beyond the same percentile of calling the mock directly.
    pub added_p50_millis: f64,
    pub added_p99_millis: f64,
}

pub struct Round {
    pub cpu_micros: f64,
    requests_per_second: f64,
}

#[derive(Default)]
struct Samples {
    rounds: Vec<Round>,
    latencies: Vec<Duration>,
}

/// The gateways take turns within each round, so that a noisy moment does not fall on one alone.
pub async fn measure(
    rig: &Rig,
    row: &Row,
    rounds: usize,
    duration: Duration,
) -> Result<Vec<Figures>> {
    let mock = rig.start_mock(row).await?;
    let mut contestants = Vec::new();
    for gateway in GATEWAYS {
        let server = rig.start_gateway(gateway, row, &mock).await?;
        full_load(&server, WARM_UP).await.context(gateway.name)?;
        contestants.push((gateway.name, server, Samples::default()));
    }

    let fixed_rate_time = duration.mul_f64(0.3);
    let mut direct = Vec::new();
    for _ in 0..rounds {
        for (name, server, samples) in &mut contestants {
            samples.rounds.push(full_load(server, duration).await.context(*name)?);
        }
        direct.extend(mock.load.at_rate(row.fixed_rate, fixed_rate_time).await?);
        for (name, server, samples) in &mut contestants {
            let latencies = server.load.at_rate(row.fixed_rate, fixed_rate_time).await;
            samples.latencies.extend(latencies.context(*name)?);
        }
    }
    Ok(contestants.iter().map(|(name, _, samples)| samples.summarise(name, &direct)).collect())
}

/// Keeps AgentRouter under one row's load while a profiler watches it.
pub async fn hold(rig: &Rig, row: &Row, duration: Duration) -> Result<()> {
    let mock = rig.start_mock(row).await?;
    let server = rig.start_gateway(&AGENTROUTER, row, &mock).await?;
    full_load(&server, WARM_UP).await?;
    println!("pid {}", server.process.id());
    let Round { cpu_micros, requests_per_second } = full_load(&server, duration).await?;
    println!("{cpu_micros:.1} µs of CPU per request, {requests_per_second:.0} requests per second");
    Ok(())
}

pub async fn full_load(server: &Server, duration: Duration) -> Result<Round> {
    let connections = server.load.connect_all().await?;
    let before = server.process.cpu_times()?;
    let start = Instant::now();
    let requests = f64::from(server.load.saturate(connections, duration).await?);
    let elapsed = start.elapsed();
    let cpu = server.process.cpu_times()?.since(&before);
    Ok(Round {
        cpu_micros: cpu.as_secs_f64() * 1e6 / requests,
        requests_per_second: requests / elapsed.as_secs_f64(),
    })
}

impl Samples {
    fn summarise(&self, gateway: &'static str, direct: &[Duration]) -> Figures {
        let millis = |latencies: &[Duration], share| {
            percentile(latencies.iter().map(Duration::as_secs_f64), share) * 1e3
        };
        let added = |share| millis(&self.latencies, share) - millis(direct, share);
        Figures {
            gateway,
            cpu_micros: median(self.rounds.iter().map(|round| round.cpu_micros)),
            requests_per_second: median(self.rounds.iter().map(|round| round.requests_per_second)),
            added_p50_millis: added(0.5),
            added_p99_millis: added(0.99),
        }
    }
}
