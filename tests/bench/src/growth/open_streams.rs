//! Holds thousands of streams open at once, and then lets each finish.

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};

use crate::access::Access;
use crate::gateways::AGENTROUTER;
use crate::mock::RELEASE;
use crate::rig::Rig;
use crate::rows::{HELD, HELD_ANTHROPIC, HELD_HTTP2, Row};

/// The gateway never lets one key take all of its room.
const MANY_KEYS: Access = Access::Metered(1000);

const WANTED: [(&Row, usize); 3] = [
    (&Row { access: MANY_KEYS, ..HELD }, 10_000),
    (&Row { access: MANY_KEYS, ..HELD_HTTP2 }, 10_000),
    (&Row { access: MANY_KEYS, ..HELD_ANTHROPIC }, 4000),
];

/// For listeners, files and the runtime.
const SPARE_DESCRIPTORS: usize = 100;

pub async fn report(rig: &Rig) -> Result<()> {
    let limit = getrlimit(Resource::Nofile).maximum.map_or(Ok(usize::MAX), usize::try_from)?;
    println!("\n| streams | open at once, all finished | RSS, MB | memory mappings | note |");
    println!("|---|--:|--:|--:|---|");
    for (row, wanted) in WANTED {
        let allowed = (1..=wanted).rev().find(|&count| descriptors(count) <= limit);
        let count = allowed.context("the limit on open files allows no stream")?;
        let note = match count < wanted {
            true => format!("{wanted} need `ulimit -Hn` {}, not {limit}", descriptors(wanted)),
            false => String::new(),
        };
        let (megabytes, mappings) = measure(rig, row, count).await.context(row.title)?;
        println!("| {} | {count} | {megabytes:.1} | {mappings} | {note} |", row.title);
    }
    Ok(())
}

/// The gateway takes on at most half as many requests as it may open files.
fn descriptors(streams: usize) -> usize {
    2 * streams + SPARE_DESCRIPTORS
}

async fn measure(rig: &Rig, row: &Row, count: usize) -> Result<(f64, usize)> {
    let mock = rig.start_mock(row).await?;
    // Only this first start compiles plugins, which leaves memory behind.
    drop(rig.start_gateway(&AGENTROUTER, row, &mock).await?);
    let server = rig.start_gateway(&AGENTROUTER, row, &mock).await?;
    let streams = server.load.open_streams(count).await?;
    let usage = (server.process.resident_megabytes()?, server.process.memory_mappings()?);
    mock.process.signal(RELEASE)?;
    server.load.finish(streams).await?;
    Ok(usage)
}
