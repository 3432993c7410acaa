//! Everything going wrong at once, from a seed. `SOAK_SECONDS` and `SOAK_REQUESTS` make it last,
//! and `SOAK_SEED` varies it.

mod clients;
mod neighbours;
mod plan;
mod stage;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agentrouter_harness::*;
use tokio::task::JoinSet;

use self::clients::Tally;
use self::neighbours::Neighbour;
use self::plan::Plan;
use self::stage::{Stage, Upheaval};

/// The group `main`: each member's name, type and further keys.
const FLAKY: [(&str, &str, &str); 6] = [
    ("chat", "openai", ""),
    ("responses", "openai", "apis = ['responses']"),
    ("messages", "anthropic", ""),
    ("gemini", "gemini", ""),
    ("ollama", "ollama", ""),
    (PLUGGED, "unruly", ""),
];
const PLUGGED: &str = "plugged";
const HEALTHY: &str = "backup";
const STAYER: &str = "secret-of-stayer";
const LEAVER: &str = "secret-of-leaver";
/// The team of those two keys.
const CREW: &str = "crew";
const SECRET_PREFIX: &str = "ghp_";
const CAPACITY: usize = 10;
/// More than all models have room for, so that the queues are in use.
const CLIENTS: usize = 80;
/// For a silent upstream and for a client that does not read.
const TIMEOUT_MS: u64 = 2000;
/// The kinds of conduct, trouble, upheaval, outcome and neighbour.
const KINDS: usize = 8 + 8 + 5 + 4 + 4;

type Gauge = (&'static str, fn(&Gateway) -> u64, u64);

/// What must level off, and by how much it may vary.
const GAUGES: [Gauge; 3] = [
    ("MB resident", |gateway| gateway.resident_bytes() >> 20, 48),
    ("descriptors", Gateway::descriptors, 32),
    ("memory mappings", Gateway::memory_mappings, 500),
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_day_loses_nothing() {
    let (seed, tally) = (setting("SOAK_SEED", 1), Arc::<Mutex<Tally>>::default());
    let (seconds, requests) = (setting("SOAK_SECONDS", 0), setting("SOAK_REQUESTS", 2000));
    let mut stage = Stage::set(seed, &tally).await;
    let (sent, is_over) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
    let (began, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..CLIENTS {
        let (gateway, tally) = (Client::clone(&stage.gateway), tally.clone());
        let (sent, is_over) = (sent.clone(), is_over.clone());
        clients.spawn(async move {
            while !is_over.load(Relaxed) {
                clients::act(&gateway, &Plan::new(seed, sent.fetch_add(1, Relaxed)), &tally).await;
            }
        });
    }
    for neighbour in Neighbour::crowd() {
        let (gateway, tally, is_over) =
            (Client::clone(&stage.gateway), tally.clone(), is_over.clone());
        clients.spawn(async move {
            while !is_over.load(Relaxed) {
                neighbour.act(&gateway, &tally).await;
            }
        });
    }

    let (mut rng, mut samples) = (fastrand::Rng::with_seed(seed), Vec::new());
    for round in 0.. {
        for upheaval in Upheaval::ALL {
            pause(rng.u64(..1200)).await;
            stage.suffer(upheaval, round).await;
            tally.lock().unwrap().count("upheaval", upheaval);
            samples.push(GAUGES.map(|(_, read, _)| read(&stage.gateway)));
            assert!(clients.try_join_next().is_none(), "a client failed, with the seed {seed}");
        }
        if round > 0 && began.elapsed().as_secs() >= seconds && sent.load(Relaxed) >= requests {
            break;
        }
    }
    is_over.store(true, Relaxed);
    clients.join_all().await;

    let tally = std::mem::take(&mut *tally.lock().unwrap());
    println!("seed {seed}: {} requests in {:.0?}", sent.load(Relaxed), began.elapsed());
    tally.counts.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    assert_eq!(tally.counts.len(), KINDS, "something never happened");
    assert_eq!(tally.leaks, 0, "a secret passed the filter");
    stage.assert_capacity_held();
    assert_level(&samples);
    stage.assert_all_given_back().await;
    assert!(!stage.gateway.log().contains("panicked"));
    assert_ledger(&stage.gateway.stop().await, &tally).await;
}

/// A leak raises even the least of the last quarter above the usual of the second.
fn assert_level(samples: &[[u64; GAUGES.len()]]) {
    for (position, (name, _, leeway)) in GAUGES.into_iter().enumerate() {
        let quarters = samples.chunks_exact(samples.len() / 4).map(|quarter| {
            let mut values: Vec<_> = quarter.iter().map(|sample| sample[position]).collect();
            values.sort_unstable();
            [values[0], values[values.len() / 2], values[values.len() - 1]]
        });
        let quarters: Vec<_> = quarters.collect();
        println!("{name} (least, median and most of each quarter): {quarters:?}");
        assert!(quarters[3][0] <= quarters[1][1] + leeway, "{name} kept growing");
    }
}

async fn assert_ledger(setup: &Setup, tally: &Tally) {
    let (by_key, by_model) = (setup.usage("key").await, setup.usage("model").await);
    let number = |row: &Value, column: &str| row[column].as_f64().unwrap();
    let by_team = setup.usage("team").await;
    neighbours::assert_budgets_held(&by_key, &by_team);
    let stayer = by_key.iter().find(|row| row["name"] == "stayer").unwrap();
    let columns = ["requests", "input_tokens", "output_tokens"];
    let exact = |column| number(stayer, column) - number(stayer, &format!("estimated_{column}"));
    println!("{columns:?} received: {:?}; in the ledger: {:?}", tally.billed, columns.map(exact));
    assert_eq!(columns.map(exact), tally.billed.map(|sum| sum as f64));
    assert!(number(stayer, "estimated_requests") >= tally.unreported as f64, "{stayer}");
    for row in by_key.iter().chain(&by_model).chain(&by_team) {
        let priced = number(row, "input_tokens") + 2.0 * number(row, "output_tokens");
        assert_eq!((number(row, "cost_usd") * 1e6).round(), priced, "{row}");
    }
    let total = |rows: &[Value], column| rows.iter().map(|row| number(row, column)).sum::<f64>();
    for rows in [&by_model, &by_team] {
        assert_eq!(columns.map(|one| total(&by_key, one)), columns.map(|one| total(rows, one)));
    }
    let members = by_key.iter().filter(|row| row["name"] == "stayer" || row["name"] == "leaver");
    let members = Vec::from_iter(members.cloned());
    let crew = by_team.iter().find(|row| row["name"] == CREW).unwrap();
    assert_eq!(columns.map(|one| number(crew, one)), columns.map(|one| total(&members, one)));
}
