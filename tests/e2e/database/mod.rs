//! The ledger on SQLite and PostgreSQL, and the reports that read it.

mod budgets;
mod connections;
mod copying;
mod kills;
mod outages;
mod relay;
mod reports;
mod year;

use agentrouter_harness::*;

/// A mock each of whose answers costs $0.30.
async fn mock() -> Mock {
    let mock = Mock::start().await;
    mock.always(Turn::text("Paid for.").usage(Usage::new(100, 100)));
    mock
}

/// A priced model `m`, and the key `ann` with these settings.
fn config(mock: &Mock, settings: &str) -> String {
    mock.model("m", "openai") + PRICE + &key_block("ann") + settings + "\n"
}

fn database_block(url: &str) -> String {
    format!("\n[database]\nurl = '{url}'\n")
}

fn ask(gateway: &Client, key: &str) -> Request {
    gateway.chat("m", "Hi").bearer(&format!("secret-of-{key}"))
}

async fn serve(gateway: &Client, key: &str, count: usize) {
    for _ in 0..count {
        ask(gateway, key).send().await.answer();
    }
}

async fn assert_spent(gateway: &Client, key: &str) {
    assert_eq!(ask(gateway, key).send().await.error(429).code, "insufficient_quota");
}

/// Runs a command that must succeed, and returns what it printed.
async fn run(setup: &Setup, command: &str) -> String {
    let output = setup.run(&Vec::from_iter(command.split(' '))).await;
    assert_eq!(output.code, Some(0), "{command}: {}", output.text());
    output.stdout
}

/// Runs a command that must fail with 1, and returns its complaint.
async fn refused(setup: &Setup, command: &str) -> String {
    let output = setup.run(&Vec::from_iter(command.split_whitespace())).await;
    assert_eq!(output.code, Some(1), "{command}: {}", output.text());
    output.stderr
}

/// Waits until PostgreSQL has at least this many requests, and checks that it has no more.
async fn assert_arrived(postgres: &Postgres, requests: u64) {
    let sql = "SELECT coalesce(sum(requests), 0) FROM usage";
    let count = async || postgres.try_query(sql).await.map_or(0, |it| it.parse::<u64>().unwrap());
    eventually("the charges in PostgreSQL", async || count().await >= requests).await;
    assert_eq!(count().await, requests);
}

fn ledger_file(setup: &Setup) -> rusqlite::Connection {
    rusqlite::Connection::open(setup.data_dir().join("ledger.sqlite")).unwrap()
}

/// Waits until the gateway's own file has this many requests.
async fn on_disk(setup: &Setup, requests: u64) {
    let is_there = async || {
        let rows = run(setup, "usage --local --by model --format json").await;
        serde_json::from_str::<Value>(&rows).unwrap()[0]["requests"] == requests
    };
    eventually("the charges on disk", is_there).await;
}

async fn kill(mut gateway: Gateway) -> Setup {
    gateway.signal(Signal::KILL);
    gateway.exited().await;
    gateway.into_setup()
}

/// Adds rows of 10 input tokens a request to a ledger's file, and counts them as its writer would.
/// `rows` selects a day, run, key, team, model, requests and nanodollars.
fn seed(setup: &Setup, rows: &str) {
    let sql = format!(
        "WITH seeds (day, run, key, team, model, requests, cost) AS ({rows})
         INSERT INTO usage SELECT day, key, model, 0, run, requests, requests * 10, 0, 0, cost, 0,
             substr(hex(key), -16), 0, 0, 0, 0, 0, team, '' FROM seeds;
         REPLACE INTO usage_parts SELECT run, day, sum(requests) FROM usage GROUP BY day, run"
    );
    ledger_file(setup).execute_batch(&sql).unwrap();
}

/// A folder whose ledger has its tables and no rows.
async fn with_empty_ledger(config: &str) -> Setup {
    let setup = Setup::new(config);
    ledger_file(&setup).execute_batch("PRAGMA journal_mode = wal").unwrap();
    run(&setup, "usage --local").await;
    setup
}
