//! Request bodies like a coding assistant's: code full of escapes, tool schemas, some non-ASCII.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::content::{EMBEDDED_TEXTS, passage};
use crate::rows::{Api, Prompt, Reply, Row, Script, Setting};

/// The last words of every prompt; the mock refuses a request that has lost them.
pub const CLOSING_WORDS: &str = "Why does it drop the last row";

const SYSTEM: &str = "You are a careful programming assistant working in the user's repository. \
    Read code before you change it, keep each change small, and explain what was wrong in a \
    sentence or two — no more. Answer in the user's language, and put code in fenced blocks. \
    Say when you are unsure.";

const TOOLS: [&str; 10] = [
    "read_file",
    "write_file",
    "edit_file",
    "list_files",
    "search_text",
    "run_tests",
    "run_linter",
    "show_diff",
    "show_history",
    "find_symbol",
];

enum Turn {
    User(String),
    /// A question about a PNG in base64.
    Image {
        text: String,
        data: String,
    },
    Assistant(&'static str),
    ToolRound {
        id: String,
        arguments: Value,
        result: String,
    },
}

pub fn body(row: &Row, model: &str) -> Value {
    let question = question(row.script);
    let (turns, tools) = match row.prompt {
        Prompt::Question => (vec![Turn::User(question.clone())], 0),
        Prompt::AgentSession(rounds) => {
            let turns = history(row.script, rounds, 5).chain([Turn::User(question.clone())]);
            (turns.collect(), TOOLS.len())
        }
        Prompt::RealTurn(rounds) => {
            let turns = history(row.script, rounds, 8).chain([Turn::User(question.clone())]);
            (turns.collect(), 25)
        }
        Prompt::Image(bytes) => {
            (vec![Turn::Image { text: question.clone(), data: noise(bytes) }], 0)
        }
    };
    let copies = if let Prompt::RealTurn(_) = row.prompt { 16_000 / SYSTEM.len() } else { 1 };
    let system = vec![SYSTEM; copies].join("\n\n");
    let mut body = match row.client {
        Api::Chat => chat(&system, &turns),
        Api::Messages | Api::CountTokens => messages(&system, &turns),
        Api::Responses => responses(&system, &turns, row.setting == Setting::Storing),
        Api::Gemini => return gemini(&system, &turns, tools),
        Api::Ollama => ollama(&system, &turns),
        Api::Completions => {
            json!({ "prompt": format!("{SYSTEM}\n{question}"), "max_tokens": 1024 })
        }
        Api::Embeddings { base64 } => {
            let encoding = if base64 { "base64" } else { "float" };
            let input = vec![question; EMBEDDED_TEXTS];
            // The rules may not choose a model for embeddings other than the one that is named.
            return json!({ "model": "coder", "input": input, "encoding_format": encoding });
        }
        Api::Usage | Api::Reload => return json!({}),
    };
    body["model"] = json!(model);
    body["temperature"] = json!(0.2);
    if tools > 0 {
        body["tools"] = (0..tools).map(|number| tool(row.client, &tool_name(number))).collect();
    }
    if row.reply != Reply::Whole {
        body["stream"] = json!(true);
    }
    body
}

/// The last message of every prompt.
pub fn question(script: Script) -> String {
    format!("```python\n{}```\n{CLOSING_WORDS}?", passage(script, 0))
}

/// Base64 of this length, as random as a compressed image's.
fn noise(length: usize) -> String {
    let mut bytes = vec![0; length / 4 * 3];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    BASE64_STANDARD.encode(bytes)
}

fn data_url(data: &str) -> String {
    format!("data:image/png;base64,{data}")
}

/// With the system prompt and the question, 18 rounds make 40 messages.
fn history(script: Script, rounds: usize, passages: usize) -> impl Iterator<Item = Turn> {
    let rounds = (0..rounds).map(move |round| Turn::ToolRound {
        id: format!("call_{round:024}"),
        arguments: json!({ "path": format!("shop/imports/source_{round}.py"), "limit": 200 }),
        result: (0..passages).map(|index| passage(script, round * passages + index)).collect(),
    });
    let task = Turn::User("The café's monthly totals are too low. Find out why.".to_owned());
    let finding = Turn::Assistant("Every importer parses its file the same way. Which one fails?");
    [task].into_iter().chain(rounds).chain([finding])
}

fn tool_name(number: usize) -> String {
    TOOLS.get(number).map_or_else(|| format!("mcp_tool_{number}"), ToString::to_string)
}

fn tool(api: Api, name: &str) -> Value {
    let description = format!(
        "Runs `{name}` in the repository and returns its output as text. Paths are relative to \
         the root, such as \"src/app.py\".\nLong output is cut: ask for the rest with `offset`."
    );
    let schema = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string", "description": "The file or folder to work on." },
            "offset": { "type": "integer", "minimum": 0, "description": "Lines to skip." },
            "limit": { "type": "integer", "minimum": 1, "description": "The most lines to return." },
            "detail": { "type": "string", "enum": ["names", "summary", "full"] },
            "exclude": { "type": "array", "items": { "type": "string" }, "description": "Globs to leave out." },
        },
        "required": ["path"],
        "additionalProperties": false,
    });
    match api {
        Api::Messages | Api::CountTokens => {
            json!({ "name": name, "description": description, "input_schema": schema })
        }
        Api::Gemini => {
            json!({ "name": name, "description": description, "parametersJsonSchema": schema })
        }
        Api::Responses => json!({
            "type": "function", "name": name, "description": description, "parameters": schema,
        }),
        _ => json!({
            "type": "function",
            "function": { "name": name, "description": description, "parameters": schema },
        }),
    }
}

