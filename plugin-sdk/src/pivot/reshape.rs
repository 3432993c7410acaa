//! Reshaping a conversation for providers with a stricter idea of one.

use super::{ChatRequest, Content, Message, Part, Role};

impl<'a> ChatRequest<'a> {
    /// Removes the opening system messages and returns their content.
    ///
    /// Later ones become the user's words where they stand, so that the provider's prefix cache
    /// stays valid. Tool results move ahead of whatever separates them from their calls.
    pub fn take_system(&mut self) -> Vec<Part<'a>> {
        let opening = self.messages.iter().position(|message| message.role != Role::System);
        let system = self.messages.drain(..opening.unwrap_or(0));
        let system = system.flat_map(|message| message.content).collect();
        for message in self.messages.iter_mut().filter(|message| message.role == Role::System) {
            message.role = Role::User;
        }
        for run in self.messages.split_mut(|message| message.role == Role::Assistant) {
            run.sort_by_key(|message| message.role != Role::Tool);
        }
        system
    }

    /// Moves images and files out of tool results, into a user message after the last of them.
    pub fn lift_tool_media(&mut self) {
        let mut media = Vec::new();
        let mut messages = std::mem::take(&mut self.messages).into_iter().peekable();
        while let Some(mut message) = messages.next() {
            if message.role == Role::Tool {
                let is_media = |part: &mut Part| !matches!(part.content, Content::Text(_));
                media.extend(message.content.extract_if(.., is_media));
            }
            self.messages.push(message);
            if !media.is_empty() && messages.peek().is_none_or(|next| next.role != Role::Tool) {
                self.messages.push(Message::new(Role::User, std::mem::take(&mut media)));
            }
        }
    }

    /// The hints on messages, parts and tools, less those that the provider `carries`:
    /// `cache_control`, `detail`, `name` and `strict`.
    pub fn nested_hints(&self, carries: &[&str]) -> Vec<String> {
        let parts = || self.messages.iter().flat_map(|message| &message.content);
        let mut calls = self.messages.iter().flat_map(|message| &message.tool_calls);
        let cached = parts().any(|part| part.cache_control.is_some())
            || calls.any(|call| call.cache_control.is_some())
            || self.tools.iter().any(|tool| tool.cache_control.is_some());
        let detailed = |part: &Part| matches!(part.content, Content::Image { detail: Some(_), .. });
        let named = |message: &Message| message.name.is_some() && message.role != Role::Tool;
        [
            ("cache_control", cached),
            ("detail", parts().any(detailed)),
            ("name", self.messages.iter().any(named)),
            ("strict", self.tools.iter().any(|tool| tool.strict == Some(true))),
        ]
        .into_iter()
        .filter(|(name, present)| *present && !carries.contains(name))
        .map(|(name, _)| name.to_owned())
        .collect()
    }
}
