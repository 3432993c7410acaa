use agentrouter_sdk::{Edit, object};

use super::*;

fn relay(target: &Target, api: &str, body: Value) -> Result<Relayed, Failure> {
    OpenAi::default().relay(target, &Request::new(api, body)).map(Option::unwrap)
}

/// The edits after the one to `model`.
fn edits(target: &Target, api: &str, body: Value) -> Vec<Edit> {
    relay(target, api, body).unwrap().edits.split_off(1)
}

#[test]
fn an_ordinary_request_only_gets_the_upstreams_model() {
    for api in ["chat", "completions", "embeddings", "responses", "messages"] {
        let body = json!({"model": "alias", "max_tokens": 5, "max_completion_tokens": 5, "x": 1});
        let relayed = relay(&Target::new("m"), api, body).unwrap();
        assert_eq!(relayed.edits, [Edit::set("/model", "m")], "{api}");
    }
}

#[test]
fn a_stream_asks_for_usage_and_keeps_the_clients_other_options() {
    let whole = Edit::set("/stream_options", object! { "include_usage": true });
    let member = Edit::set("/stream_options/include_usage", true);
    for (body, expected) in [
        (json!({"stream": true}), &whole),
        (json!({"stream": true, "stream_options": null}), &whole),
        (json!({"stream": true, "stream_options": {"include_obfuscation": false}}), &member),
    ] {
        for api in ["chat", "completions"] {
            assert_eq!(edits(&Target::new("m"), api, body.clone()), std::slice::from_ref(expected));
        }
    }
}

#[test]
fn each_apis_output_limit_is_clamped() {
    let target = Target::new("m").with_max_output_tokens(100);
    for (api, field) in [
        ("chat", "max_tokens"),
        ("chat", "max_completion_tokens"),
        ("completions", "max_tokens"),
        ("responses", "max_output_tokens"),
        ("messages", "max_tokens"),
    ] {
        let clamp = Edit::set(format!("/{field}"), 100_u32);
        for asked in [json!(101.0), json!(-1)] {
            assert_eq!(edits(&target, api, json!({field: asked})), std::slice::from_ref(&clamp));
        }
        assert_eq!(edits(&target, api, json!({field: 100})), []);
    }
}

#[test]
fn a_reasoning_model_gets_its_limit_under_the_name_it_takes() {
    let target =
        builtin_common::testing::target("", "openai", "gpt-5.1").with_max_output_tokens(100);
    let renamed = |to: u32| [Edit::remove("/max_tokens"), Edit::set("/max_completion_tokens", to)];
    assert_eq!(edits(&target, "chat", json!({"max_tokens": 7})), renamed(7));
    assert_eq!(edits(&target, "chat", json!({"max_tokens": 700})), renamed(100));
    assert_eq!(edits(&target, "chat", json!({"max_tokens": -1})), renamed(100));
    let both = json!({"max_tokens": 7, "max_completion_tokens": 8});
    assert_eq!(edits(&target, "chat", both), [Edit::remove("/max_tokens")]);
}

#[test]
fn echoed_reasoning_blocks_are_removed_but_talk_of_them_is_not() {
    let body = json!({"messages": [
        {"role": "user", "content": "what are reasoning_blocks?"},
        "not a message",
        {"role": "assistant", "reasoning_blocks": [{"text": "hm"}]},
        {"role": "assistant", "reasoning_blocks": null},
    ]});
    let removed = [2, 3].map(|index| Edit::remove(format!("/messages/{index}/reasoning_blocks")));
    assert_eq!(edits(&Target::new("m"), "chat", body), removed);
}

#[test]
fn another_issuers_reasoning_is_removed_with_the_ids_that_depend_on_it() {
    let target = Target::new("m").with_foreign_signature("theirs");
    let body = json!({"store": false, "input": [
        {"type": "reasoning", "encrypted_content": "ours"},
        {"type": "function_call", "id": "fc_1"},
        {"type": "reasoning", "encrypted_content": "theirs"},
        {"type": "function_call", "id": "fc_2"},
        {"type": "reasoning", "id": "rs_3", "encrypted_content": null},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]},
    ]});
    let removed = ["/input/2", "/input/3/id", "/input/4"].map(Edit::remove);
    assert_eq!(edits(&target, "responses", body), removed);

    let compacted = json!({"input": [{"type": "compaction", "encrypted_content": "theirs"}]});
    assert_eq!(relay(&target, "responses", compacted).unwrap_err().kind, FailureKind::Unsupported);
}

#[test]
fn an_open_models_plain_reasoning_does_not_go_to_openai() {
    let body = json!({"input": [
        {"type": "reasoning", "id": "rs_1", "content": [{"type": "reasoning_text", "text": "hm"}]},
        {"type": "function_call", "id": "fc_1"},
    ]});
    let removed = ["/input/0", "/input/1/id"].map(Edit::remove);
    for (model, is_removed) in [("gpt-5.1", true), ("gpt-oss-20b", false)] {
        let target = builtin_common::testing::target("", "openai", model);
        let made = edits(&target, "responses", body.clone());
        assert!(removed.iter().all(|edit| made.contains(edit) == is_removed), "{model}: {made:?}");
    }
}

#[test]
fn tokens_are_counted_below_the_messages_path() {
    let call = relay(&Target::new("m").with_path("/v1"), "count_tokens", json!({})).unwrap().call;
    assert_eq!(call.path, "/v1/messages/count_tokens");
    assert_eq!(call.headers, [("anthropic-version".into(), "2023-06-01".into())]);
}
