//! `contents` as the pivot's messages.

use std::collections::BTreeMap;

use agentrouter_sdk::Failure;
use agentrouter_sdk::json::{RawValue, Text, nullable};
use agentrouter_sdk::pivot::{self, Content, Message, Role, ToolUse, arguments_text};
use builtin_common::client::{Conversation, Losses, Pairing};
use builtin_common::encoded::data_url;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::signature;

/// Only Google can read what is at these addresses.
const GOOGLE_ONLY: [&str; 3] = ["generativelanguage.googleapis.com/", "youtube.com/", "youtu.be/"];

#[derive(Deserialize)]
pub struct Turn<'a> {
    role: Option<String>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    pub parts: Vec<Part<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part<'a> {
    #[serde(borrow)]
    pub text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Text<'a>>,
    inline_data: Option<Media<'a>>,
    file_data: Option<Media<'a>>,
    function_call: Option<Call<'a>>,
    function_response: Option<Response<'a>>,
    executable_code: Option<IgnoredAny>,
    code_execution_result: Option<IgnoredAny>,
    tool_call: Option<IgnoredAny>,
    tool_response: Option<IgnoredAny>,
    document_metadata: Option<IgnoredAny>,
    spreadsheet_metadata: Option<IgnoredAny>,
    audio_metadata: Option<IgnoredAny>,
    video_metadata: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Media<'a> {
    mime_type: Option<String>,
    #[serde(borrow)]
    data: Option<Text<'a>>,
    file_uri: Option<Text<'a>>,
    display_name: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    id: Option<String>,
    name: String,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Response<'a> {
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    parts: Option<Vec<Part<'a>>>,
}

struct History<'a, 'l> {
    conversation: Conversation<'a>,
    pairing: Pairing,
    losses: &'l mut Losses,
}

pub fn messages<'a>(
    system: Option<Turn<'a>>,
    turns: Vec<Turn<'a>>,
    losses: &mut Losses,
) -> Result<Vec<Message<'a>>, Failure> {
    let (conversation, pairing) = Default::default();
    let mut history = History { conversation, pairing, losses };
    history.say(Role::System, system.into_iter().flat_map(|turn| turn.parts))?;
    let mut turns = turns.into_iter().peekable();
    while let Some(mut turn) = turns.next() {
        if !turn.is_from_model() {
            history.say(Role::User, turn.parts)?;
            continue;
        }
        // Google's clients keep each event of a stream as a turn of its own.
        while let Some(next) = turns.next_if(Turn::is_from_model) {
            turn.parts.extend(next.parts);
        }
        history.answer(turn.parts)?;
    }
    Ok(history.conversation.into_messages())
}

impl Turn<'_> {
    fn is_from_model(&self) -> bool {
        self.role.as_deref() == Some("model")
    }
}

impl<'a> History<'a, '_> {
    fn say(
        &mut self,
        role: Role,
        parts: impl IntoIterator<Item = Part<'a>>,
    ) -> Result<(), Failure> {
        let mut said = Vec::new();
        for mut part in parts {
            let Some(result) = part.function_response.take() else {
                self.content(part, &mut said)?;
                continue;
            };
            said.extend(part.text.map(Into::into));
            let (text, is_error) = result_text(result.response);
            let mut content = vec![text.into()];
            result.parts.into_iter().flatten().try_for_each(|it| self.content(it, &mut content))?;
            match self.pairing.result(result.id, result.name) {
                Some(id) => self.conversation.tool_result(id, content, is_error),
                // Other providers refuse a result that follows no call.
                None => said.append(&mut content),
            }
        }
        self.conversation.say(role, said);
        Ok(())
    }

    fn answer(&mut self, parts: Vec<Part<'a>>) -> Result<(), Failure> {
        let (mut thoughts, mut signatures, mut texts, mut said) = (vec![], vec![], vec![], vec![]);
        self.pairing.next_turn();
        for mut part in parts {
            let is_signed = part.thought_signature.is_some();
            signatures.extend(part.thought_signature.take());
            let text = part.text.take();
            let is_known = is_signed || text.is_some();
            if part.thought == Some(true) { &mut thoughts } else { &mut texts }.extend(text);
            if let Some(Call { id, name, args }) = part.function_call.take() {
                let (id, arguments) = (self.pairing.call(id, &name), arguments_text(args));
                let call = ToolUse { id, name, arguments, cache_control: None };
                self.conversation.assistant().tool_calls.push(call);
            } else if !is_known {
                self.content(part, &mut said)?;
            }
        }
        for block in signature::reasoning(&signatures, &Text::join(thoughts, "").decode()) {
            self.conversation.reason(block);
        }
        // The model's texts are the pieces of one stream, so nothing goes between them.
        said.insert(0, Text::join(texts, "").into());
        self.conversation.say(Role::Assistant, said);
        Ok(())
    }

    fn content(&mut self, part: Part<'a>, said: &mut Vec<pivot::Part<'a>>) -> Result<(), Failure> {
        let hosted =
            [part.executable_code, part.code_execution_result, part.tool_call, part.tool_response];
        let ranges = [
            part.document_metadata,
            part.spreadsheet_metadata,
            part.audio_metadata,
            part.video_metadata,
        ];
        if ranges.iter().any(Option::is_some) {
            self.losses.relay_only("metadata that selects part of a file", "send only that part");
        }
        let before = said.len();
        said.extend(part.text.map(Into::into));
        for media in [part.inline_data, part.file_data].into_iter().flatten() {
            said.push(self.media(media)?.into());
        }
        if hosted.iter().any(Option::is_some) {
            // The text after an earlier call of a hosted tool has its outcome.
            self.losses.drop_hint("hosted tool calls");
        } else if said.len() == before {
            self.losses.relay_only("a part with no text or media", "leave it out");
        }
        Ok(())
    }

    fn media(&mut self, media: Media<'a>) -> Result<Content<'a>, Failure> {
        let media_type = media.mime_type.unwrap_or_default().to_lowercase();
        let url = match (media.data, media.file_uri) {
            (Some(_), _) if media_type.is_empty() => pivot::required(None, "inlineData.mimeType")?,
            (Some(data), _) => data_url(&media_type, &data.decode()),
            (None, url) => {
                let url = pivot::required(url, "fileData.fileUri")?;
                let address = url.decode();
                if !address.starts_with("http") || GOOGLE_ONLY.iter().any(|it| address.contains(it))
                {
                    self.losses.relay_only("a file that only Google can read", "send it inline");
                }
                url.clone()
            }
        };
        Ok(match media_type.starts_with("image/") {
            true => Content::Image { url, detail: None },
            false => Content::File { url, filename: media.display_name },
        })
    }
}

/// A result as text, and whether it is an error. The API wants an object, so clients wrap a text
/// in one.
fn result_text(response: Option<&RawValue>) -> (Text<'_>, bool) {
    let members = response.and_then(|json| serde_json::from_str(json.get()).ok());
    let members: BTreeMap<String, &RawValue> = members.unwrap_or_default();
    match members.first_key_value().filter(|_| members.len() == 1) {
        Some((name, value))
            if ["output", "result", "content", "error"].contains(&name.as_str()) =>
        {
            (arguments_text(Some(*value)), name == "error")
        }
        _ => (arguments_text(response), false),
    }
}
