//! Captured prompts and replies.

use super::*;
use crate::sign_in::issuer::OpenId;

on_both_engines!(a_long_conversation_is_stored_once);

fn calls_of(capture: &Value) -> Value {
    let calls = capture["reply"]["tool_calls"].as_array().unwrap().iter();
    let arguments = |call: &Value| call["arguments"].as_str().unwrap().parse::<Value>().unwrap();
    calls.map(|call| json!([call["name"], arguments(call)])).collect()
}

#[tokio::test]
async fn every_client_api_is_captured_and_can_be_sent_again() {
    let mock = Mock::start().await;
    let calls = json!([["weather", { "city": "Zürich" }], ["clock", { "zone": "\"CET\"" }]]);
    let turn = Turn::text("Let me <look> it up.").call("c1", "weather", calls[0][1].clone());
    mock.always(turn.call("c2", "clock", calls[1][1].clone()));
    let models = mock.model("gpt", "openai") + &mock.model("claude", "anthropic");
    let gateway = Gateway::start(&(models + CAPTURE)).await;

    let mut requests = Vec::new();
    for (model, stream) in [("gpt", false), ("gpt", true), ("claude", false), ("claude", true)] {
        let asked = Conversation::new(model).system("Be brief.").user("Rain?").streamed(stream);
        let asked = asked.tool("weather").tool("clock");
        requests.extend(Api::ALL.map(|api| (api.path().to_owned(), api.write(&asked))));
        requests.push(("/api/chat".to_owned(), Api::Chat.write(&asked)));
        requests.last_mut().unwrap().1["stream"] = stream.into();
        let action = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        let parts = |text: &str| json!({ "parts": [{ "text": text }] });
        let body = json!({ "systemInstruction": parts("Be brief."), "contents": [parts("Rain?")] });
        requests.push((format!("/v1beta/models/{model}:{action}"), body));
    }
    let mut records = Vec::new();
    for (path, body) in &requests {
        records.push(recorded(&gateway, gateway.post(path, body)).await);
    }

    let gateway = restarted(gateway).await;
    for (record, (path, body)) in records.iter().zip(&requests) {
        assert_eq!(record_of(&gateway, &id_of(record)).await, *record);
        let capture = &record["capture"];
        assert_eq!(capture["path"], *path, "{record:#}");
        assert_eq!(capture["body"].as_str().unwrap().parse::<Value>().unwrap(), *body);
        assert_eq!(capture["reply"]["text"], "Let me <look> it up.", "{capture:#}");
        assert_eq!(calls_of(capture), calls, "{capture:#}");
        let messages = capture["pivot"]["messages"].as_array().unwrap();
        assert_eq!(Vec::from_iter(messages.iter().map(|it| &it["role"])), ["system", "user"]);
        assert_mentions(&messages[1].to_string(), &["Rain?"]);

        let again = json!({ "path": capture["path"], "body": capture["body"] });
        let reply = gateway.admin.post("/api/send", &again).send().await;
        assert_eq!(reply.header("x-agentrouter-status"), Some("200"), "{}", reply.text());
    }
}

#[tokio::test]
async fn other_operations_and_unfinished_replies_are_captured_as_far_as_they_go() {
    let mock = Mock::start().await;
    let config = "retry.attempts = 0".to_owned() + &mock.model("m", "openai") + CAPTURE;
    let gateway = Gateway::start(&config).await;
    let capture = async |request| recorded(&gateway, request).await["capture"].take();

    mock.once(Turn::text("a time"));
    let body = json!({ "model": "m", "prompt": "Once upon" });
    let completion = capture(gateway.post("/v1/completions", &body)).await;
    assert_eq!(
        [&completion["pivot"]["prompt"], &completion["reply"]["text"]],
        ["Once upon", "a time"]
    );

    let body = json!({ "model": "m", "input": ["one", "two"] });
    let embedding = capture(gateway.post("/v1/embeddings", &body)).await;
    assert_eq!((&embedding["pivot"]["input"], &embedding["reply"]), (&body["input"], &Value::Null));

    mock.once(Turn::error(400));
    let refused = capture(gateway.chat("m", &format!("My key is {UPSTREAM_KEY}."))).await;
    assert_eq!(refused["pivot"]["messages"][0]["content"], "My key is [hidden].");
    assert_eq!(refused["reply"], Value::Null);

    mock.once(Turn::text("Half of it").at(Point::AfterOutput, Fault::Close));
    assert_mentions(
        capture(gateway.chat_stream("m", "Hi")).await["reply"]["text"].as_str().unwrap(),
        &["Half"],
    );

    mock.once(Turn::text(&"many words ".repeat(100_000)));
    let reply = capture(gateway.chat("m", "Go on")).await["reply"].take();
    assert_eq!(reply["truncated"], true);
    assert!((1_000_000..1_050_000).contains(&reply["text"].as_str().unwrap().len()));

    let gateway = restarted(gateway).await;
    let stored = stored_text(&gateway);
    assert!(stored.contains("My key is [hidden].") && !stored.contains(UPSTREAM_KEY));
}

