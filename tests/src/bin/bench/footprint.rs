//! Measures start-up, and memory when idle and with many streams open.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::gateways::{GATEWAYS, Gateway};
use crate::rig::Rig;
use crate::rows::{SLOW_STREAM, SMALL};
use crate::statistics::median;

pub const OPEN_STREAMS: usize = 2000;

/// Lets the work that follows a start finish before idle memory is read.
const SETTLE: Duration = Duration::from_millis(200);

pub struct Footprint {
    pub name: &'static str,
    pub idle_megabytes: f64,
    pub streaming_megabytes: f64,
    pub start_seconds: f64,
}

pub const TARGET: Footprint = Footprint {
    name: "target",
    idle_megabytes: 25.0,
    streaming_megabytes: 75.0,
    start_seconds: 0.07,
};

pub async fn measure(rig: &Rig, rounds: usize) -> Result<Vec<Footprint>> {
    let mut footprints = Vec::new();
    for gateway in GATEWAYS {
        footprints.push(measure_one(rig, gateway, rounds).await.context(gateway.name)?);
    }
    Ok(footprints)
}

async fn measure_one(rig: &Rig, gateway: &Gateway, rounds: usize) -> Result<Footprint> {
    let mock = rig.start_mock(&SMALL).await?;
    let (mut seconds, mut megabytes) = (Vec::new(), Vec::new());
    // One start more than is counted: the first fills the cache of compiled plugins.
    for _ in 0..=rounds {
        let server = rig.start_gateway(gateway, &SMALL, &mock).await?;
        server.load.exchange(&mut server.load.connect().await?).await?;
        seconds.push(server.launched.elapsed().as_secs_f64());
        tokio::time::sleep(SETTLE).await;
        megabytes.push(server.process.resident_megabytes()?);
    }
    Ok(Footprint {
        name: gateway.name,
        idle_megabytes: median(megabytes.into_iter().skip(1)),
        streaming_megabytes: streaming_megabytes(rig, gateway).await?,
        start_seconds: median(seconds.into_iter().skip(1)),
    })
}

async fn streaming_megabytes(rig: &Rig, gateway: &Gateway) -> Result<f64> {
    let mock = rig.start_mock(&SLOW_STREAM).await?;
    let server = rig.start_gateway(gateway, &SLOW_STREAM, &mock).await?;
    let mut streams = server.load.open_streams(OPEN_STREAMS).await?;
    let megabytes = server.process.resident_megabytes()?;
    // The connections close only when their tasks next run; a gateway would wait for them to drain.
    streams.clear();
    tokio::time::sleep(SETTLE).await;
    Ok(megabytes)
}
