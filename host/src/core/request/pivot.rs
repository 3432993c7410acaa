//! A request in the pivot's form. Facts about a request are read from it, so they mean the same
//! in every client API.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use smallvec::SmallVec;

use super::Request;
use super::search::is_plain;
use crate::core::api::{self, estimate_tokens};
use crate::core::error::{Error, Kind, Result};
use crate::core::wit::adapting::Operation;
use crate::core::wit::translating::Decoded;
use crate::wire::{Document, Node, unescape};

/// Providers charge from about 250 to 1,600 tokens for an image, by its size.
pub(super) const TOKENS_PER_ATTACHMENT: u32 = 1000;
/// A chat template adds about this many tokens of role markers to each message.
const TOKENS_PER_MESSAGE: u32 = 4;
/// Claude Code puts its own notes in the user's turn under this tag.
const AGENT_NOTE: &str = "<system-reminder>";

pub struct Pivot {
    pub operation: Operation,
    /// It may have references in place of long strings. [`Self::whole`] has none.
    pub document: Arc<Document>,
    /// The body that those references lead to. None if the pivot is the body itself.
    source: Option<Arc<Document>>,
    whole: OnceLock<Option<Document>>,
    /// Why the request can only be relayed.
    pub untranslatable: Option<String>,
    pub dropped: Vec<String>,
    /// What the dialect needs in order to encode the reply.
    pub state: String,
    tokens: OnceLock<u32>,
}

impl Pivot {
    pub(super) fn new(request: &Request, decoded: Decoded) -> Result<Self> {
        let fault =
            |what: &str| Error::plugin(request.api.dialect_name(), format!("its pivot {what}"));
        let source = request.json.clone().filter(|_| decoded.pivot.is_some());
        if source
            .iter()
            .zip(&decoded.pivot)
            .any(|(source, pivot)| source.expanded_len(pivot).is_none())
        {
            return Err(fault(super::skeleton::TOO_LONG));
        }
        let is_written = decoded.pivot.is_some() && !request.api.body_is_pivot;
        let document = match decoded.pivot {
            Some(pivot) => {
                Arc::new(Document::parse_text(pivot).map_err(|malformed| fault(&malformed.0))?)
            }
            None => request.json.clone().ok_or_else(|| fault("is missing"))?,
        };
        let operation = match request.api.operation {
            api::Operation::Completion => Operation::Completion,
            api::Operation::Embeddings => Operation::Embeddings,
            // One API may take both a conversation and a prompt to continue.
            _ if is_written
                && document.get("messages").is_none()
                && document.get("prompt").is_some() =>
            {
                Operation::Completion
            }
            _ => Operation::Chat,
        };
        let is_malformed = |list: Node| !list.is_array() || !list.values().all(Node::is_object);
        if document.get("messages").is_some_and(is_malformed) {
            return Err(Error::new(Kind::Refused, "`messages` must be a list of objects."));
        }
        let Decoded { untranslatable, dropped, state, .. } = decoded;
        let state = request.expand(state).map_err(|why| fault(&why))?;
        let (whole, tokens) = Default::default();
        Ok(Self { operation, document, source, whole, untranslatable, dropped, state, tokens })
    }

    /// The pivot with every string in full.
    pub fn whole(&self) -> &Document {
        let expanded = || match self.expanded(self.document.root()) {
            Cow::Owned(text) => Document::parse_text(text).ok(),
            Cow::Borrowed(_) => None,
        };
        self.whole.get_or_init(expanded).as_ref().unwrap_or(&self.document)
    }

