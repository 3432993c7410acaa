//! What changes from one of OpenAI's models to the next.

use super::*;

fn with_tools(effort: Option<&str>) -> Value {
    json!({"messages": [], "tools": [{"function": {"name": "f"}}], "reasoning_effort": effort})
}

#[test]
fn effort_is_the_nearest_that_the_model_takes() {
    for (model, asked, in_chat, in_responses) in [
        ("gpt-5-mini", "none", "minimal", "minimal"),
        ("gpt-5", "xhigh", "high", "high"),
        ("gpt-5-pro", "low", "high", "high"),
        ("gpt-5.1", "minimal", "low", "low"),
        ("gpt-5.2-chat-latest", "high", "medium", "medium"),
        ("gpt-5.5", "max", "xhigh", "xhigh"),
        ("gpt-5.6-sol", "max", "xhigh", "max"),
        ("gpt-6-luna", "none", "none", "none"),
        ("gpt-6.3-astra", "none", "low", "low"),
    ] {
        let send = |apis| {
            let pivot = json!({"messages": [], "reasoning_effort": asked});
            translate(&builtin_common::testing::target("", "openai", model).with_apis(apis), pivot)
                .unwrap()
                .body
        };
        assert_eq!(send(&["chat"])["reasoning_effort"], in_chat, "{model}");
        assert_eq!(send(&["responses"])["reasoning"]["effort"], in_responses, "{model}");
    }
}

#[test]
fn sampling_goes_to_a_model_that_does_not_reason_by_default() {
    for (model, samples) in
        [("gpt-5-chat-latest", true), ("gpt-5.4", true), ("gpt-5.5", false), ("gpt-5", false)]
    {
        let sent = translate(
            &builtin_common::testing::target("", "openai", model),
            json!({"messages": [], "top_p": 1}),
        )
        .unwrap();
        assert_eq!(sent.call.dropped.is_empty(), samples, "{model}");
    }
}

#[test]
fn chat_takes_tools_only_without_reasoning_from_gpt_5_4() {
    for (model, asked, sent, is_dropped) in [
        ("gpt-5.2", Some("high"), Some("high"), false),
        ("gpt-5.5", Some("high"), None, true),
        ("gpt-5.5", None, None, false),
        ("gpt-5.6-sol", Some("high"), Some("none"), true),
        ("gpt-5.6-sol", None, Some("none"), false),
    ] {
        let Exchange { body, call, .. } =
            translate(&builtin_common::testing::target("", "openai", model), with_tools(asked))
                .unwrap();
        assert_eq!(body["reasoning_effort"].as_str(), sent, "{model}");
        assert_eq!(call.dropped == ["reasoning_effort"], is_dropped, "{model}");
    }
}

#[test]
fn such_a_model_gets_its_tools_through_responses_if_that_is_listed() {
    let target =
        builtin_common::testing::target("", "openai", "gpt-5.5").with_apis(&["chat", "responses"]);
    let sent = translate(&target, with_tools(Some("high"))).unwrap();
    assert_eq!(
        (&*sent.call.path, &sent.body["reasoning"]["effort"]),
        ("/v1/responses", &json!("high"))
    );
}

#[test]
fn a_known_model_is_clamped_without_configuration() {
    for (model, field, limit) in [
        ("gpt-4o-mini", "max_tokens", 16_384),
        ("gpt-4.1", "max_tokens", 32_768),
        ("o3", "max_completion_tokens", 100_000),
        ("gpt-5.5", "max_completion_tokens", 128_000),
    ] {
        let sent = translate(
            &builtin_common::testing::target("", "openai", model),
            json!({"messages": [], "max_tokens": 128_000}),
        );
        assert_eq!(sent.unwrap().body[field], limit, "{model}");
    }
}

#[test]
fn a_server_that_lists_only_messages_serves_other_clients_through_chat() {
    let sent = translate(&Target::new("m").with_apis(&["messages"]), json!({"messages": []}));
    assert_eq!(sent.unwrap().call.path, "/v1/chat/completions");
}

#[test]
fn json_mode_is_named_in_the_opening_for_openai_alone() {
    let opening = |preset, apis, said: &[&str]| {
        let turns = ["user", "assistant", "user"].iter().zip(said);
        let messages: Value =
            turns.map(|(role, it)| json!({"role": role, "content": it})).collect();
        let pivot = json!({"messages": messages, "response_format": {"type": "json_object"}});
        let target = builtin_common::testing::target(preset, "openai", "m").with_apis(apis);
        let body = translate(&target, pivot).unwrap().body;
        body.get("input").unwrap_or(&body["messages"])[0]["content"].clone()
    };
    for apis in [&["chat"], &["responses"]] {
        assert_eq!(opening("openai", apis, &["Hi"]), "Answer in JSON.");
        assert_eq!(opening("openai", apis, &["Hi", "{}", "More json"]), "Answer in JSON.");
        assert_eq!(opening("openai", apis, &["As Json"]), "As Json");
        assert_eq!(opening("vllm", apis, &["Hi"]), "Hi");
    }
}
