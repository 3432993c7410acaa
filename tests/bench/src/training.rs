//! The load from which a profile-guided build learns what the gateway runs most.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::access::Access;
use crate::footprint::SETTLE;
use crate::gateways::AGENTROUTER;
use crate::rig::Rig;
use crate::rows::{BURSTS, Row, SMALL, Setting, USUAL, WIDE};

const USUAL_DURATION: Duration = Duration::from_millis(600);
/// Enough for a workload's code to count as run, and too little to outweigh the usual ones.
const BRIEF_DURATION: Duration = Duration::from_millis(50);

/// Leaves the counts of all workloads in `all`, and those of a plain start and relay in `start`.
pub async fn run(rig: &Rig, folder: &Path) -> Result<()> {
    let all = rig.counting_in(folder.join("all"));
    for (rows, duration) in [(USUAL, USUAL_DURATION), (WIDE, BRIEF_DURATION)] {
        // A build should need no Redis or PostgreSQL.
        let stands_alone =
            |row: &&Row| row.access != Access::Clustered && row.setting != Setting::Postgres;
        for row in rows.iter().filter(stands_alone) {
            exercise(&all, row, duration).await.context(row.name)?;
        }
    }
    // Last, when the compiled plugins are cached.
    let start = rig.counting_in(folder.join("start"));
    for row in [&SMALL, &BURSTS] {
        exercise(&start, row, SETTLE).await.context(row.name)?;
    }
    Ok(())
}

async fn exercise(rig: &Rig, row: &Row, duration: Duration) -> Result<()> {
    let mock = rig.start_mock(row).await?;
    let mut server = rig.start_gateway(&AGENTROUTER, row, &mock).await?;
    server.load.saturate(server.load.connect_all().await?, duration).await?;
    // The counts are written at exit, so a gateway that is killed leaves none.
    server.process.interrupt().await
}