    /// The pivot's text, with references in place of as many long strings as can be.
    pub fn skeleton(&self, request: &Request) -> Cow<'_, str> {
        let of_body = self.source.is_none().then(|| request.skeleton()).flatten();
        of_body.map_or(self.document.root().raw().into(), Cow::Owned)
    }

    /// The length of a part of the pivot's text, with every string in full.
    pub(super) fn whole_len(&self, part: &str) -> usize {
        self.source.as_ref().and_then(|it| it.expanded_len(part)).unwrap_or(part.len())
    }

    fn expanded<'a>(&self, node: Node<'a>) -> Cow<'a, str> {
        self.source.as_ref().and_then(|it| it.expand(node.raw())).unwrap_or(node.raw().into())
    }

    fn string(&self, node: Node) -> Option<String> {
        unescape(&self.expanded(node)).map(Cow::into_owned)
    }

    /// What the person last wrote.
    pub fn text(&self) -> Option<String> {
        let pieces = self.written().into_iter().filter_map(|piece| self.string(piece));
        pieces.reduce(|all, next| all + "\n" + &next)
    }

    pub(super) fn has_text(&self) -> bool {
        !self.written().is_empty()
    }

    /// Whether `part` is in [`Self::text`], which is decoded only if its spelling does not tell.
    pub fn text_contains(&self, part: &str) -> bool {
        if is_plain(part.as_bytes())
            && !self.source.iter().chain([&self.document]).any(|it| it.hides_ascii())
        {
            let find = |piece: &Node<'_>| {
                let spelling = self.expanded(*piece);
                let spelling = spelling.as_bytes();
                let start = memmem::find(spelling, part.as_bytes())?;
                let before = &spelling[start.saturating_sub(r"\u000".len())..start];
                Some(before.ends_with(br"\") || before.windows(2).any(|pair| pair == br"\u"))
            };
            match self.written().iter().find_map(find) {
                None => return false,
                Some(false) => return true,
                // It may begin inside an escape.
                Some(true) => {}
            }
        }
        self.text().is_some_and(|text| text.contains(part))
    }

    /// The strings that make up [`Self::text`].
    fn written(&self) -> SmallVec<[Node<'_>; 2]> {
        let is_own = |piece: &Node| match piece.raw().as_bytes()[1] {
            b'"' => false,
            first if first.is_ascii_graphic() && !br"<\".contains(&first) => true,
            _ => self.string(*piece).is_some_and(|text| !text.trim_start().starts_with(AGENT_NOTE)),
        };
        let own = |content| strings(content).filter(is_own).collect::<SmallVec<_>>();
        // Some servers take any role, or any letter case, and show the message to the model.
        let is_from_user = |message: &Node| {
            let role = message.get("role").and_then(Node::as_str).unwrap_or_default();
            !matches!(&*role, "system" | "developer" | "assistant" | "tool" | "function")
        };
        let from_user = || self.messages().rev().filter(is_from_user);
        let last = || {
            let contents = from_user().filter_map(|message| message.get("content"));
            contents.map(own).find(|pieces| !pieces.is_empty())
        };
        self.prompt(&self.document).map(own).or_else(last).unwrap_or_default()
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
        messages(self.whole()).filter_map(line).collect()
    }

    /// Whether a model may rightly say nothing: after tool results or its own words, at a stop
    /// string, or when it continues a prompt. It owes an answer to what a person asks.
    pub fn may_go_unanswered(&self) -> bool {
        let since_reply = self.messages().rev().take_while(|it| !has(*it, "role", "assistant"));
        let (mut is_asked, mut has_results) = (false, false);
        for message in since_reply {
            is_asked |= has(message, "role", "user");
            has_results |= has(message, "role", "tool") || has(message, "role", "function");
        }
        let has_stops =
            self.document.get("stop").is_some_and(|it| !matches!(it.raw(), "null" | "[]"));
        match self.operation {
            Operation::Chat => !is_asked || has_results || has_stops,
            Operation::Completion => true,
            Operation::Embeddings => false,
        }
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
            let messages = messages(self.whole()).flat_map(|message| {
                let calls = message.get("tool_calls").into_iter().flat_map(Node::values);
                let calls = calls.filter_map(|call| call.get("function")).map(of_json);
                calls.chain(message.get("content").map(of_content)).chain([TOKENS_PER_MESSAGE])
            });
            let prompts = self
                .prompt(self.whole())
                .into_iter()
                .chain(self.whole().get("suffix"))
                .map(of_content);
            messages
                .chain(prompts)
                .chain(self.whole().get("tools").map(of_json))
                .fold(0, u32::saturating_add)
        })
    }

    fn messages(&self) -> impl DoubleEndedIterator<Item = Node<'_>> {
        messages(&self.document)
    }

    fn prompt<'a>(&self, pivot: &'a Document) -> Option<Node<'a>> {
        match self.operation {
            Operation::Chat => None,
            Operation::Completion => pivot.get("prompt"),
            Operation::Embeddings => pivot.get("input"),
        }
    }
}

fn messages(pivot: &Document) -> impl DoubleEndedIterator<Item = Node<'_>> {
    pivot.get("messages").into_iter().flat_map(Node::values)
}

fn has(object: Node, key: &str, value: &str) -> bool {
    object.get(key).and_then(Node::as_str).is_some_and(|found| found == value)
}

/// A string, or the strings and text parts of a list.
fn strings(content: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let parts = content.values().map(|part| part.get("text").unwrap_or(part));
    [content].into_iter().chain(parts).filter(|part| part.raw().starts_with('"'))
}

fn texts(content: Node<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    strings(content).filter_map(Node::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searching_the_spelling_finds_just_what_is_in_the_text() {
        let contents = [
            r#""a\ndef b""#,
            r#""\u0def x\tn""#,
            r#""\u0064ef \\n""#,
            r#""""#,
            r#""\n<system-reminder>def ""#,
            r#"[{"text":"<system-reminder>def "},{"text":"a"},{"text":"\u7ffbb"},{"url":"x"}]"#,
        ];
        for content in contents {
            let json = format!(r#"{{"messages":[{{"role":"user","content":{content}}}]}}"#);
            let pivot = Pivot {
                operation: Operation::Chat,
                document: Document::parse(json.into()).unwrap().into(),
                source: None,
                whole: OnceLock::new(),
                untranslatable: None,
                dropped: Vec::new(),
                state: String::new(),
                tokens: OnceLock::new(),
            };
            for part in ["", "def ", "n", "ndef", "u", "f x", "bb", "b", "x", "a\n翻", "tn", "text"]
            {
                let expected = pivot.text().is_some_and(|text| text.contains(part));
                assert_eq!(pivot.text_contains(part), expected, "{part:?} in {content}");
            }
        }
    }
}