fn chat(system: &str, turns: &[Turn]) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": system })];
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(json!({ "role": "user", "content": text })),
            Turn::Image { text, data } => {
                let image = json!({ "type": "image_url", "image_url": { "url": data_url(data) } });
                let parts = json!([image, { "type": "text", "text": text }]);
                messages.push(json!({ "role": "user", "content": parts }));
            }
            Turn::Assistant(text) => messages.push(json!({ "role": "assistant", "content": text })),
            Turn::ToolRound { id, arguments, result } => {
                let function = json!({ "name": TOOLS[0], "arguments": arguments.to_string() });
                let call = json!({ "id": id, "type": "function", "function": function });
                messages
                    .push(json!({ "role": "assistant", "content": null, "tool_calls": [call] }));
                messages.push(json!({ "role": "tool", "tool_call_id": id, "content": result }));
            }
        }
    }
    json!({ "messages": messages, "max_tokens": 1024 })
}

fn messages(system: &str, turns: &[Turn]) -> Value {
    let mut messages = Vec::new();
    let mut push = |role, block: Value| messages.push(json!({ "role": role, "content": [block] }));
    for turn in turns {
        match turn {
            Turn::User(text) => push("user", json!({ "type": "text", "text": text })),
            Turn::Image { text, data } => {
                let source = json!({ "type": "base64", "media_type": "image/png", "data": data });
                push("user", json!({ "type": "image", "source": source }));
                push("user", json!({ "type": "text", "text": text }));
            }
            Turn::Assistant(text) => push("assistant", json!({ "type": "text", "text": text })),
            Turn::ToolRound { id, arguments, result } => {
                let call =
                    json!({ "type": "tool_use", "id": id, "name": TOOLS[0], "input": arguments });
                push("assistant", call);
                push(
                    "user",
                    json!({ "type": "tool_result", "tool_use_id": id, "content": result }),
                );
            }
        }
    }
    let system =
        json!({ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } });
    json!({ "system": [system], "messages": messages, "max_tokens": 1024 })
}

fn responses(system: &str, turns: &[Turn], store: bool) -> Value {
    let message = |role, kind, text: &str| {
        let part = json!({ "type": kind, "text": text });
        json!({ "type": "message", "role": role, "content": [part] })
    };
    let mut input = vec![message("developer", "input_text", system)];
    for turn in turns {
        match turn {
            Turn::User(text) => input.push(message("user", "input_text", text)),
            Turn::Image { text, data } => {
                let image = json!({ "type": "input_image", "image_url": data_url(data) });
                let parts = json!([image, { "type": "input_text", "text": text }]);
                input.push(json!({ "type": "message", "role": "user", "content": parts }));
            }
            Turn::Assistant(text) => input.push(message("assistant", "output_text", text)),
            Turn::ToolRound { id, arguments, result } => input.extend([
                json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": TOOLS[0],
                    "arguments": arguments.to_string(),
                }),
                json!({ "type": "function_call_output", "call_id": id, "output": result }),
            ]),
        }
    }
    json!({ "input": input, "max_output_tokens": 1024, "store": store })
}

fn gemini(system: &str, turns: &[Turn], tools: usize) -> Value {
    let mut contents = Vec::new();
    let mut push = |role, part: Value| contents.push(json!({ "role": role, "parts": [part] }));
    for turn in turns {
        match turn {
            Turn::User(text) => push("user", json!({ "text": text })),
            Turn::Image { text, data } => {
                push("user", json!({ "inlineData": { "mimeType": "image/png", "data": data } }));
                push("user", json!({ "text": text }));
            }
            Turn::Assistant(text) => push("model", json!({ "text": text })),
            Turn::ToolRound { id, arguments, result } => {
                let call = json!({ "id": id, "name": TOOLS[0], "args": arguments });
                push("model", json!({ "functionCall": call }));
                let result =
                    json!({ "id": id, "name": TOOLS[0], "response": { "output": result } });
                push("user", json!({ "functionResponse": result }));
            }
        }
    }
    let functions: Value = (0..tools).map(|number| tool(Api::Gemini, &tool_name(number))).collect();
    json!({
        "systemInstruction": { "parts": [{ "text": system }] },
        "contents": contents,
        "tools": [{ "functionDeclarations": functions }],
        "generationConfig": { "maxOutputTokens": 1024, "temperature": 0.2 },
    })
}

fn ollama(system: &str, turns: &[Turn]) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": system })];
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(json!({ "role": "user", "content": text })),
            Turn::Image { text, data } => {
                messages.push(json!({ "role": "user", "content": text, "images": [data] }));
            }
            Turn::Assistant(text) => messages.push(json!({ "role": "assistant", "content": text })),
            Turn::ToolRound { arguments, result, .. } => {
                let call = json!({ "function": { "name": TOOLS[0], "arguments": arguments } });
                messages.push(json!({ "role": "assistant", "tool_calls": [call] }));
                messages.push(json!({ "role": "tool", "tool_name": TOOLS[0], "content": result }));
            }
        }
    }
    json!({ "messages": messages, "options": { "num_predict": 1024 }, "stream": false })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows;

    #[test]
    fn bodies_are_the_size_that_their_titles_claim() {
        let sizes = [("1 KB", 1 << 10), ("64 KB", 1 << 16), ("1 MB", 1 << 20), ("10 MB", 10 << 20)];
        for row in rows::all().filter(|row| row.reply == Reply::Whole) {
            for (_, claimed) in sizes.iter().filter(|(words, _)| row.title.starts_with(words)) {
                let size = body(row, "auto").to_string().len() as f64;
                let error = (size / f64::from(*claimed) - 1.0).abs();
                assert!(error < 0.15, "{} has {size} bytes", row.name);
            }
        }
    }
}
