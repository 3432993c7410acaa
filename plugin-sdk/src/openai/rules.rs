use serde::Deserialize;

use super::ThinkingSwitch;
use crate::json::Text;
use crate::pivot::{ChatRequest, Efforts, Message, ResponseFormat, Role};
use crate::tool_names::stable_hash;
use crate::{Target, fit_identifier};

const MAX_ID_LENGTH: usize = 40;

/// Where OpenAI-like servers differ. The default suits vLLM, llama.cpp and most hosted ones.
#[derive(Debug, Default, Clone, Copy)]
pub struct Rules {
    pub limit_field: LimitField,
    /// The model's own output limit, which applies unless the target has `max_output_tokens`.
    pub output_limit: Option<u32>,
    /// A request with more stop strings than this is refused as unsupported.
    pub max_stops: Option<usize>,
    pub reasoning: Reasoning,
    pub beside_tools: BesideTools,
    pub thinking_switch: ThinkingSwitch,
    /// The model cannot stop thinking, so the switch is never sent.
    pub always_thinks: bool,
    /// The server refuses a forced tool call unless thinking is switched off.
    pub forced_tool_stops_thinking: bool,
    pub replay: Replay,
    pub call_ids: CallIds,
    /// The server is known to refuse a second system message, so relays are held to that too.
    pub one_system_message: bool,
    /// The server wants an assistant's turn between tool results and the user's next turn.
    pub answers_tool_results: bool,
    /// System messages may follow other turns. If not, they become user text: many chat
    /// templates take only one, at the start.
    pub system_anywhere: bool,
    /// `content` is always a string, and images and files are refused as unsupported.
    pub text_only: bool,
    /// The server takes `cache_control` on tools and on parts of content.
    pub takes_cache_marks: bool,
    /// The server refuses JSON mode unless the conversation has the word "JSON".
    pub needs_word_for_json: bool,
    /// Further request fields that go up as they are.
    pub extra_fields: &'static [&'static str],
}

/// The name of a chat request's output limit.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    /// The server takes only this name, so relayed requests are changed to it too.
    MaxTokens,
    /// The server takes only this name, so relayed requests are changed to it too.
    MaxCompletionTokens,
    /// Translations say `max_tokens`, since a server that ignores the newer name would run
    /// unbounded. Relays keep the client's choice.
    #[default]
    #[serde(skip)]
    PreferOlder,
    /// Translations say `max_completion_tokens`. Relays keep the client's choice.
    #[serde(skip)]
    PreferNewer,
}

/// How a model treats `reasoning_effort`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Reasoning {
    /// It takes `none`, `low`, `medium` and `high`, or ignores the field.
    #[default]
    Optional,
    /// It refuses the field.
    Never,
    /// It takes only these `levels`, and refuses sampling settings while it reasons.
    Graded { levels: Efforts, by_default: bool },
}

/// What OpenAI's chat API refuses in a request that has tools. Responses has no such limit.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BesideTools {
    #[default]
    Nothing,
    /// Any `reasoning_effort` but `none`.
    Effort,
    /// Any effort but `none`, including the model's default when the request names none.
    Reasoning,
}

/// Which assistant turns carry their reasoning back in `reasoning_content`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Never,
    /// Only turns that called tools, because a thinking model resumes its reasoning from them.
    #[default]
    ToolTurns,
    /// Those turns, with a placeholder if the client kept no reasoning.
    EveryToolTurn,
    /// Every turn, with an empty string if the client kept no reasoning.
    Always,
}

impl Replay {
    /// A server that wants the reasoning takes an empty string for a missing one.
    pub(super) const PLACEHOLDER: &str = " ";
}

/// The ids of tool calls that a server takes in a conversation.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallIds {
    /// Any of up to 40 characters.
    #[default]
    Any,
    /// Exactly nine letters or digits.
    NineCharacters,
}

impl CallIds {
    /// The id, or a stand-in that is the same on every turn. An id that fits is kept, because some
    /// models read meaning into the ids that they wrote.
    pub fn fit(self, id: &str) -> String {
        const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        match self {
            Self::Any if id.len() <= MAX_ID_LENGTH => id.into(),
            Self::Any => fit_identifier(id, MAX_ID_LENGTH).into(),
            Self::NineCharacters if id.len() == 9 && id.bytes().all(|it| DIGITS.contains(&it)) => {
                id.into()
            }
            Self::NineCharacters => {
                let (hash, base) = (stable_hash(id), DIGITS.len() as u64);
                let digit = |place| char::from(DIGITS[(hash / base.pow(place) % base) as usize]);
                (0..9).map(digit).collect()
            }
        }
    }
}

impl Rules {
    /// What OpenAI's service asks of every model.
    pub const OPENAI: Self = Self {
        limit_field: LimitField::PreferOlder,
        output_limit: None,
        max_stops: Some(4),
        reasoning: Reasoning::Optional,
        beside_tools: BesideTools::Nothing,
        thinking_switch: ThinkingSwitch::ReasoningEffort,
        always_thinks: false,
        forced_tool_stops_thinking: false,
        replay: Replay::Never,
        call_ids: CallIds::Any,
        one_system_message: false,
        answers_tool_results: false,
        system_anywhere: true,
        text_only: false,
        takes_cache_marks: false,
        needs_word_for_json: true,
        extra_fields: &["prompt_cache_key", "safety_identifier"],
    };

    pub(super) fn most_output(&self, target: &Target) -> Option<u32> {
        target.max_output_tokens().or(self.output_limit).or_else(|| target.output_limit())
    }

    /// Clients of other APIs do not know that they must name JSON. Only the conversation's opening
    /// is searched, so that every turn begins alike.
    pub fn ask_for_json(&self, chat: &mut ChatRequest) {
        if !self.needs_word_for_json
            || !matches!(chat.response_format, Some(ResponseFormat::Object))
        {
            return;
        }
        let mut opening = chat.messages.iter().take_while(|it| it.role != Role::Assistant);
        if !opening.any(|message| message.text().decode().to_ascii_lowercase().contains("json")) {
            let lead = chat.messages.iter().take_while(|it| it.role == Role::System).count();
            let line = Message::new(Role::System, vec![Text::new("Answer in JSON.").into()]);
            chat.messages.insert(lead, line);
        }
    }

    /// Lowers the effort to one that chat takes, and returns the hint that is lost, if any.
    pub(super) fn fit_effort_to_chat(&self, chat: &mut ChatRequest) -> Option<String> {
        let Reasoning::Graded { levels, .. } = self.reasoning else { return None };
        let effort = &mut chat.reasoning_effort;
        if effort.as_deref() == Some("max") {
            *effort = Some("xhigh".to_owned());
        }
        if chat.tools.is_empty() || effort.as_deref() == Some("none") {
            return None;
        }
        let lost = match self.beside_tools {
            BesideTools::Effort => effort.take(),
            BesideTools::Reasoning if levels.contains("none") => effort.replace("none".to_owned()),
            _ => None,
        };
        lost.map(|_| "reasoning_effort".to_owned())
    }
}

impl Reasoning {
    pub(super) fn allows_sampling(self, level: Option<&str>) -> bool {
        match self {
            Self::Optional | Self::Never => true,
            Self::Graded { by_default, .. } => level.map_or(!by_default, |level| level == "none"),
        }
    }
}
