//! How long small requests and a stream's chunks wait while the gateway carries many other streams.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::gateways::{Gateway, NGINX};
use crate::rig::{Rig, Server};
use crate::rows::{CHUNK_INTERVAL, ORDINARY_STREAM, Row, SMALL, TURN};
use crate::statistics::millis_at;

/// A stream of 200 chunks lasts this long, and so does each measurement.
const STREAM_TIME: Duration = CHUNK_INTERVAL.saturating_mul(200);
const SMALL_RATE: u32 = 200;

const REAL_TURNS: Row = Row { prompt: TURN.prompt, ..ORDINARY_STREAM };
const CROWDS: [(u32, &str, &Row); 3] = [
    (100, "streams", &ORDINARY_STREAM),
    (500, "streams", &ORDINARY_STREAM),
    (500, "streams that answer real turns", &REAL_TURNS),
];

struct Waits {
    small: Vec<Duration>,
    gaps: Vec<Duration>,
}

pub async fn report(rig: &Rig) -> Result<()> {
    println!(
        "\nLatency added to {SMALL_RATE} small requests a second, and the gaps between one \
         stream's chunks, which are sent {CHUNK_INTERVAL:?} apart. So are those of the other streams."
    );
    println!(
        "\n| beside | gateway | added p50, ms | added p99, ms | gap p99, ms | longest gap, ms |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    let mock = rig.start_mock(&ORDINARY_STREAM).await?;
    for (count, name, row) in CROWDS {
        let direct = measure(&mock, &NGINX, row, count).await?;
        let mut title = format!("{count} {name}");
        for gateway in rig.gateways(row) {
            let server = rig.start_gateway(gateway, row, &mock).await?;
            let waits = measure(&server, gateway, row, count).await.context(gateway.name)?;
            let [p50, p99] =
                [0.5, 0.99].map(|at| millis_at(&waits.small, at) - millis_at(&direct.small, at));
            let [gap, longest] = [0.99, 1.0].map(|at| millis_at(&waits.gaps, at));
            let (title, name) = (std::mem::take(&mut title), gateway.name);
            println!("| {title} | {name} | {p50:.2} | {p99:.2} | {gap:.1} | {longest:.1} |");
        }
    }
    Ok(())
}

async fn measure(server: &Server, gateway: &Gateway, row: &Row, count: u32) -> Result<Waits> {
    let (crowd, small) = (server.load_of(row, gateway)?, server.load_of(&SMALL, gateway)?);
    // Streams that start at a steady rate do not send their chunks at the same moments.
    let rate = count / STREAM_TIME.as_secs() as u32;
    let measuring = async {
        tokio::time::sleep(STREAM_TIME).await;
        tokio::try_join!(small.at_rate(SMALL_RATE, STREAM_TIME), crowd.gaps())
    };
    tokio::select! {
        waits = measuring => waits.map(|(small, gaps)| Waits { small, gaps }),
        ended = crowd.at_rate(rate, STREAM_TIME * 3) => {
            ended?;
            bail!("the other streams ended first")
        }
    }
}
