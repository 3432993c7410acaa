//! `/api/requests` and `/api/traffic`.

use super::*;

#[tokio::test]
async fn a_failover_shows_each_attempt() {
    let more = format!("{ROUND_PRICE}{}", key_block("ann"));
    let Failover { gateway, main, backup } = Failover::start("openai", &more).await;
    main.always(Turn::error(503));
    backup.always(Turn::text("Done.").usage(Usage::new(7, 3)).at(Point::Head, Fault::DelayMs(40)));

    let request = recorded(&gateway, gateway.chat_stream("x", "Hi").bearer("secret-of-ann")).await;

    let expected = json!({
        "path": "/v1/chat/completions", "status": 200, "key": "ann", "rule": "everything",
        "target": "main", "model": "backup", "fallback": "unavailable", "error": null,
        "usage": { "input_tokens": 7, "output_tokens": 3, "estimated": false },
        "timeline": [
            { "kind": "attempt", "name": "main", "outcome": "unavailable", "usage": null },
            { "kind": "attempt", "name": "backup", "outcome": "ok", "error": null },
        ],
    });
    assert_has(&request, &expected);
    let time = |pointer| request.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(40.0 <= time("/timeline/1/first_token_ms"));
    assert!(time("/timeline/1/first_token_ms") < time("/first_token_ms"));
    assert!(time("/first_token_ms") <= time("/duration_ms"));

    let counted = async |model: &str, kind: &str| {
        let points = read(&gateway, "/api/traffic").await["points"].take();
        let counts = points.as_array().unwrap().iter().map(|point| &point["models"][model][kind]);
        counts.filter_map(Value::as_u64).sum::<u64>()
    };
    eventually("a point of the chart", async || counted("backup", "fallbacks").await == 1).await;
    assert_eq!(
        (counted("main", "failed_attempts").await, counted("main", "requests").await),
        (1, 0)
    );
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_told_from_one_that_is_left() {
    let Failover { gateway, main, .. } = Failover::start("openai", "").await;
    main.once(Turn::text("a b").at(Point::AfterOutput, Fault::Close));
    let broken = recorded(&gateway, gateway.chat_stream("x", "Hi")).await;
    let timeline = json!([{ "outcome": "unavailable" }]);
    assert_has(
        &broken,
        &json!({ "status": 200, "error": { "kind": "unavailable" }, "timeline": timeline }),
    );

    main.once(Turn::text("a b").at(Point::Head, Fault::Hang));
    let leaving = gateway.chat("x", "Hi").spawn();
    main.wait_for_requests(2).await;
    leaving.abort();
    let newest = async || read(&gateway, "/api/requests").await[0].take();
    eventually("the request that was left", async || newest().await["status"] == 499).await;
    assert_has(
        &newest().await,
        &json!({ "error": null, "timeline": [{ "outcome": "cancelled" }] }),
    );
}

#[tokio::test]
async fn an_intent_shows_its_grounds_and_the_call_that_decided_it() {
    let judge = Mock::start().await;
    judge.always(Turn::text("poetry"));
    let intents = "[intent]\nllm = 'judge'\n[[intents]]\nname = 'poetry'\ndescription = 'Verse'\n";
    let rule = rule_block("verse", "m") + "condition = \"intent == 'poetry'\"\n";
    let gateway = Gateway::start(&format!(
        "{intents}{}{}{rule}",
        echo_block("m"),
        judge.model("judge", "openai")
    ))
    .await;

    let request = recorded(&gateway, gateway.chat("m", "A sonnet, please")).await;

    let timeline = json!([
        { "kind": "intent", "name": "poetry", "grounds": { "stage": "llm" } },
        { "kind": "internal_call" },
        { "name": "judge", "within": request["timeline"][1]["id"] },
        { "name": "m", "within": null },
    ]);
    assert_has(&request, &json!({ "intent": "poetry", "model": "m", "timeline": timeline }));
    assert_eq!(sample(&scrape(&gateway).await, r#"intents_total{intent="poetry"}"#), Some(1.0));
}

#[tokio::test]
async fn good_traffic_leaves_trouble_in_the_log() {
    let gateway = Gateway::start(&format!("server.workers = 1{}", echo_block("m"))).await;
    let failed = recorded(&gateway, gateway.chat("unknown", "Hi")).await;
    for _ in 0..510 {
        gateway.get("/v1/models").send().await;
    }
    let last = recorded(&gateway, gateway.chat("m", "Hi")).await;

    let all = read(&gateway, "/api/requests?limit=9999").await;
    assert_eq!((all.as_array().unwrap().len(), &all[0], &all[511]), (512, &last, &failed));
    assert_eq!(read(&gateway, "/api/requests?troubled=true").await, json!([failed]));
    assert_eq!(read(&gateway, "/api/requests?find=m").await, json!([last]));
    let refusal = gateway.admin.get("/api/requests?limit=many").send().await;
    assert_mentions(refusal.json()["error"]["message"].as_str().unwrap(), &["limit"]);
}

#[tokio::test]
async fn a_long_method_or_path_is_not_kept_whole() {
    let gateway = Gateway::start(&echo_block("m")).await;
    let long = gateway.request(&"M".repeat(5000), &format!("/start/{}", "p".repeat(5000)));
    assert_has(&recorded(&gateway, long).await, &json!({ "method": "_OTHER", "path": "/start…" }));
}

#[tokio::test]
async fn the_gateways_own_400_is_recorded_with_its_reason_and_no_prompt() {
    let gateway = Gateway::start(&echo_block("m")).await;
    let messages = json!([{ "role": "user", "content": ["a private thought"] }]);
    let unreadable = json!({ "model": "m", "messages": "a private thought" });
    let mistyped = json!({ "model": "m", "stream": "a private thought", "messages": messages });
    for (body, reason) in [(unreadable, "messages"), (mistyped, "stream")] {
        let record = recorded(&gateway, gateway.post(Api::Chat.path(), &body)).await;
        assert_eq!(record["status"], 400);
        assert_mentions(record["error"]["cause"].as_str().unwrap(), &[reason]);
        assert!(!record.to_string().contains("private"), "{record}");
    }
}
