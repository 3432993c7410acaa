//! While PostgreSQL is away, charges wait on disk, and then arrive exactly once.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::relay::Relay;
use super::*;

#[tokio::test]
async fn charges_and_budgets_outlast_an_outage_a_kill_and_a_start_without_the_database() {
    let (mock, mut postgres) = (mock().await, Postgres::start().await);
    let config = config(&mock, "budget.usd = 1.2") + &key_block("bob") + &postgres.block();
    let other = Gateway::start(&config).await;
    serve(&other, "ann", 1).await;
    other.stop().await;
    let gateway = Gateway::start(&config).await;
    serve(&gateway, "ann", 1).await;
    assert_arrived(&postgres, 2).await;

    postgres.stop().await;
    serve(&gateway, "ann", 1).await;
    gateway.logged("charges wait on disk").await;
    let status = gateway.admin.get("/api/status").send().await.json();
    assert_mentions(status["ledger"]["error"].as_str().unwrap(), &["PostgreSQL"]);
    on_disk(&gateway.setup, 2).await;
    let gateway = kill(gateway).await.start().await;
    assert_eq!(gateway.get("/readyz").send().await.status, 200);
    serve(&gateway, "ann", 1).await;
    assert_spent(&gateway, "ann").await;
    let setup = gateway.stop().await;
    assert_mentions(&fs::read_to_string(setup.path("stderr")).unwrap(), &["database copy"]);

    // A gateway that has never reached the database cannot know what was spent.
    let (gateway, newcomer) = tokio::join!(setup.start(), Gateway::start(&config));
    assert_eq!(ask(&newcomer, "ann").send().await.error(503).code, "spending_unknown");
    assert_eq!(newcomer.get("/readyz").send().await.status, 503);
    serve(&newcomer, "bob", 1).await;

    postgres.revive().await;
    assert_arrived(&postgres, 5).await;
    gateway.logged("reaches PostgreSQL again").await;
    let probe = newcomer.chat("unknown", "Hi").bearer("secret-of-ann");
    eventually("the spending", async || probe.clone().send().await.status == 429).await;
    assert_eq!(gateway.stop().await.usage("model").await[0]["cost_usd"], 1.5);
    assert_eq!(mock.count(), 5);
}

#[tokio::test]
async fn a_connection_that_cannot_write_is_replaced() {
    let (mock, mut postgres) = (mock().await, Postgres::start().await);
    let gateway = Gateway::start(&(config(&mock, "") + &postgres.block())).await;
    serve(&gateway, "ann", 1).await;
    assert_arrived(&postgres, 1).await;

    // A connection keeps the setting that it began with, as one to a standby stays with that server.
    postgres.query("ALTER DATABASE postgres SET default_transaction_read_only = on").await;
    postgres.restart().await;
    serve(&gateway, "ann", 1).await;
    eventually("a refused write", async || {
        let status = gateway.admin.get("/api/status").send().await.json();
        status["ledger"]["error"].as_str().is_some_and(|error| error.contains("read-only"))
    })
    .await;
    postgres.query("BEGIN READ WRITE; ALTER DATABASE postgres RESET ALL; COMMIT").await;
    assert_arrived(&postgres, 2).await;
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_counts_once() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let relay = Relay::to(&postgres).await;
    let gateway = Gateway::start(&(config(&mock, "") + &database_block(&relay.url))).await;
    for round in 1..=2 {
        relay.faults.commits_to_lose.store(1, SeqCst);
        serve(&gateway, "ann", 3).await;
        eventually("the loss", async || relay.faults.commits_to_lose.load(SeqCst) == 0).await;
        assert_arrived(&postgres, round * 3).await;
    }
    serve(&gateway, "ann", 1).await;
    assert_eq!(gateway.stop().await.usage("key").await[0]["cost_usd"], 2.1);
}

#[tokio::test]
async fn a_database_that_stops_answering_delays_no_request_and_no_write_to_disk() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let relay = Relay::to(&postgres).await;
    let config = config(&mock, "budget.usd = 100") + &database_block(&relay.url);
    let gateway = Gateway::start(&config).await;
    serve(&gateway, "ann", 1).await;
    assert_arrived(&postgres, 1).await;

    relay.faults.is_silent.store(true, SeqCst);
    for _ in 0..20 {
        let began = Instant::now();
        serve(&gateway, "ann", 1).await;
        // Any wait for the database would take 5 s.
        assert!(began.elapsed() < Duration::from_secs(4));
    }
    on_disk(&gateway.setup, 21).await;
    relay.faults.is_silent.store(false, SeqCst);
    assert_arrived(&postgres, 21).await;
}

#[tokio::test]
async fn what_either_side_loses_is_written_again() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let gateway =
        Gateway::start(&(config(&mock, "") + &key_block("bob") + &postgres.block())).await;
    serve(&gateway, "ann", 2).await;
    assert_arrived(&postgres, 2).await;
    postgres.query("CREATE TABLE a AS TABLE usage; CREATE TABLE b AS TABLE usage_parts").await;
    serve(&gateway, "bob", 2).await;
    assert_arrived(&postgres, 4).await;

    // PostgreSQL goes back to a backup, as it may at a failover.
    let restore = "DELETE FROM usage_parts; DELETE FROM usage;
        INSERT INTO usage TABLE a; INSERT INTO usage_parts TABLE b";
    postgres.query(restore).await;
    serve(&gateway, "ann", 1).await;
    assert_arrived(&postgres, 5).await;

    for name in ["ledger.sqlite-wal", "ledger.sqlite-shm", "ledger.sqlite"] {
        fs::remove_file(gateway.setup.data_dir().join(name)).unwrap();
    }
    serve(&gateway, "ann", 1).await;
    assert_arrived(&postgres, 6).await;
}
