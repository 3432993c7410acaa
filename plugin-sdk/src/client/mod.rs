//! What dialects share: building the pivot from a client's request, and ordering a reply's events
//! as clients expect them.

mod blocks;
mod conversation;
mod losses;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod tools;

pub use blocks::{Block, BlockKind, Blocks, Step};
pub use conversation::Conversation;
pub use losses::Losses;
pub use tools::{ClientTool, ClientTools, Grammar, ToolForm};
pub use tools::{free_text_function, unwrap_free_text, wrap_free_text};

use crate::json::Json;

/// Appends `text` as a JSON string. Most deltas need no escapes, and then nothing is allocated.
pub fn push_quoted(out: &mut String, text: &str) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&Json::from(text).write());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// Appends a server-sent event whose data is an object with the event's name as its `type`,
/// followed by the members of `members`.
pub fn push_typed_event(out: &mut String, name: &str, mut members: Json) {
    if let Json::Object(members) = &mut members {
        members.insert(0, ("type".into(), name.to_owned().into()));
    }
    out.extend(["event: ", name, "\ndata: ", &members.write(), "\n\n"]);
}
