//! What the mock upstream answers.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::rows::{Provider, Reply, Row};

pub const UPSTREAM_MODEL: &str = "coder-large-2026-01";

const TOKENS: [&str; 20] = [
    "The", " slice", " `[:-1]`", " assumes", " a", " final", " \"\\n\"", " —", " without", " one",
    ",", " the", " café", "'s", " last", " 订单", " is", " lost", ".", "\n\n",
];

fn tokens(reply: Reply) -> impl Iterator<Item = &'static str> {
    TOKENS.into_iter().cycle().take(if reply == Reply::Whole { 60 } else { 200 })
}

/// The text that the client must end up with.
pub fn text(reply: Reply) -> String {
    tokens(reply).collect()
}

/// The reply's body. A stream comes in one piece per token: the events that open it go with the
/// first, and those that close it with the last.
pub fn pieces(row: &Row) -> Vec<Bytes> {
    let pieces = match (row.provider, row.reply) {
        (Provider::OpenAi, Reply::Whole) => vec![chat_completion().to_string()],
        (Provider::Anthropic, Reply::Whole) => {
            let content = json!([{ "type": "text", "text": text(row.reply) }]);
            vec![message(content, Some("end_turn"), 60).to_string()]
        }
        (Provider::OpenAi, Reply::Stream(_)) => chat_stream(row.reply),
        (Provider::Anthropic, Reply::Stream(_)) => message_stream(row.reply),
    };
    pieces.into_iter().map(Bytes::from).collect()
}

fn enclose(
    opening: &[String],
    tokens: impl Iterator<Item = String>,
    end: &[String],
) -> Vec<String> {
    let mut pieces: Vec<String> = tokens.collect();
    if let [first, .., last] = &mut pieces[..] {
        first.insert_str(0, &opening.concat());
        last.push_str(&end.concat());
    }
    pieces
}

fn chat_object(object: &str, choices: Value, output_tokens: Option<u32>) -> Value {
    let mut reply = json!({
        "id": "chatcmpl-7Qw2Lk9xTz4Bn1Vc8Rm5Hy3Js6Df",
        "object": object,
        "created": 1_790_000_000,
        "model": UPSTREAM_MODEL,
        "choices": choices,
    });
    if let Some(output) = output_tokens {
        reply["usage"] = json!({ "prompt_tokens": 250, "completion_tokens": output, "total_tokens": 250 + output });
    }
    reply
}

fn chat_completion() -> Value {
    let message = json!({ "role": "assistant", "content": text(Reply::Whole) });
    let choices = json!([{ "index": 0, "message": message, "finish_reason": "stop" }]);
    chat_object("chat.completion", choices, Some(60))
}

fn chat_stream(reply: Reply) -> Vec<String> {
    let event = |choices, usage| {
        format!("data: {}\n\n", chat_object("chat.completion.chunk", choices, usage))
    };
    let delta = |delta: Value, finish: Option<&str>| {
        event(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), None)
    };
    enclose(
        &[delta(json!({ "role": "assistant", "content": "" }), None)],
        tokens(reply).map(|token| delta(json!({ "content": token }), None)),
        &[delta(json!({}), Some("stop")), event(json!([]), Some(200)), "data: [DONE]\n\n".into()],
    )
}

fn message(content: Value, stop_reason: Option<&str>, output_tokens: u32) -> Value {
    json!({
        "id": "msg_01Xk4Tq9Lw2Zb7Nc5Vr8Hm3J",
        "type": "message",
        "role": "assistant",
        "model": UPSTREAM_MODEL,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": { "input_tokens": 250, "cache_read_input_tokens": 0, "output_tokens": output_tokens },
    })
}

fn message_stream(reply: Reply) -> Vec<String> {
    let event = |kind: &str, mut data: Value| {
        data["type"] = json!(kind);
        format!("event: {kind}\ndata: {data}\n\n")
    };
    let block = json!({ "index": 0, "content_block": { "type": "text", "text": "" } });
    let delta = |token| json!({ "index": 0, "delta": { "type": "text_delta", "text": token } });
    let stop = json!({ "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 200 } });
    enclose(
        &[
            event("message_start", json!({ "message": message(json!([]), None, 1) })),
            event("content_block_start", block),
        ],
        tokens(reply).map(|token| event("content_block_delta", delta(token))),
        &[
            event("content_block_stop", json!({ "index": 0 })),
            event("message_delta", stop),
            event("message_stop", json!({})),
        ],
    )
}
