//! Usage that providers report outside the usual counts, relayed and translated.

use super::*;

/// Asks `m` in a relayed and a translated API, whole and streamed, and returns the ledger by model.
async fn bill(mock: &Mock, models: &str, whole: Value, events: Vec<Value>) -> Vec<Value> {
    let gateway = Gateway::start(models).await;
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let stream: String = events.iter().map(frame).collect();
    for api in [Api::Chat, Api::Messages] {
        mock.once(Turn::raw(200, "application/json", &whole.to_string()));
        mock.once(Turn::raw(200, "text/event-stream", &stream));
        for streamed in [false, true] {
            let conversation = Conversation::new("m").user("Hi").streamed(streamed);
            let reply = gateway.ask(api, &conversation).send().await;
            assert!(reply.status == 200 && reply.text().contains("Done."), "{reply:?}");
        }
    }
    gateway.stop().await.usage("model").await
}

async fn bill_of_chat(usage: Value) -> Value {
    let mock = Mock::start().await;
    let said = json!({ "role": "assistant", "content": "Done." });
    let choices = |place: &str| json!([{ "index": 0, place: said, "finish_reason": "stop" }]);
    let whole = json!({ "choices": choices("message"), "usage": usage });
    let events =
        vec![json!({ "choices": choices("delta") }), json!({ "choices": [], "usage": usage })];
    bill(&mock, &(mock.model("m", "openai") + PRICE), whole, events).await.remove(0)
}

/// As from Anthropic, a stream gives the cache's lifetimes first and the iterations last.
async fn bill_of_messages(settings: &str, usage: Value) -> Vec<Value> {
    let mock = Mock::start().await;
    let message = |content: Value, stop: Value, usage: &Value| {
        json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": "m",
            "content": content, "stop_reason": stop, "usage": usage })
    };
    let (mut first, mut last) = (usage.clone(), usage.clone());
    first.as_object_mut().unwrap().remove("iterations");
    last.as_object_mut().unwrap().remove("cache_creation");
    let text = |kind: &str, text: &str| json!({ "type": kind, "text": text });
    let events = vec![
        json!({ "type": "message_start", "message": message(json!([]), Value::Null, &first) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": text("text", "") }),
        json!({ "type": "content_block_delta", "index": 0, "delta": text("text_delta", "Done.") }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": last }),
        json!({ "type": "message_stop" }),
    ];
    let whole = message(json!([text("text", "Done.")]), json!("end_turn"), &usage);
    bill(&mock, &(mock.model("m", "anthropic") + settings), whole, events).await
}

/// The input, output and cost of one of the four calls, and how many of them were estimated.
fn each_call(row: &Value) -> (f64, f64, f64, f64) {
    let number = |column: &str| row[column].as_f64().unwrap();
    let each = |column| number(column) / 4.0;
    (each("input_tokens"), each("output_tokens"), each("cost_usd"), number("estimated_requests"))
}

#[tokio::test]
async fn tokens_that_only_the_total_includes_are_charged() {
    let reasoning = json!({ "reasoning_tokens": 900 });
    for (completion, details, total) in [
        (10, &reasoning, json!(1010)),
        (10, &Value::Null, json!(1010)),
        (10, &reasoning, Value::Null),
        (910, &reasoning, json!(1010)),
    ] {
        let usage = json!({ "prompt_tokens": 100, "completion_tokens": completion,
            "completion_tokens_details": details, "total_tokens": total });
        assert_eq!(each_call(&bill_of_chat(usage).await), (100.0, 910.0, 1.92, 0.0));
    }
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "reasoning_tokens": 900 });
    assert_eq!(each_call(&bill_of_chat(usage).await), (100.0, 910.0, 1.92, 0.0));
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10,
        "cache_read_input_tokens": 900, "total_tokens": 1010 });
    assert_eq!(each_call(&bill_of_chat(usage).await), (1000.0, 10.0, 0.21, 0.0));
}

/// Only a relay carries a hosted tool, so only the two relayed calls can have run one.
#[tokio::test]
async fn a_call_with_a_fee_for_searches_is_an_estimate() {
    for (searches, estimated) in [(0, 0.0), (3, 2.0)] {
        let usage = json!({ "input_tokens": 100, "output_tokens": 10,
            "server_tool_use": { "web_search_requests": searches } });
        let rows = bill_of_messages(PRICE, usage).await;
        assert_eq!(each_call(&rows[0]), (100.0, 10.0, 0.12, estimated));
    }
}