#[tokio::test]
async fn a_keys_setting_wins_over_its_teams_and_that_over_the_logs() {
    for is_on in [false, true] {
        let config = format!(
            "[request_log]\ncapture = {is_on}\n[[teams]]\nname = 't'\ncapture = {}",
            !is_on
        ) + &echo_block("m")
            + &key_block("plain")
            + &key_block("member")
            + "team = 't'"
            + &key_block("own")
            + &format!("team = 't'\ncapture = {is_on}");
        let gateway = Gateway::start(&config).await;
        for (key, is_captured) in [("plain", is_on), ("member", !is_on), ("own", is_on)] {
            let request = gateway.chat("m", "Hi").bearer(&format!("secret-of-{key}"));
            let record = recorded(&gateway, request).await;
            assert_eq!(record["captured"], is_captured, "{key}");
            assert_eq!(record["capture"].is_object(), is_captured, "{key}");
        }
    }
}

#[tokio::test]
async fn a_person_finds_and_reads_only_their_own() {
    let issuer = OpenId::start().await;
    let config = echo_block("m") + "[[teams]]\nname = 'platform'" + CAPTURE + &issuer.block();
    let gateway = Gateway::start(&config).await;
    let ask = |name: &str| gateway.chat("m", &format!("I am {name}")).bearer(&issuer.jwt(name));
    let ann = recorded(&gateway, ask("ann").header("x-session-id", "hers")).await;
    let bob = recorded(&gateway, ask("bob")).await;

    let gateway = restarted(gateway).await;
    let as_bob = async |rest: String| {
        gateway.admin.get(&format!("/api/requests{rest}")).bearer(&issuer.jwt("bob")).send().await
    };
    assert_eq!(as_bob(format!("/{}", id_of(&bob))).await.json(), bob);
    assert_eq!(bob["capture"]["reply"]["text"], "I am bob");
    let list = as_bob("?team=platform".into()).await.json();
    assert_eq!(Vec::from_iter(list.as_array().unwrap().iter().map(id_of)), [id_of(&bob)]);
    let (id, owner) = (id_of(&ann), ann["owner"].as_str().unwrap());
    for query in [format!("?find={id}"), format!("?owner={owner}"), "?session=hers".into()] {
        assert_eq!(as_bob(query).await.json(), json!([]));
    }
    assert_eq!(as_bob(format!("/{id}")).await.status, 404);
    assert_eq!(as_bob(format!("?before={id}")).await.status, 400);
    assert_eq!(found(&gateway, &format!("owner={owner}")).await, [id]);
}

async fn a_long_conversation_is_stored_once(engine: Engine) {
    const TURN_BYTES: usize = 400;
    let mock = Mock::start().await;
    mock.always(Turn::text("Go on."));
    let keys = key_block("ann") + &key_block("bob");
    let config = mock.model("m", "anthropic") + &keys + &engine.block() + CAPTURE;
    let mut gateway = Gateway::start(&config).await;
    let mut conversation = Conversation::new("m").system(&noise(0, 10 * TURN_BYTES)).tool("read");
    let mut sent = Vec::new();
    for turn in 1..=70 {
        conversation = conversation.user(&noise(turn, TURN_BYTES));
        let reply = gateway.ask(Api::Messages, &conversation).bearer("secret-of-ann").send().await;
        let id = reply.header("x-request-id").unwrap().to_owned();
        sent.push((id, Api::Messages.write(&conversation)));
        conversation = conversation.assistant(&reply.answer());
        if turn == 35 {
            gateway = restarted(gateway).await;
        }
    }
    let gateway = restarted(gateway).await;

    let bytes = "SELECT (SELECT sum(length(content)) FROM request_parts)
        + (SELECT sum(length(content)) FROM request_captures)";
    let of_ann = number(&engine, &gateway, bytes).await;
    assert!(of_ann < 3 * 80 * TURN_BYTES as i64, "{of_ann} bytes are stored");
    for (id, body) in sent.iter().step_by(23) {
        let capture = record_of(&gateway, id).await["capture"].take();
        assert_eq!(capture["body"].as_str().unwrap().parse::<Value>().unwrap(), *body);
    }

    // Another key's copy of the same text is its own.
    recorded(&gateway, gateway.post(Api::Messages.path(), &sent[69].1).bearer("secret-of-bob"))
        .await;
    let gateway = restarted(gateway).await;
    assert!(number(&engine, &gateway, bytes).await > of_ann + 50 * TURN_BYTES as i64);
}
