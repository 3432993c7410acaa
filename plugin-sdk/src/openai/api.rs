use crate::{Call, Description, Target, operation_path};

/// An API that an OpenAI-like server may speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Completions,
    Embeddings,
    /// With its token counting and its compaction.
    Responses,
    /// Anthropic's Messages, which several such servers offer too, and its token counting.
    Messages,
    /// Cohere's and Jina's way to rank documents, which is only ever relayed.
    Rerank,
}

impl Api {
    /// Chat comes before completions, because `/chat/completions` also ends in `/completions`.
    pub const ALL: [Self; 6] = [
        Self::Chat,
        Self::Completions,
        Self::Embeddings,
        Self::Responses,
        Self::Messages,
        Self::Rerank,
    ];

    /// Reads [`Request::api`](crate::Request::api).
    pub fn named(name: &str) -> Option<Self> {
        let name = match name {
            "count_tokens" => Self::Messages.name(),
            "compact" | "input_tokens" => Self::Responses.name(),
            name => name,
        };
        Self::ALL.into_iter().find(|api| api.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Completions => "completions",
            Self::Embeddings => "embeddings",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::Rerank => "rerank",
        }
    }

    /// The path below the base URL.
    pub fn operation(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completions => "/completions",
            Self::Embeddings => "/embeddings",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
            Self::Rerank => "/rerank",
        }
    }

    /// The path on an endpoint given as an origin, a base URL or any operation's URL.
    pub fn path(self, target: &Target) -> String {
        operation_path(&target.path(), "/v1", &Self::ALL.map(Self::operation), self.operation())
    }

    /// `endpoint` without the operation that it may end in.
    pub fn base_of(endpoint: &str) -> &str {
        Self::ALL.iter().find_map(|api| endpoint.strip_suffix(api.operation())).unwrap_or(endpoint)
    }

    /// Describes an adapter, probing the first of its APIs that the target speaks.
    pub fn describe(
        target: &Target,
        default: &[Self],
        optional: &[Self],
        call: impl FnOnce(Self) -> Call,
    ) -> Description {
        let spoken = default.iter().chain(optional).find(|api| target.speaks(api.name()));
        let probe = call(*spoken.or(default.first()).unwrap_or(&Self::Chat));
        let optional_apis = optional.iter().map(|api| api.name().to_owned()).collect();
        let default: Vec<_> = default.iter().map(|api| api.name()).collect();
        Description { optional_apis, ..Description::new(&default, probe) }
    }
}
