//! What a record holds, and how it is found.

use super::*;

on_both_engines!(a_record_is_whole_after_a_restart);

async fn a_record_is_whole_after_a_restart(engine: Engine) {
    let [main, backup] = [Mock::start().await, Mock::start().await];
    let refusal =
        Turn::error_saying(503, &format!("No room for 'a private thought', {UPSTREAM_KEY}"));
    main.always(refusal.header("x-request-id", "req_main"));
    let usage = Usage { cached: 40, ..Usage::new(100, 7) };
    let answer = Turn::text("A private answer.").stop(Stop::Length).usage(usage);
    backup.always(answer.header("request-id", "req_backup").header("x-proxy-request-id", "p"));
    let config = "retry.attempts = 0\n[[teams]]\nname = 'platform'\n".to_owned()
        + &main.model("main", "openai")
        + &backup.model("backup", "anthropic")
        + "price = { input = 2, cached_input = 1, output = 10 }"
        + &fallback_block()
        + &key_block("ann")
        + "team = 'platform'"
        + &engine.block();
    let gateway = Gateway::start(&config).await;

    let messages = json!([{ "role": "user", "content": "a private thought" }]);
    let body = json!({ "model": "auto", "stream": true, "seed": 7, "messages": messages });
    let request = gateway.post(Api::Chat.path(), &body).bearer("secret-of-ann");
    let request = request.header("user-agent", "editor/1.2 (linux)").header("x-session-id", "s-1");
    let record = recorded(&gateway, request).await;

    let expected = json!({
        "key": "ann", "team": "platform", "owner": null, "session": "s-1", "status": 200,
        "client": "editor/1.2 (linux)", "requested_model": "auto", "target": "main",
        "model": "backup", "finish_reason": "length", "provider_request_id": "req_backup",
        "dropped": ["seed"], "captured": false, "capture": null,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(record[name], *value, "{name} in {record:#}");
    }
    assert_eq!(record["usage"]["cached_input_tokens"], 40);
    assert_eq!(record["usage"]["cost_usd"], 0.000_23);
    assert_eq!(record["timeline"][0]["provider_request_id"], "req_main");
    assert_mentions(record["timeline"][0]["error"]["cause"].as_str().unwrap(), &["503", "No room"]);

    let gateway = restarted(gateway).await;
    assert_eq!(record_of(&gateway, &id_of(&record)).await, record);
    assert_eq!(found(&gateway, "find=req_main").await, [id_of(&record)]);
    if let Engine::Sqlite = engine {
        let stored = stored_text(&gateway);
        assert!(stored.contains("req_backup"));
        assert!(["private", UPSTREAM_KEY, "secret-of"].iter().all(|text| !stored.contains(text)));
    }
}

#[tokio::test]
async fn a_relayed_reply_gives_its_own_finish_reason() {
    let mock = Mock::start().await;
    mock.always(Turn::text("Hi"));
    let models = mock.model("gpt", "openai") + &mock.model("claude", "anthropic");
    let gateway = Gateway::start(&models).await;
    for (api, model, reason) in [(Api::Chat, "gpt", "stop"), (Api::Messages, "claude", "end_turn")]
    {
        for stream in [false, true] {
            let asked = Conversation::new(model).user("Hi").streamed(stream);
            assert_eq!(recorded(&gateway, gateway.ask(api, &asked)).await["finish_reason"], reason);
        }
    }
}

#[tokio::test]
async fn what_a_client_chooses_is_kept_short_and_without_credentials() {
    let mock = Mock::start().await;
    let gateway = Gateway::start(&mock.model("m", "openai")).await;
    let request = gateway.chat(&"m".repeat(100_000), "Hi").header("x-session-id", UPSTREAM_KEY);
    let client = format!("tool {UPSTREAM_KEY} {}", "x".repeat(5000));
    let record = recorded(&gateway, request.header("user-agent", &client)).await;
    let texts = ["requested_model", "session", "client"].map(|name| record[name].as_str().unwrap());
    assert_eq!(texts, ["…", "[hidden]", "tool [hidden]…"]);
}

#[tokio::test]
async fn a_time_is_a_date_or_a_moment_and_both_ends_count() {
    let gateway = Gateway::start(&echo_block("m")).await;
    let record = recorded(&gateway, gateway.chat("m", "Hi")).await;
    let ms = record["time"].as_i64().unwrap();
    let time = jiff::Timestamp::from_millisecond(ms).unwrap();
    let day = time.to_zoned(jiff::tz::TimeZone::UTC).date();
    let in_tokyo = time.display_with_offset(jiff::tz::offset(9));
    let [before, after] = [day.yesterday().unwrap(), day.tomorrow().unwrap()];

    let moments = [ms.to_string(), (ms / 1000).to_string(), time.to_string(), in_tokyo.to_string()];
    for same in moments.into_iter().chain([day.to_string(), time.to_string().replace('Z', "")]) {
        assert_eq!(found(&gateway, &format!("from={same}&to={same}")).await.len(), 1, "{same}");
    }
    let (earlier, later) = (format!("to={}", ms - 1), format!("from={}", ms + 1));
    for other in [earlier, later, format!("to={before}"), format!("from={after}")] {
        assert!(found(&gateway, &other).await.is_empty(), "{other}");
    }
    assert_eq!(found(&gateway, "from=&to=&find=&key=&before=").await.len(), 1);

    let backwards = format!("from={after}&to={before}");
    let mistakes = [
        ("from=yesterday", "`from`"),
        ("to=2027-02-30", "`to`"),
        ("to=20270104", "`to`"),
        ("status=bad", "status"),
        ("before=nothing", "`before`"),
        ("since=1", "since"),
        (&backwards, "later"),
    ];
    for (query, word) in mistakes {
        let refusal = gateway.admin.get(&format!("/api/requests?{query}")).send().await;
        assert_eq!(refusal.status, 400, "{query}");
        assert_mentions(refusal.json()["error"]["message"].as_str().unwrap(), &[word]);
    }
    for id in ["0123456789abcdef01234567", "%00", "%27%20OR%201=1"] {
        assert_eq!(gateway.admin.get(&format!("/api/requests/{id}")).send().await.status, 404);
    }
}

#[tokio::test]
async fn on_postgresql_each_gateway_finds_the_requests_of_all() {
    let server = Postgres::start().await;
    let config = echo_block("m") + CAPTURE + &server.block();
    let (one, other) = tokio::join!(Gateway::start(&config), Gateway::start(&config));
    let mut sent = Vec::new();
    for gateway in [&one, &other, &one, &other] {
        sent.insert(0, id_of(&recorded(gateway, gateway.chat("m", "Shared words")).await));
    }
    for gateway in [&one, &other] {
        eventually("every request", async || found(gateway, "").await == sent).await;
        for id in &sent {
            assert_eq!(record_of(gateway, id).await["capture"]["reply"]["text"], "Shared words");
        }
    }
}
