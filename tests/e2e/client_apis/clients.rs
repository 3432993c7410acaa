//! A writer of requests for each API, and a reader that is as strict as its official clients.

use agentrouter_harness::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Speaker {
    Gemini,
    Ollama,
}

pub const SPEAKERS: [Speaker; 2] = [Speaker::Gemini, Speaker::Ollama];

pub fn gemini_path(model: &str, stream: bool) -> String {
    let method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
    format!("/v1beta/models/{model}:{method}")
}

impl Speaker {
    /// The adapter that this API is relayed to.
    pub fn provider(self) -> &'static str {
        if self == Self::Gemini { "gemini" } else { "ollama" }
    }

    pub fn ask(self, gateway: &Client, asked: &Conversation) -> Request {
        match self {
            Self::Gemini => {
                gateway.post(&gemini_path(&asked.model, asked.stream), &to_gemini(asked))
            }
            Self::Ollama => gateway.post("/api/chat", &to_ollama(asked)),
        }
    }

    pub async fn answer(self, gateway: &Gateway, asked: &Conversation) -> Answer {
        self.read(&self.ask(gateway, asked).send().await)
    }

    /// The objects of a stream, or the one of a whole reply.
    pub fn chunks(self, reply: &Reply) -> Vec<Value> {
        let parse = |json: &str| {
            serde_json::from_str(json).unwrap_or_else(|_| panic!("{json:?} in {reply:?}"))
        };
        match (self, reply.header("content-type").unwrap()) {
            (_, "application/json") => vec![reply.json()],
            (Self::Ollama, "application/x-ndjson") => reply.text().lines().map(parse).collect(),
            (Self::Gemini, "text/event-stream") => {
                let lines = reply.text().lines().filter(|line| !line.is_empty());
                let read = |line: &str| {
                    let chunk: Value = parse(line.strip_prefix("data: ").unwrap_or(line));
                    let is_bare = !line.starts_with("data: ");
                    assert_eq!(is_bare, chunk.get("error").is_some(), "only an error is bare");
                    chunk
                };
                lines.map(read).collect()
            }
            _ => panic!("the wrong type of content: {reply:?}"),
        }
    }

    /// The message of an error reply, or with status 200 of the error that ends a stream.
    pub fn error(self, reply: &Reply, status: u16) -> String {
        assert_eq!(reply.status, status, "{reply:?}");
        let error = self.chunks(reply).pop().unwrap()["error"].take();
        if self == Self::Ollama {
            return error.as_str().unwrap().to_owned();
        }
        assert!(
            error["status"].is_string() && (error["code"] == status || status == 200),
            "{error}"
        );
        error["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn read(self, reply: &Reply) -> Answer {
        let Ok(answer) = self.outcome(reply) else { panic!("expected an answer: {reply:?}") };
        answer
    }

    /// The answer, or the text of a stream that ended in an error.
    pub fn outcome(self, reply: &Reply) -> Result<Answer, String> {
        assert_eq!(reply.status, 200, "{reply:?}");
        let (mut chunks, mut answer) = (self.chunks(reply), Answer::default());
        let has_failed = chunks.pop_if(|last| last.get("error").is_some()).is_some();
        let mut reasoning = Reasoning::default();
        for (chunk, left) in chunks.iter().zip((0..chunks.len()).rev()) {
            let has_ended = match self {
                Self::Gemini => from_gemini(chunk, &mut answer, &mut reasoning),
                Self::Ollama => from_ollama(chunk, &mut answer, &mut reasoning),
            };
            assert_eq!(has_ended, left == 0 && !has_failed, "{reply:?}");
        }
        if has_failed {
            assert!(!self.error(reply, 200).is_empty(), "{reply:?}");
            return Err(answer.text);
        }
        answer.reasoning.extend(Some(reasoning).filter(|it| *it != Reasoning::default()));
        if answer.stop == Stop::End && !answer.calls.is_empty() {
            answer.stop = Stop::ToolUse;
        }
        Ok(answer)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Neither client needs ids, so calls and results are sent with names alone.
fn name_of<'a>(asked: &'a Conversation, call_id: &str) -> &'a str {
    let mut calls = asked.messages.iter().flat_map(|message| &message.calls);
    &calls.find(|call| call.id == call_id).unwrap().name
}

