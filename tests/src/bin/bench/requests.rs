//! Request bodies like a coding assistant's: code full of escapes, tool schemas, some non-ASCII.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::rows::{Api, Prompt, Reply, Row};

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

/// Each is a call and its result; with the system prompt and three more turns, 40 messages.
const TOOL_ROUNDS: usize = 18;

enum Turn {
    User(String),
    Assistant(&'static str),
    ToolRound { id: String, arguments: Value, result: String },
}

pub fn body(row: &Row) -> Bytes {
    let question = Turn::User(format!("```python\n{}```\n{CLOSING_WORDS}?", function(0)));
    let (turns, tools) = match row.prompt {
        Prompt::Question => (vec![question], &[][..]),
        Prompt::AgentSession => (history().chain([question]).collect(), &TOOLS[..]),
    };
    let mut body = match row.client {
        Api::Chat => chat(&turns),
        Api::Messages => messages(&turns),
        Api::Responses => responses(&turns),
    };
    body["model"] = json!("auto");
    body["temperature"] = json!(0.2);
    if !tools.is_empty() {
        body["tools"] = tools.iter().map(|name| tool(row.client, name)).collect();
    }
    if row.reply != Reply::Whole {
        body["stream"] = json!(true);
    }
    body.to_string().into()
}

fn function(number: usize) -> String {
    format!(
        r#"def load_orders_{number}(path: str, currency: str = "€") -> list[dict]:
    """Parse an export such as "C:\\data\\订单.csv" into one dict for each row."""
    orders = []  # TODO: read large files lazily
    with open(path, encoding="utf-8") as file:
        header = file.readline().rstrip("\n").split("\t")
        for line in file.read().split("\n")[:-1]:
            row = dict(zip(header, re.split(r"\t+", line)))
            row["total"] = Decimal(row["total"].removesuffix(currency))
            orders.append(row)
    return orders

"#
    )
}

fn history() -> impl Iterator<Item = Turn> {
    let rounds = (0..TOOL_ROUNDS).map(|round| Turn::ToolRound {
        id: format!("call_{round:024}"),
        arguments: json!({ "path": format!("shop/imports/source_{round}.py"), "limit": 200 }),
        result: (0..5).map(|index| function(round * 5 + index)).collect(),
    });
    let task = Turn::User("The café's monthly totals are too low. Find out why.".to_owned());
    let finding = Turn::Assistant("Every importer parses its file the same way. Which one fails?");
    [task].into_iter().chain(rounds).chain([finding])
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
        Api::Chat => json!({
            "type": "function",
            "function": { "name": name, "description": description, "parameters": schema },
        }),
        Api::Messages => {
            json!({ "name": name, "description": description, "input_schema": schema })
        }
        Api::Responses => json!({
            "type": "function", "name": name, "description": description, "parameters": schema,
        }),
    }
}

fn chat(turns: &[Turn]) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": SYSTEM })];
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(json!({ "role": "user", "content": text })),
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

fn messages(turns: &[Turn]) -> Value {
    let mut messages = Vec::new();
    let mut push = |role, block: Value| messages.push(json!({ "role": role, "content": [block] }));
    for turn in turns {
        match turn {
            Turn::User(text) => push("user", json!({ "type": "text", "text": text })),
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
        json!({ "type": "text", "text": SYSTEM, "cache_control": { "type": "ephemeral" } });
    json!({ "system": [system], "messages": messages, "max_tokens": 1024 })
}

fn responses(turns: &[Turn]) -> Value {
    let message = |role, kind, text: &str| {
        let part = json!({ "type": kind, "text": text });
        json!({ "type": "message", "role": role, "content": [part] })
    };
    let mut input = vec![message("developer", "input_text", SYSTEM)];
    for turn in turns {
        match turn {
            Turn::User(text) => input.push(message("user", "input_text", text)),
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
    json!({ "input": input, "max_output_tokens": 1024, "store": false })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::ROWS;

    #[test]
    fn bodies_are_the_size_that_their_rows_claim() {
        for row in ROWS {
            let claimed = match row.prompt {
                Prompt::Question => 1024.0,
                Prompt::AgentSession => 65_536.0,
            };
            let size = body(row).len() as f64;
            assert!((size / claimed - 1.0).abs() < 0.05, "{} has {size} bytes", row.name);
        }
    }
}
