use std::collections::BTreeSet;
use std::fmt::Display;

use crate::Decoded;
use crate::json::{Fields, Json};
use crate::pivot::{ChatRequest, ToolChoice};

/// What a client's request holds that the pivot does not.
#[derive(Debug)]
pub struct Losses {
    api: &'static str,
    untranslatable: Option<String>,
    dropped: BTreeSet<String>,
}

impl Losses {
    /// `api` is the client API's name as `apis` spells it.
    pub fn new(api: &'static str) -> Self {
        Self { api, untranslatable: None, dropped: BTreeSet::new() }
    }

    /// Notes a hint, without which the answer is still right.
    pub fn drop_hint(&mut self, name: impl Into<String>) {
        self.dropped.insert(name.into());
    }

    /// Notes something that only a relay can carry. `remedy` is an imperative: "send it inline".
    pub fn relay_only(&mut self, what: impl Display, remedy: &str) {
        let api = self.api;
        self.untranslatable.get_or_insert_with(|| {
            format!(
                "{what} cannot be translated: {remedy}, or use a model whose `apis` has `{api}`"
            )
        });
    }

    /// Ends decoding. Of the fields that are `left`, those in `same_in_pivot` are passed on and
    /// the others are dropped hints.
    pub fn finish<'a, State>(
        mut self,
        mut chat: ChatRequest<'a>,
        left: Fields<'a>,
        same_in_pivot: &[&str],
        state: State,
    ) -> Decoded<State> {
        for (name, value) in left {
            if same_in_pivot.contains(&name.as_str()) {
                chat.rest.insert(&name, value);
            } else if !["model", "session_id"].contains(&name.as_str()) {
                self.drop_hint(name);
            }
        }
        self.fit_choice_to_tools(&mut chat);
        Decoded {
            pivot: Some(Json::from(chat).write()),
            untranslatable: self.untranslatable,
            dropped: self.dropped.into_iter().collect(),
            state,
        }
    }

    /// Hosted tools are gone by now, and providers refuse settings for tools that are not there.
    fn fit_choice_to_tools(&mut self, chat: &mut ChatRequest) {
        let unmet = match &chat.tool_choice {
            Some(ToolChoice::Required) => chat.tools.is_empty(),
            Some(ToolChoice::Named(name)) => chat.tools.iter().all(|tool| tool.name != *name),
            _ => false,
        };
        if unmet {
            let what = "a `tool_choice` that forces a hosted or undeclared tool";
            self.relay_only(what, "choose one of the request's own tools");
        }
        if unmet || chat.tools.is_empty() {
            (chat.tool_choice, chat.parallel_tool_calls) = (None, None);
        }
    }
}
