use agentrouter_sdk::{Embedding, Event, Exchange, FailureKind, Framing, StopReason, Usage};
use serde_json::{Value, json};

use super::*;

type Sent = Exchange<Ollama>;

fn say(target: &Target, content: Value, mut pivot: Value) -> Result<Sent, Failure> {
    pivot["messages"] = json!([{"role": "user", "content": content}]);
    Sent::new(target, "chat", pivot)
}

#[test]
fn every_spelling_of_the_endpoint_reaches_the_native_route() {
    for ending in ROUTES.into_iter().chain([""]) {
        let target = Target::new("m").with_path(&format!("/local{ending}"));
        assert_eq!(call(&target, "/api/embed").path, "/local/api/embed");
    }
}

#[test]
fn a_conversation_is_never_cut_and_the_client_overrides_defaults() {
    let options = r#"{"keep_alive":"5m","parameters":{"temperature":1,"num_gpu":0}}"#;
    let target = Target::new("m").with_options(options);
    let target = target.with_context_window(8192).with_max_output_tokens(100);
    let tool =
        json!({"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}});
    let pivot = json!({"max_tokens": 32_000, "temperature": 0, "stop": "x", "tools": [tool],
    "response_format": {"type": "json_object"}, "messages": [
        {"role": "user", "content": [{"type": "image_url", "image_url": "data:image/png;base64,AA"}]},
        {"role": "system", "content": "note"},
        {"role": "assistant", "reasoning_content": "hm",
            "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": "{\"x\":1}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
    ]});
    let expected = json!({"model": "m", "stream": false, "truncate": false, "shift": false,
    "keep_alive": "5m", "format": "json", "tools": [tool],
    "options": {"num_ctx": 8192, "num_predict": 100, "temperature": 0, "num_gpu": 0, "stop": ["x"]},
    "messages": [
        {"role": "user", "content": "note", "images": ["AA"]},
        {"role": "assistant", "content": "", "thinking": "hm",
            "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": {"x": 1}}}]},
        {"role": "tool", "content": "ok", "tool_name": "ls", "tool_call_id": "a"},
    ]});
    assert_eq!(Sent::new(&target, "chat", pivot).unwrap().body, expected);
}

#[test]
fn a_tools_schema_is_fitted_to_ollamas_types() {
    let sent = |schema: &Value| {
        let pivot = json!({"tools": [{"function": {"name": "f", "parameters": schema}}]});
        let body = say(&Target::new("m"), json!("hi"), pivot).unwrap().body;
        body["tools"][0]["function"]["parameters"].clone()
    };
    let asked = json!({"type": ["object", "null"], "required": ["any"], "properties": {
        "any": true,
        "either": {"anyOf": [false, {"type": ["string", "null"], "required": true}]},
        "required": {"properties": {"inner": true}, "additionalProperties": false},
    }});
    let expected = json!({"type": "object", "required": ["any"], "properties": {
        "any": {},
        "either": {"anyOf": [{"not": {}}, {"type": ["string", "null"]}]},
        "required": {"properties": {"inner": {}}, "additionalProperties": false},
    }});
    assert_eq!(sent(&asked), expected);
    let usual = json!({"type": "object", "properties": {"a": {"default": null, "items": true}}});
    assert_eq!(sent(&usual), usual);
}

