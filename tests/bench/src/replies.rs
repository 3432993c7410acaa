//! What the mock upstream answers.

use agentrouter_harness::{Conversation, Turn, Usage, recite};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::content::{self, EMBEDDED_TEXTS};
use crate::provider::Provider;
use crate::rows::{Answer, Api, Reply, Row};

pub const UPSTREAM_MODEL: &str = "coder-large-2026-01";
pub const INPUT_TOKENS: u64 = 250;

const CALL_ID: &str = "call_8Zt3Kq6Wn1Xb4Lc7Vd2Rf9Hm";
const TOOL: &str = "write_file";

pub fn content_type(row: &Row) -> &'static str {
    match (row.reply, row.provider) {
        (Reply::Whole, _) => "application/json",
        (Reply::Stream(_), Provider::Ollama) => "application/x-ndjson",
        (Reply::Stream(_), Provider::Bedrock | Provider::Converse) => {
            "application/vnd.amazon.eventstream"
        }
        (Reply::Stream(_), _) => "text/event-stream",
    }
}

/// The reply's body. A stream comes in a piece for each token.
pub fn pieces(row: &Row) -> Vec<Bytes> {
    let pieces = match (row.client, row.provider.conversation_path()) {
        (Api::Embeddings { .. }, _) => vec![embeddings(row.provider)],
        (Api::CountTokens, _) => vec![json!({ "input_tokens": INPUT_TOKENS }).to_string()],
        (_, Some(path)) => return recited(row, path),
        (_, None) => answer(row),
    };
    pieces.into_iter().map(|piece| content::spelled(row.script, piece).into()).collect()
}

/// The answer as the tests' mock gives it at `path`.
fn recited(row: &Row, path: &str) -> Vec<Bytes> {
    let tokens = content::tokens(row);
    let turn = Turn::text(&tokens.concat()).usage(Usage::new(INPUT_TOKENS, tokens.len() as u64));
    let inputs = Vec::from_iter((row.provider == Provider::Codex).then(String::new));
    let asked = Conversation::new(UPSTREAM_MODEL).streamed(row.reply != Reply::Whole);
    recite(path, Conversation { inputs, ..asked }, &turn).into_iter().map(Bytes::from).collect()
}

fn answer(row: &Row) -> Vec<String> {
    let tokens = content::tokens(row);
    let (text, streamed) = (tokens.concat(), row.reply != Reply::Whole);
    match (row.provider, streamed) {
        (Provider::Anthropic | Provider::Vertex, true) => message_stream(row.answer, &tokens),
        (Provider::Anthropic | Provider::Vertex, false) => {
            let content = json!([{ "type": "text", "text": text }]);
            vec![message(content, Some("end_turn"), tokens.len()).to_string()]
        }
        (_, true) => chat_stream(row.answer, &tokens),
        (_, false) => vec![chat_completion(&text, tokens.len()).to_string()],
    }
}

/// The tests' mock writes the reply, around vectors of three numbers.
fn embeddings(provider: Provider) -> String {
    let inputs = vec![String::new(); EMBEDDED_TEXTS];
    let asked = Conversation { inputs, ..Conversation::new(UPSTREAM_MODEL) };
    let reply = recite(provider.embeddings_path(), asked, &Turn::default()).concat();
    String::from_utf8_lossy(&reply)
        .replace("[0.0,0.5,-0.25]", &format!("{:?}", content::vector()).replace(' ', ""))
}

/// The events that open a stream go with its first token, and those that close it with the last.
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

fn chat_object(object: &str, choices: Value, output_tokens: Option<usize>) -> Value {
    let mut reply = json!({
        "id": "chatcmpl-7Qw2Lk9xTz4Bn1Vc8Rm5Hy3Js6Df",
        "object": object,
        "created": 1_790_000_000,
        "model": UPSTREAM_MODEL,
        "choices": choices,
    });
    if let Some(output) = output_tokens {
        let total = INPUT_TOKENS + output as u64;
        reply["usage"] = json!({ "prompt_tokens": INPUT_TOKENS, "completion_tokens": output, "total_tokens": total });
    }
    reply
}

fn chat_completion(text: &str, tokens: usize) -> Value {
    let message = json!({ "role": "assistant", "content": text });
    let choices = json!([{ "index": 0, "message": message, "finish_reason": "stop" }]);
    chat_object("chat.completion", choices, Some(tokens))
}

fn chat_stream(answer: Answer, tokens: &[String]) -> Vec<String> {
    let event = |choices, usage| {
        format!("data: {}\n\n", chat_object("chat.completion.chunk", choices, usage))
    };
    let delta = |delta: Value, finish: Option<&str>| {
        event(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), None)
    };
    let (opening, finish) = match answer {
        Answer::Text(_) => (json!({ "role": "assistant", "content": "" }), "stop"),
        Answer::ToolCall(_) => {
            let function = json!({ "name": TOOL, "arguments": "" });
            let head =
                json!({ "index": 0, "id": CALL_ID, "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [head] }), "tool_calls")
        }
    };
    let piece = |token| match answer {
        Answer::Text(_) => json!({ "content": token }),
        Answer::ToolCall(_) => {
            json!({ "tool_calls": [{ "index": 0, "function": { "arguments": token } }] })
        }
    };
    let usage = event(json!([]), Some(tokens.len()));
    enclose(
        &[delta(opening, None)],
        tokens.iter().map(|token| delta(piece(token), None)),
        &[delta(json!({}), Some(finish)), usage, "data: [DONE]\n\n".into()],
    )
}

fn message(content: Value, stop_reason: Option<&str>, output_tokens: usize) -> Value {
    json!({
        "id": "msg_01Xk4Tq9Lw2Zb7Nc5Vr8Hm3J",
        "type": "message",
        "role": "assistant",
        "model": UPSTREAM_MODEL,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": { "input_tokens": INPUT_TOKENS, "cache_read_input_tokens": 0, "output_tokens": output_tokens },
    })
}

fn message_stream(answer: Answer, tokens: &[String]) -> Vec<String> {
    let event = |kind: &str, mut data: Value| {
        data["type"] = json!(kind);
        format!("event: {kind}\ndata: {data}\n\n")
    };
    let (block, kind, field, reason) = match answer {
        Answer::Text(_) => {
            (json!({ "type": "text", "text": "" }), "text_delta", "text", "end_turn")
        }
        Answer::ToolCall(_) => {
            let block = json!({ "type": "tool_use", "id": CALL_ID, "name": TOOL, "input": {} });
            (block, "input_json_delta", "partial_json", "tool_use")
        }
    };
    let block = json!({ "index": 0, "content_block": block });
    let delta = |token| json!({ "index": 0, "delta": { "type": kind, field: token } });
    let usage = json!({ "output_tokens": tokens.len() });
    let stop = json!({ "delta": { "stop_reason": reason }, "usage": usage });
    enclose(
        &[
            event("message_start", json!({ "message": message(json!([]), None, 1) })),
            event("content_block_start", block),
        ],
        tokens.iter().map(|token| event("content_block_delta", delta(token))),
        &[
            event("content_block_stop", json!({ "index": 0 })),
            event("message_delta", stop),
            event("message_stop", json!({})),
        ],
    )
}
