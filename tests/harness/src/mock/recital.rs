//! A provider's reply without a server around it, for the benchmark to send over and over.

use std::time::Instant;

use http::{HeaderMap, Version};
use serde_json::json;

use super::{Received, Turn, event_stream, providers};
use crate::Conversation;

/// The frames with which the provider at `path` answers; only one, unless `asked` is streamed.
pub fn recite(path: &str, asked: Conversation, turn: &Turn) -> Vec<Vec<u8>> {
    let provider = providers::at(path).expect("no provider is at this path");
    let request = Received {
        at: Instant::now(),
        method: "POST".into(),
        version: Version::HTTP_11,
        path: path.into(),
        headers: HeaderMap::new(),
        text: String::new(),
        body: json!({ "stream_options": { "include_usage": true } }),
        conversation: asked,
        refusal: None,
    };
    if !request.conversation.stream {
        return vec![provider.reply(&request, turn).to_string().into()];
    }
    let frames = provider.stream(&request, turn).into_iter();
    match provider.stream_type() {
        event_stream::CONTENT_TYPE => frames.map(|it| event_stream::encode(&it.text)).collect(),
        _ => frames.map(|frame| frame.text.into()).collect(),
    }
}
