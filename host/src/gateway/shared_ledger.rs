//! The background work that exchanges charges and spending with the PostgreSQL of `[database]`. It has
//! a thread of its own, so that a slow server delays no write to the disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::bookkeeping::{FLUSH_INTERVAL, LAST_CHANCE, READING_SHARE};
use crate::store::sql::TooNew;
use crate::store::{Ledger, Limits, earliest_today};

/// A backlog is sent in rounds of this length, so that new charges go ahead of it.
const ROUND_TIME: Duration = Duration::from_secs(1);
/// Start-up waits no longer than this for PostgreSQL.
const START_TIME: Duration = Duration::from_secs(5);

/// Learns what has been spent, before the first request. Only tables from a later release stop
/// start-up: after any other failure [`keep_in_step`] goes on trying.
pub async fn open(ledger: &Arc<Ledger>, limits: &Arc<Limits>) -> Result<()> {
    if !ledger.is_shared() {
        return Ok(());
    }
    let (ledger, limits) = (ledger.clone(), limits.clone());
    let learning = spawn_blocking(move || {
        learn_spending(&ledger, &limits).inspect_err(|error| ledger.note_database(Some(error)))
    });
    match timeout(START_TIME, learning).await {
        Ok(Ok(Err(error))) if error.is::<TooNew>() => Err(error),
        _ => Ok(()),
    }
}

/// What PostgreSQL tells is saved in the file, so budgets hold at a restart while it is away.
fn learn_spending(ledger: &Ledger, limits: &Limits) -> Result<()> {
    limits.load_shared(&ledger.read_shared_spending()?);
    ledger.carry(limits.take_unsaved());
    ledger.note_shared_spending();
    Ok(())
}

pub fn keep_in_step(ledger: &Ledger, limits: &Limits) {
    let (mut loaded, mut next_load) = (None, Instant::now());
    loop {
        let began = Instant::now();
        let round = ledger.send(Some(began + ROUND_TIME)).and_then(|round| {
            let (current, reading) =
                (Some((round.others_requests, earliest_today())), Instant::now());
            if current != loaded && reading >= next_load {
                learn_spending(ledger, limits)?;
                (loaded, next_load) = (current, reading + reading.elapsed() * READING_SHARE);
            }
            Ok(round)
        });
        ledger.note_database(round.as_ref().err());
        if !round.is_ok_and(|round| round.has_more) {
            std::thread::sleep(FLUSH_INTERVAL);
        }
    }
}

/// Sends the last charges. Those that PostgreSQL does not take in time are safe on disk.
pub async fn close(ledger: &Arc<Ledger>) {
    if !ledger.is_shared() {
        return;
    }
    let ledger = ledger.clone();
    let sending = timeout(LAST_CHANCE, spawn_blocking(move || ledger.send_all()));
    if !matches!(sending.await, Ok(Ok(Ok(_)))) {
        tracing::error!(
            "PostgreSQL may lack some charges. Keep `server.data_dir`: the next start sends them, \
             as does `agentrouter database copy`"
        );
    }
}