#[tokio::test]
async fn cache_writes_cost_by_their_lifetime() {
    let usage = json!({ "input_tokens": 0, "output_tokens": 1, "cache_creation_input_tokens": 140_000,
        "cache_creation": { "ephemeral_5m_input_tokens": 40_000, "ephemeral_1h_input_tokens": 100_000 } });
    for (price, cost) in [
        ("price = { input = 3 }", 0.75),
        ("price = { input = 3, cache_write = 5, cache_write_1h = 10 }", 1.2),
    ] {
        let rows = bill_of_messages(price, usage.clone()).await;
        assert_eq!(each_call(&rows[0]), (140_000.0, 1.0, cost, 0.0));
    }
}

#[tokio::test]
async fn each_iteration_is_charged_at_its_own_models_price() {
    let usage = json!({ "input_tokens": 1000, "output_tokens": 10, "iterations": [
        { "type": "compaction", "input_tokens": 180_000, "output_tokens": 90 },
        { "type": "advisor_message", "model": "wise-20270101", "input_tokens": 179_000, "output_tokens": 100 },
        { "type": "message", "input_tokens": 1000, "output_tokens": 10 },
    ] });
    let price = "price = { input = 1, output = 10 }\n";
    let advisor = model_block("wise", "anthropic", "http://127.0.0.1:9");
    let both = format!("{price}{advisor}price = {{ input = 10, output = 100 }}");
    let rows = bill_of_messages(&both, usage.clone()).await;
    assert_eq!(each_call(&rows[0]), (181_000.0, 100.0, 0.182, 0.0));
    assert_eq!(each_call(&rows[1]), (179_000.0, 100.0, 1.8, 0.0));

    // An advisor with no known price is estimated at the price of the model that called it.
    let rows = bill_of_messages(price, usage).await;
    assert_eq!(each_call(&rows[0]), (360_000.0, 200.0, 0.362, 4.0));
}

#[tokio::test]
async fn a_count_from_before_the_output_is_not_taken_for_the_bill() {
    let chunk = |delta: Value, stop: Value, usage: Value| {
        let choices = json!([{ "index": 0, "delta": delta, "finish_reason": stop }]);
        format!("data: {}\n\n", json!({ "choices": choices, "usage": usage }))
    };
    let opening = json!({ "prompt_tokens": 100, "completion_tokens": 1 });
    // The short text arrives in one read with the count, and the long one after it.
    for words in [200, 200_000] {
        let stream = chunk(json!({ "content": "Begun" }), Value::Null, opening.clone())
            + &chunk(json!({ "content": "word ".repeat(words) }), json!("stop"), Value::Null)
            + "data: [DONE]\n\n";
        let (mock, gateway) = with_limits("").await;
        mock.always(Turn::raw(200, "text/event-stream", &stream));
        for api in [Api::Chat, Api::Messages] {
            let conversation = Conversation::new("m").user("Hi").streamed(true);
            assert_eq!(gateway.ask(api, &conversation).bearer(ANN).send().await.status, 200);
        }
        let row = gateway.stop().await.usage("key").await.remove(0);
        assert_eq!((&row["input_tokens"], &row["estimated_requests"]), (&json!(200), &json!(2)));
        assert!(row["output_tokens"].as_u64() > Some(words as u64 * 3 / 2), "{row}");
    }
}

#[tokio::test]
async fn a_last_count_that_repeats_the_first_is_the_bill() {
    let mock = Mock::start().await;
    let pausing = Turn::text("Yes indeed").at(Point::BeforeOutput, Fault::DelayMs(50));
    mock.always(pausing.usage(Usage::new(100, 1)));
    let gateway = Gateway::start(&(mock.model("m", "anthropic") + PRICE)).await;
    for api in [Api::Chat, Api::Messages] {
        gateway.ask(api, &Conversation::new("m").user("Hi").streamed(true)).send().await.answer();
    }
    let row = gateway.stop().await.usage("model").await.remove(0);
    assert_eq!((&row["output_tokens"], &row["estimated_requests"]), (&json!(2), &json!(0)));
}
