use serde::Deserialize;

/// Where OpenAI-like servers differ. The default suits vLLM, llama.cpp and most hosted ones.
#[derive(Debug, Default, Clone, Copy)]
pub struct Rules {
    pub limit_field: LimitField,
    /// A request with more stop strings than this is refused as unsupported.
    pub max_stops: Option<usize>,
    pub reasoning: Reasoning,
    pub replay: Replay,
    /// System messages may follow other turns. If not, they become user text: many chat
    /// templates take only one, at the start.
    pub system_anywhere: bool,
    /// `content` is always a string, and images and files are refused as unsupported.
    pub text_only: bool,
    /// Further request fields that go up as they are.
    pub extra_fields: &'static [&'static str],
}

/// The name of a chat request's output limit.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    /// The only name that works, so relayed requests are changed to it too.
    MaxTokens,
    /// Likewise.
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

/// What a model makes of `reasoning_effort`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Reasoning {
    /// It takes `none`, `low`, `medium` and `high`, or ignores the field.
    #[default]
    Optional,
    /// It refuses the field.
    Never,
    /// It takes `low`, `medium` and `high`, and refuses sampling settings.
    Always,
    /// It takes any level, and refuses sampling settings unless the level is `none`.
    Graded,
}

/// Which assistant turns carry their reasoning back in `reasoning_content`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Never,
    /// Those that called tools: thinking models pick up from there.
    #[default]
    ToolTurns,
    /// All, with an empty string where the client kept none.
    Always,
}

impl Rules {
    /// What OpenAI's service asks of every model.
    pub const OPENAI: Self = Self {
        limit_field: LimitField::PreferOlder,
        max_stops: Some(4),
        reasoning: Reasoning::Optional,
        replay: Replay::Never,
        system_anywhere: true,
        text_only: false,
        extra_fields: &["prompt_cache_key", "safety_identifier"],
    };

    /// The rules for one of OpenAI's own models, known by its id; `None` for any other.
    pub fn of_openai_model(id: &str) -> Option<Self> {
        let id = id.strip_prefix("ft:").unwrap_or(id);
        let reasoning = match id.as_bytes() {
            [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..] => Reasoning::Always,
            [b'g', b'p', b't', b'-', b'3' | b'4', ..] => Reasoning::Never,
            [b'g', b'p', b't', b'-', b'5'..=b'9', ..] => Reasoning::Graded,
            _ if id.starts_with("chatgpt-") => Reasoning::Never,
            _ => return None,
        };
        let limit_field = match reasoning {
            Reasoning::Never => LimitField::PreferOlder,
            _ => LimitField::MaxCompletionTokens,
        };
        Some(Self { limit_field, reasoning, ..Self::OPENAI })
    }
}

impl Reasoning {
    /// The nearest level that the model takes.
    pub(super) fn level(self, effort: String) -> Option<String> {
        match (self, effort.as_str()) {
            (Self::Never, _) => None,
            (Self::Graded, _) => Some(effort),
            (Self::Always, "none") | (_, "minimal") => Some("low".to_owned()),
            (_, "xhigh" | "max") => Some("high".to_owned()),
            _ => Some(effort),
        }
    }

    pub(super) fn allows_sampling(self, level: Option<&str>) -> bool {
        matches!((self, level), (Self::Optional | Self::Never, _) | (Self::Graded, Some("none")))
    }
}
