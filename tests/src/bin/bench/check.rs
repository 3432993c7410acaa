//! Checks every reply, so that a gateway cannot look fast by failing or by cutting a stream.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::replies;
use crate::rows::{Api, Reply, Row};

pub enum Expected {
    /// From a plain proxy: the upstream's bytes.
    Bytes(Vec<u8>),
    /// From a gateway: the upstream's text, at this JSON pointer.
    Document { pointer: &'static str, text: String },
    /// From a gateway: a finished chat stream that adds up to this text.
    ChatStream(String),
}

impl Expected {
    pub fn untouched(row: &Row) -> Self {
        Self::Bytes(replies::pieces(row).concat())
    }

    pub fn in_client_api(row: &Row) -> Self {
        let text = replies::text(row.reply);
        let pointer = match row.client {
            Api::Chat if row.reply != Reply::Whole => return Self::ChatStream(text),
            Api::Chat => "/choices/0/message/content",
            Api::Messages => "/content/0/text",
            Api::Responses => "/output/0/content/0/text",
        };
        Self::Document { pointer, text }
    }

    pub fn check(&self, body: &[u8]) -> Result<()> {
        match self {
            Self::Bytes(bytes) => ensure!(body == bytes, "not the upstream's bytes"),
            Self::Document { pointer, text } => {
                let reply: Value = serde_json::from_slice(body)?;
                let found = reply.pointer(pointer).and_then(Value::as_str);
                ensure!(found == Some(text), "not the upstream's text at {pointer}");
            }
            Self::ChatStream(text) => check_chat_stream(str::from_utf8(body)?, text)?,
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Vec<Choice<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    delta: Delta<'a>,
    finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    content: Option<Cow<'a, str>>,
}

fn check_chat_stream(body: &str, mut text: &str) -> Result<()> {
    let events = body.strip_suffix("data: [DONE]\n\n").context("the stream has no [DONE]")?;
    let mut finish_reason = None;
    for data in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
        for choice in serde_json::from_str::<Chunk>(data)?.choices {
            let piece = choice.delta.content.unwrap_or_default();
            text = text.strip_prefix(&*piece).context("not the upstream's text")?;
            finish_reason = choice.finish_reason.or(finish_reason);
        }
    }
    ensure!(text.is_empty() && finish_reason == Some("stop"), "the stream is unfinished");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::{SLOW_STREAM, SMALL};

    #[test]
    fn a_stream_that_lacks_any_piece_fails() {
        let pieces = replies::pieces(&SLOW_STREAM);
        for expected in [Expected::untouched(&SLOW_STREAM), Expected::in_client_api(&SLOW_STREAM)] {
            expected.check(&pieces.concat()).unwrap();
            for lost in [0, 100, pieces.len() - 1] {
                let mut rest = pieces.clone();
                rest.remove(lost);
                assert!(expected.check(&rest.concat()).is_err(), "without piece {lost}");
            }
        }
    }

    #[test]
    fn a_reply_that_was_not_translated_fails() {
        let chat = replies::pieces(&SMALL).concat();
        Expected::in_client_api(&SMALL).check(&chat).unwrap();
        for client in [Api::Messages, Api::Responses] {
            assert!(Expected::in_client_api(&Row { client, ..SMALL }).check(&chat).is_err());
        }
    }
}