pub fn to_gemini(asked: &Conversation) -> Value {
    let parts = |message: &Message| {
        if message.role == Role::Tool {
            let (name, output) = (name_of(asked, &message.call_id), &message.text);
            return vec![
                json!({ "functionResponse": { "name": name, "response": { "output": output } } }),
            ];
        }
        let mut parts =
            Vec::from_iter((!message.text.is_empty()).then(|| json!({ "text": message.text })));
        parts.extend(message.images.iter().map(|url| {
            let (kind, data) = url["data:".len()..].split_once(";base64,").unwrap();
            json!({ "inlineData": { "mimeType": kind, "data": data } })
        }));
        let signed = if message.calls.is_empty() { 0 } else { parts.len() };
        let calls = message.calls.iter();
        parts.extend(
            calls.map(|it| json!({ "functionCall": { "name": it.name, "args": it.arguments } })),
        );
        for Reasoning { text, signature } in &message.reasoning {
            signature.iter().for_each(|it| parts[signed]["thoughtSignature"] = json!(it));
            if !text.is_empty() {
                parts.insert(0, json!({ "text": text, "thought": true }));
            }
        }
        parts
    };
    let (system, rest) =
        asked.messages.split_at(usize::from(asked.messages[0].role == Role::System));
    let turns = rest.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
    let contents = turns.map(|turn| {
        let role = if turn[0].role == Role::Assistant { "model" } else { "user" };
        json!({ "role": role, "parts": turn.iter().flat_map(parts).collect::<Value>() })
    });
    let functions = asked
        .tools
        .iter()
        .map(|it| json!({ "name": it.name, "parametersJsonSchema": it.parameters }));
    let functions: Vec<Value> = functions.collect();
    json!({
        "systemInstruction": system.first().map(|message| json!({ "parts": parts(message) })),
        "contents": contents.collect::<Value>(),
        "tools": (!functions.is_empty()).then(|| json!([{ "functionDeclarations": functions }])),
        "generationConfig": {
            "maxOutputTokens": asked.max_tokens,
            "responseMimeType": asked.schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": asked.schema,
            "thinkingConfig": { "includeThoughts": true },
        },
    })
}

pub fn to_ollama(asked: &Conversation) -> Value {
    let messages = asked.messages.iter().map(|message| {
        let calls = message
            .calls
            .iter()
            .map(|it| json!({ "function": { "name": it.name, "arguments": it.arguments } }));
        let images = message.images.iter().map(|url| url.split_once(',').unwrap().1);
        json!({
            "role": message.role,
            "content": message.text,
            "thinking": Reasoning::joined(&message.reasoning),
            "images": images.collect::<Value>(),
            "tool_calls": calls.collect::<Value>(),
            "tool_name": (message.role == Role::Tool).then(|| name_of(asked, &message.call_id)),
        })
    });
    let tools = asked.tools.iter().map(|tool| {
        json!({ "type": "function", "function": { "name": tool.name, "parameters": tool.parameters } })
    });
    json!({
        "model": asked.model,
        "messages": messages.collect::<Value>(),
        "tools": tools.collect::<Value>(),
        "format": asked.schema,
        "options": { "num_predict": asked.max_tokens },
        "stream": (!asked.stream).then_some(false),
    })
}

/// Returns whether the chunk ends the reply.
fn from_gemini(chunk: &Value, answer: &mut Answer, reasoning: &mut Reasoning) -> bool {
    let candidate = &chunk["candidates"][0];
    assert!(
        candidate["content"]["role"] == "model" && chunk["modelVersion"].is_string(),
        "{chunk}"
    );
    for part in list(&candidate["content"]["parts"]) {
        let said = if part["thought"] == true { &mut reasoning.text } else { &mut answer.text };
        said.push_str(text(&part["text"]));
        if let Some(signature) = part["thoughtSignature"].as_str() {
            let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
            assert!(signature.chars().all(is_base64), "a signature is bytes: {part}");
            reasoning.signature = Some(signature.to_owned());
        }
        if let Some(call) = part.get("functionCall") {
            assert!(call["args"].is_object(), "{part}");
            let id = format!("{}_{}", text(&call["id"]), answer.calls.len());
            answer.calls.push(ToolCall::new(&id, text(&call["name"]), call["args"].clone()));
        }
    }
    let counts = &chunk["usageMetadata"];
    let thoughts = count(&counts["thoughtsTokenCount"]);
    let (input, output) =
        (count(&counts["promptTokenCount"]), count(&counts["candidatesTokenCount"]) + thoughts);
    assert_eq!(count(&counts["totalTokenCount"]), input + output, "{chunk}");
    let cached = count(&counts["cachedContentTokenCount"]);
    answer.usage = Usage { cached, reasoning: thoughts, ..Usage::new(input, output) };
    answer.stop = match text(&candidate["finishReason"]) {
        "" => return false,
        "STOP" => Stop::End,
        "MAX_TOKENS" => Stop::Length,
        "SAFETY" => Stop::Filtered,
        other => panic!("unknown finish reason {other}"),
    };
    true
}

fn from_ollama(chunk: &Value, answer: &mut Answer, reasoning: &mut Reasoning) -> bool {
    let message = &chunk["message"];
    assert!(chunk["model"].is_string() && text(&chunk["created_at"]).ends_with('Z'), "{chunk}");
    assert!(message["role"] == "assistant" && message["content"].is_string(), "{chunk}");
    answer.text.push_str(text(&message["content"]));
    reasoning.text.push_str(text(&message["thinking"]));
    for call in list(&message["tool_calls"]) {
        let function = &call["function"];
        assert!(function["arguments"].is_object(), "{chunk}");
        answer.calls.push(ToolCall::new(
            text(&call["id"]),
            text(&function["name"]),
            function["arguments"].clone(),
        ));
    }
    let usage = Usage::new(count(&chunk["prompt_eval_count"]), count(&chunk["eval_count"]));
    answer.usage = Usage { cached: count(&chunk["prompt_eval_cached_count"]), ..usage };
    answer.stop = if chunk["done_reason"] == "length" { Stop::Length } else { Stop::End };
    chunk["done"].as_bool().unwrap()
}
