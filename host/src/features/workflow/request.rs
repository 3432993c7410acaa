//! The request that a step sends.

use http::header;

use super::Run;
use super::call::{Role, StepRequest};
use super::definition::Prompt;
use crate::core::error::Result;

/// The client's settings for its reply, which are passed to the step that writes that reply.
const REPLY_SETTINGS: [&str; 8] = [
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "stop",
    "response_format",
    "stream",
    "stream_options",
];

impl Run<'_> {
    /// A chat of one message, a service's body, or with no prompt the client's own request.
    pub(super) async fn question(
        &self,
        prompt: Option<&Prompt>,
        role: Role,
    ) -> Result<StepRequest> {
        let client = &self.job.request;
        let Some(prompt) = prompt else {
            let request = if role == Role::Inner { client.unstreamed()? } else { client.clone() };
            return Ok(StepRequest { request, is_conversation: true });
        };
        if let Some(media_type) = prompt.media_type {
            let request = self.service_request(&prompt.text, media_type);
            return Ok(StepRequest { request, is_conversation: false });
        }
        let mut body = Vec::with_capacity(prompt.text.len() * 9 / 8 + 64);
        body.extend_from_slice(br#"{"messages":[{"content":"#);
        serde_json::to_writer(&mut body, &prompt.text).expect("a string is written to memory");
        body.extend_from_slice(br#","role":"user"}]"#);
        if role != Role::Inner {
            let pivot = client.pivot().await?.whole();
            for name in REPLY_SETTINGS {
                if let Some(value) = pivot.get(name).filter(|value| !value.is_null()) {
                    body.extend([",\"", name, "\":", value.raw()].concat().bytes());
                }
            }
        }
        let mut head = self.job.exchange.snapshot.dialects.apis.chat.head();
        for directives in client.head.headers.get_all(header::CACHE_CONTROL) {
            head.headers.append(header::CACHE_CONTROL, directives.clone());
        }
        body.push(b'}');
        let request = client.derive(head, body)?;
        Ok(StepRequest { request, is_conversation: false })
    }
}
