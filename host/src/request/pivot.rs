//! A request in the pivot's form. Facts about a request are read from it, so they mean the same
//! in every client API.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::Request;
use crate::api::Api;
use crate::error::{Error, Result};
use crate::wire::{Document, Node};
use crate::wit::adapting::Operation;
use crate::wit::translating::Decoded;

/// Providers charge from about 250 to 1,600 tokens for an image, by its size.
pub(super) const TOKENS_PER_ATTACHMENT: u32 = 1000;
/// A chat template's role markers.
const TOKENS_PER_MESSAGE: u32 = 4;
/// Claude Code puts its own notes in the user's turn under this tag.
const AGENT_NOTE: &str = "<system-reminder>";

pub struct Pivot {
    pub operation: Operation,
    pub document: Arc<Document>,
    /// Why the request can only be relayed.
    pub untranslatable: Option<String>,
    pub dropped: Vec<String>,
    /// The dialect's, for encoding the reply.
    pub state: String,
    tokens: OnceLock<u32>,
}

impl Pivot {
    pub(super) fn new(request: &Request, decoded: Decoded) -> Result<Self> {
        let fault = |what: &str| {
            Error::plugin(request.api.dialect().unwrap_or_default(), format!("its pivot {what}"))
        };
        let document = match decoded.pivot {
            Some(pivot) => {
                Arc::new(Document::parse(pivot.into()).map_err(|malformed| fault(&malformed.0))?)
            }
            None => request.json.clone().ok_or_else(|| fault("is missing"))?,
        };
        let operation = match request.api {
            Api::Completions => Operation::Completion,
            Api::Embeddings => Operation::Embeddings,
            _ => Operation::Chat,
        };
        let Decoded { untranslatable, dropped, state, .. } = decoded;
        Ok(Self { operation, document, untranslatable, dropped, state, tokens: OnceLock::new() })
    }

    /// What the person last wrote.
    pub fn text(&self) -> Option<String> {
        let written = |content: Node| {
            let texts = texts(content)
                .filter(|text| !text.is_empty() && !text.trim_start().starts_with(AGENT_NOTE));
            texts.map(Cow::into_owned).reduce(|all, next| all + "\n" + &next)
        };
        match self.prompt() {
            Some(prompt) => written(prompt),
            None => {
                let from_user =
                    self.messages().rev().filter(|message| has(*message, "role", "user"));
                from_user.filter_map(|message| message.get("content")).find_map(written)
            }
        }
    }

    /// The conversation as plain text, a message each, without its system prompt.
    pub fn lines(&self) -> Vec<String> {
        let line = |message: Node| {
            let role = message
                .get("role")?
                .as_str()
                .filter(|role| role != "system" && role != "developer")?;
            let calls = message.get("tool_calls").into_iter().flat_map(Node::values);
            let calls = calls
                .filter_map(|call| Some(format!("(calls {})", call.get("function")?.raw()).into()));
            let said: Vec<_> =
                message.get("content").into_iter().flat_map(texts).chain(calls).collect();
            Some(format!("{role}: {}", said.join("\n")))
        };
        self.messages().filter_map(line).collect()
    }

    pub fn has_tools(&self) -> bool {
        ["tools", "functions"]
            .iter()
            .any(|name| self.document.get(name).and_then(Node::count) > Some(0))
    }

    pub fn has_images(&self) -> bool {
        let contents = self.messages().filter_map(|message| message.get("content"));
        contents.flat_map(Node::values).any(|part| has(part, "type", "image_url"))
    }

    /// An estimate of the input tokens.
    pub fn tokens(&self) -> u32 {
        *self.tokens.get_or_init(|| {
            let of_json = |node: Node| estimate_tokens(node.raw());
            let of_content = |content: Node| {
                let attachments =
                    content.values().filter(|part| part.is_object() && part.get("text").is_none());
                let attached = attachments.map(|_| TOKENS_PER_ATTACHMENT);
                texts(content)
                    .map(|text| estimate_tokens(&text))
                    .chain(attached)
                    .fold(0, u32::saturating_add)
            };
            let messages = self.messages().flat_map(|message| {
                let calls = message.get("tool_calls").into_iter().flat_map(Node::values);
                let calls = calls.filter_map(|call| call.get("function")).map(of_json);
                calls.chain(message.get("content").map(of_content)).chain([TOKENS_PER_MESSAGE])
            });
            let prompts =
                self.prompt().into_iter().chain(self.document.get("suffix")).map(of_content);
            messages
                .chain(prompts)
                .chain(self.document.get("tools").map(of_json))
                .fold(0, u32::saturating_add)
        })
    }

    fn messages(&self) -> impl DoubleEndedIterator<Item = Node<'_>> {
        self.document.get("messages").into_iter().flat_map(Node::values)
    }

    fn prompt(&self) -> Option<Node<'_>> {
        match self.operation {
            Operation::Chat => None,
            Operation::Completion => self.document.get("prompt"),
            Operation::Embeddings => self.document.get("input"),
        }
    }
}

fn has(object: Node, key: &str, value: &str) -> bool {
    object.get(key).and_then(Node::as_str).is_some_and(|found| found == value)
}

/// A string, or the strings and text parts of a list.
fn texts(content: Node<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let parts = content.values().filter_map(|part| part.get("text").unwrap_or(part).as_str());
    content.as_str().into_iter().chain(parts)
}

/// About four ASCII characters to a token, and two tokens for three characters of other scripts.
pub fn estimate_tokens(text: &str) -> u32 {
    let (ascii, others) = match text.is_ascii() {
        true => (text.len(), 0),
        false => {
            let ascii = text.bytes().filter(u8::is_ascii).count();
            (ascii, text.chars().count() - ascii)
        }
    };
    (ascii.div_ceil(4) + (others * 2).div_ceil(3)).try_into().unwrap_or(u32::MAX)
}
