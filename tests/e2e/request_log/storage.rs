//! Retention, the limit on size, outages, and switching the log off.

use super::*;

const ROWS: &str =
    "SELECT (SELECT count(*) FROM request_tail) + (SELECT count(*) FROM request_batches)
    + (SELECT count(*) FROM request_records) + (SELECT count(*) FROM request_terms)
    + (SELECT count(*) FROM request_captures) + (SELECT count(*) FROM request_parts)";

on_both_engines!(retention_erases_records_and_their_text, beyond_its_size_the_oldest_requests_go);

async fn retention_erases_records_and_their_text(engine: Engine) {
    let config =
        |days: &str| format!("{}{}{CAPTURE}days = {days}", echo_block("m"), engine.block());
    let gateway = Gateway::start(&config("30")).await;
    // These are more parts than one step deletes.
    let turns = (0..1200).fold(Conversation::new("m"), |it, turn| it.user(&format!("No. {turn}")));
    let id = id_of(&recorded(&gateway, gateway.ask(Api::Chat, &turns.user("Forgettable"))).await);
    let gateway = restarted(gateway).await;
    assert!(number(&engine, &gateway, ROWS).await > 1200);
    let is_in_a_file = || {
        let files = std::fs::read_dir(gateway.setup.data_dir()).unwrap();
        let mut contents = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains("Forgettable"))
    };
    assert_eq!(is_in_a_file(), matches!(engine, Engine::Sqlite));

    gateway.setup.rewrite_config(&config("0.000005"));

    eventually("empty tables", async || number(&engine, &gateway, ROWS).await == 0).await;
    assert_eq!(gateway.admin.get(&format!("/api/requests/{id}")).send().await.status, 404);
    eventually("the text to leave the disk", async || !is_in_a_file()).await;
}

async fn beyond_its_size_the_oldest_requests_go(engine: Engine) {
    let mock = Mock::start().await;
    mock.always(Turn::text("Noted."));
    let config = mock.model("m", "openai") + &engine.block() + CAPTURE + "max_size_mb = 1";
    let mut gateway = Gateway::start(&config).await;
    let mut ids = Vec::new();
    // Each is stored in about 350 KB, and a restart makes sure that it is counted by itself.
    for seed in 0..4 {
        ids.push(id_of(&recorded(&gateway, gateway.chat("m", &noise(seed, 470_000))).await));
        gateway = restarted(gateway).await;
    }
    eventually("the first to go", async || !found(&gateway, "").await.contains(&ids[0])).await;
    let stored = "SELECT sum(length(content)) FROM request_parts";
    assert!(number(&engine, &gateway, stored).await < 1 << 20);
    assert_mentions(
        record_of(&gateway, &ids[3]).await["capture"]["body"].as_str().unwrap(),
        &[&noise(3, 470_000)],
    );
}

#[tokio::test]
async fn while_the_database_is_away_requests_wait_in_bounded_memory() {
    let (mock, mut server) = (Mock::start().await, Postgres::start().await);
    mock.always(Turn::text("Noted."));
    let nowhere = ClosedPort::reserve();
    let files = model_block("files", "http", &format!("http://{}", nowhere.addr))
        + &rule_block("files", "files")
        + "condition = \"request.path == '/files'\"";
    let config = mock.model("m", "openai") + &files + &server.block() + CAPTURE;
    let gateway = Gateway::start(&config).await;
    let before = id_of(&recorded(&gateway, gateway.chat("m", "Before")).await);
    let gateway = restarted(gateway).await;
    let health = async || read(&gateway, "/api/status").await["request_log"].take();

    server.stop().await;
    let during = recorded(&gateway, gateway.chat("m", "During")).await;
    assert_eq!(during["capture"]["pivot"]["messages"][0]["content"], "During");
    let list = gateway.admin.get("/api/requests").send().await;
    assert_eq!(list.header("x-agentrouter-incomplete"), Some("true"));
    assert_eq!(list.json()[0]["id"], during["id"]);
    assert_eq!(gateway.admin.get(&format!("/api/requests/{before}")).send().await.status, 503);
    assert_eq!(health().await["ok"], false);
    // Four of these fill the memory for captures, and the last two are not kept in any case.
    let mut large = Vec::new();
    for (byte, megabytes) in [[(b'a', 15); 5].as_slice(), &[(b'a', 17), (0xff, 1)]].concat() {
        let reply = gateway.post_bytes("/files", vec![byte; megabytes << 20]).send().await;
        large.push(reply.header("x-request-id").unwrap().to_owned());
    }
    assert_eq!(record_of(&gateway, &large[4]).await["captured"], false);
    for (id, reason) in large[5..].iter().zip(["too_large", "binary"]) {
        assert_eq!(record_of(&gateway, id).await["capture"]["body_omitted"], reason);
    }
    assert_eq!(health().await["lost_captures"], 1);
    let metrics = gateway.admin.get("/metrics").send().await;
    assert_mentions(metrics.text(), &[r#"agentrouter_request_log_lost_total{kind="capture"} 1"#]);

    server.revive().await;
    gateway.logged("the request log has lost").await;
    assert_eq!(health().await["ok"], true);
    assert_eq!(found(&gateway, "").await.len(), 9);
    assert_eq!(server.query("SELECT count(*) FROM request_captures").await, "8");
    assert_eq!(record_of(&gateway, &id_of(&during)).await, during);
}

#[tokio::test]
async fn with_0_days_the_newest_requests_are_only_in_memory() {
    let gateway = Gateway::start(&(echo_block("m") + CAPTURE + "days = 0")).await;
    assert_mentions(&gateway.log(), &["`capture` has no effect"]);
    let record = recorded(&gateway, gateway.chat("m", "Hi")).await;
    assert_eq!(record["captured"], false);
    assert_eq!(found(&gateway, "model=m").await, [id_of(&record)]);

    let gateway = restarted(gateway).await;
    assert!(found(&gateway, "").await.is_empty());
    assert!(!gateway.setup.data_dir().join("requests.sqlite").exists());
}
