//! Older ledgers, and `agentrouter database copy`.

use std::fs;

use super::*;

on_both_engines!(older_ledgers_open_whole);

/// Release 0.1.0 wrote version 2. The file of version 3 has a call that was open at a kill.
async fn older_ledgers_open_whole(engine: Engine) {
    for folder in ["tests/fixtures/ledger-2", "tests/fixtures/ledger-3"] {
        let fixture = |name: &str| fs::read(in_project(folder).join(name)).unwrap();
        let config = echo_block("m") + &engine.block();
        let with_fixture = || {
            Setup::new(&config).file("state/agentrouter/ledger.sqlite", fixture("ledger.sqlite"))
        };
        let mut setup = with_fixture();
        if let Engine::Postgres(postgres) = &engine {
            run(&Setup::new(&config), "usage").await;
            postgres.query("TRUNCATE usage, usage_parts").await;
            assert!(!run(&setup, "database copy").await.contains("ledger: 0\n"));
            // The same file again, and then another copy of it.
            for setup in [setup, with_fixture()] {
                assert_mentions(&run(&setup, "database copy").await, &["ledger: 0\n"]);
            }
            setup = Setup::new(&config);
        }
        let reports: Value = serde_json::from_slice(&fixture("reports.json")).unwrap();
        for (by, rows) in reports.as_object().unwrap() {
            let (ours, rows) = (setup.usage(by).await, rows.as_array().unwrap());
            assert_eq!(ours.len(), rows.len(), "{folder} by {by}");
            for (ours, row) in ours.iter().zip(rows) {
                let is_same = row.as_object().unwrap().iter().all(|(name, it)| ours[name] == *it);
                assert!(is_same, "{folder}: {ours} for {row}");
            }
        }
    }
}

#[tokio::test]
async fn a_team_moves_to_postgresql_with_its_keys_spending_and_audit_trail() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let old = Gateway::start(&config(&mock, "")).await;
    let add = async |gateway: &Gateway, path: &str, entry: Value| {
        let reply = gateway.admin.post(path, &entry).send().await;
        assert!(reply.status < 300, "{}", reply.text());
        reply.json()["key"].as_str().unwrap_or_default().to_owned()
    };
    let status = async |gateway: &Gateway, key: &str| {
        gateway.chat("m", "Hi").bearer(key).send().await.status
    };
    add(&old, "/api/teams", json!({ "name": "red", "budget": { "usd": 0.9 } })).await;
    let mut keys = Vec::new();
    for name in ["kept", "rotated", "revoked-here", "revoked-there"] {
        keys.push(add(&old, "/api/keys", json!({ "name": name, "team": "red" })).await);
    }
    assert_eq!(status(&old, &keys[0]).await, 200);
    on_disk(&old.setup, 1).await;
    assert_mentions(&refused(&old.setup, "database copy").await, &["database.url"]);
    let setup = Setup::new(&(config(&mock, "") + &postgres.block()));
    assert_mentions(&refused(&setup, "database copy").await, &["no ledger.sqlite", "--from"]);
    let copy = format!("database copy --from {}", old.setup.data_dir().display());
    assert_mentions(&run(&setup, &copy).await, &["ledger: 1\n", "5 added, 0 changed"]);

    // Both sides go on for a while.
    run(&setup, "key revoke revoked-there").await;
    old.admin.request("DELETE", "/api/keys/revoked-here").send().await;
    let rotated = add(&old, "/api/keys/rotated/rotate", json!({})).await;
    assert_eq!(status(&old, &rotated).await, 200);
    let old = old.stop().await;
    assert_mentions(&run(&setup, &copy).await, &["ledger: 1\n", "0 added, 2 changed"]);
    assert_mentions(&run(&setup, &copy).await, &["ledger: 0\n", "0 added, 0 changed"]);

    let new = setup.start().await;
    for key in &keys[1..] {
        assert_eq!(status(&new, key).await, 401);
    }
    assert_eq!([status(&new, &rotated).await, status(&new, &keys[0]).await], [200, 429]);
    let trail = new.admin.get("/api/audit").send().await.json();
    assert_eq!(trail.as_array().unwrap().len(), 8, "{trail}");

    add(&new, "/api/keys", json!({ "name": "twin" })).await;
    run(&old, "key add twin").await;
    assert_mentions(&refused(&new.setup, &copy).await, &["key `twin`", "left out"]);
}