#[test]
fn thinking_is_asked_for_only_where_it_cannot_be_refused() {
    for (model, options, effort, think) in [
        ("llama3", "{}", Some("high"), json!(null)),
        ("qwen3", "{}", Some("none"), json!(false)),
        ("qwen3", r#"{"think":true}"#, Some("high"), json!(true)),
        ("qwen3", r#"{"think":false}"#, None, json!(false)),
        ("gpt-oss:20b", "{}", Some("max"), json!("high")),
    ] {
        let target = builtin_common::testing::target("", "ollama", model).with_options(options);
        let sent = say(&target, json!("hi"), json!({"reasoning_effort": effort})).unwrap();
        assert_eq!((&sent.body["think"], sent.call.dropped.is_empty()), (&think, !think.is_null()));
    }
    let least = say(
        &builtin_common::testing::target("", "ollama", "gpt-oss"),
        json!("hi"),
        json!({"reasoning_effort": "none"}),
    )
    .unwrap();
    assert_eq!(
        (&least.body["think"], least.call.dropped),
        (&json!("low"), vec!["reasoning_effort".into()])
    );
}

#[test]
fn what_ollama_cannot_carry_is_refused() {
    let forced = json!({"tools": [{"function": {"name": "ls"}}], "tool_choice": "required"});
    for (content, pivot) in [
        (json!("hi"), forced),
        (json!([{"type": "image_url", "image_url": "https://example.com/a.png"}]), json!({})),
        (
            json!([{"type": "file", "file": {"file_data": "data:application/pdf;base64,AA"}}]),
            json!({}),
        ),
    ] {
        let failure = say(&Target::new("m"), content, pivot).err().unwrap();
        assert_eq!(failure.kind, FailureKind::Unsupported);
    }
}

#[test]
fn a_stream_numbers_its_calls_and_keeps_the_last_lines_text() {
    let call = json!({"message": {"tool_calls": [{"function": {"name": "ls", "arguments": {}}}]}});
    let sent = say(&Target::new("m"), json!("hi"), json!({"stream": true})).unwrap();
    assert_eq!(sent.framing, Framing::Ndjson);
    let events = sent.stream(&[
        json!({"message": {"content": "", "thinking": "hm"}, "done": false}),
        call.clone(),
        call,
        json!({"message": {"content": "ok"}, "done": true, "eval_count": 3}),
    ]);
    let expected = [
        Event::Reasoning("hm".into()),
        Event::tool_call(0, "", "ls"),
        Event::tool_arguments(0, "{}"),
        Event::tool_call(1, "", "ls"),
        Event::tool_arguments(1, "{}"),
        Event::Text("ok".into()),
        Event::Usage(Usage::new(0, 3)),
        Event::Stop(StopReason::EndTurn),
        Event::End,
    ];
    assert_eq!(events.unwrap(), expected);
}

#[test]
fn a_prompt_is_raw_unless_the_option_asks_for_the_template() {
    for (options, raw) in [("{}", Some(true)), (r#"{"raw":false}"#, None)] {
        let target = Target::new("m").with_options(options);
        let sent = Sent::new(&target, "completions", json!({"prompt": "a"})).unwrap();
        assert_eq!(sent.body["raw"].as_bool(), raw, "{options}");
    }
}

#[test]
fn a_suffix_needs_the_template_even_when_prompts_are_raw() {
    let target = Target::new("m");
    let sent = Sent::new(&target, "completions", json!({"prompt": "a", "suffix": "c"})).unwrap();
    let expected = json!({"model": "m", "prompt": "a", "suffix": "c",
        "stream": false, "shift": false, "truncate": false});
    assert_eq!((sent.call.path.as_str(), &sent.body), ("/api/generate", &expected));
    let reply =
        json!({"response": "b", "done": true, "done_reason": "length", "prompt_eval_count": 2});
    assert_eq!(
        sent.reply(reply).unwrap(),
        [Event::Text("b".into()), Event::Usage(Usage::new(2, 0)), Event::Stop(StopReason::Length)]
    );
}

#[test]
fn embeddings_are_not_truncated() {
    let sent = Sent::new(&Target::new("m"), "embeddings", json!({"input": "a"})).unwrap();
    assert_eq!(sent.body, json!({"model": "m", "input": ["a"], "truncate": false}));
    let vector = Event::Embedding(Embedding { index: 0, vector: "[1]".into() });
    assert_eq!(
        sent.reply(json!({"embeddings": [[1]], "prompt_eval_count": 1})).unwrap(),
        [vector, Event::Usage(Usage::new(1, 0)), Event::Stop(StopReason::EndTurn)]
    );
}

#[test]
fn errors_in_a_stream_are_classified_by_their_words() {
    for (message, kind) in [
        ("the input length exceeds the context length", FailureKind::ContextOverflow),
        ("the prompt is longer than the context length available", FailureKind::ContextOverflow),
        ("m does not support tools", FailureKind::Unsupported),
        ("the runner crashed", FailureKind::Unavailable),
    ] {
        let sent = say(&Target::new("m"), json!("hi"), json!({})).unwrap();
        assert_eq!(sent.stream(&[json!({"error": message})]), Err(Failure::new(kind, message)));
    }
}
