//! Ollama's messages as the pivot's.

use agentrouter_sdk::json::Text;
use agentrouter_sdk::pivot::{
    Content, Message, Part, ReasoningBlock, Role, ToolUse, arguments_text,
};
use builtin_common::client::{Conversation, Pairing};
use builtin_common::encoded::data_url;
use builtin_common::ollama::ToolCall;
use serde::Deserialize;

/// Ollama is told no media type, so it is read from how the image's base64 begins.
const IMAGE_TYPES: [(&str, &str); 3] =
    [("/9j/", "image/jpeg"), ("R0lGOD", "image/gif"), ("UklGR", "image/webp")];

#[derive(Deserialize)]
pub struct Turn<'a> {
    role: String,
    #[serde(borrow)]
    content: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    images: Option<Vec<Text<'a>>>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
    tool_name: Option<String>,
    tool_call_id: Option<String>,
}

pub fn read(turns: Vec<Turn<'_>>) -> Vec<Message<'_>> {
    let (mut conversation, mut pairing) = (Conversation::default(), Pairing::default());
    let mut was_assistant = false;
    for turn in turns {
        let (role, said) = (turn.role.to_lowercase(), parts(turn.content, turn.images));
        match role.as_str() {
            "system" | "developer" => conversation.say(Role::System, said),
            "assistant" => {
                if !was_assistant {
                    pairing.next_turn();
                }
                if let Some(text) = turn.thinking {
                    conversation.reason(ReasoningBlock::new(text, None));
                }
                conversation.say(Role::Assistant, said);
                for ToolCall { id, function } in turn.tool_calls.into_iter().flatten() {
                    let (name, arguments) = (function.name, arguments_text(function.arguments));
                    let call = ToolUse {
                        id: pairing.call(id, &name),
                        name,
                        arguments,
                        cache_control: None,
                    };
                    conversation.assistant().tool_calls.push(call);
                }
            }
            "tool" => match pairing.result(turn.tool_call_id, turn.tool_name) {
                Some(id) => conversation.tool_result(id, said, false),
                // Other providers refuse a result that follows no call.
                None => conversation.say(Role::User, said),
            },
            _ => conversation.say(Role::User, said),
        }
        was_assistant = role == "assistant";
    }
    conversation.into_messages()
}

pub fn parts<'a>(text: Option<Text<'a>>, images: Option<Vec<Text<'a>>>) -> Vec<Part<'a>> {
    let images = images.into_iter().flatten().map(|image| {
        let base64 = image.decode();
        let known = IMAGE_TYPES.iter().find(|(start, _)| base64.starts_with(start));
        let url = data_url(known.map_or("image/png", |(_, media_type)| media_type), &base64);
        Part::from(Content::Image { url, detail: None })
    });
    text.map(Part::from).into_iter().chain(images).collect()
}
