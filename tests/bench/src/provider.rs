//! The upstreams that the mock plays.

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    OpenAi,
    /// OpenAI, through its Responses API alone.
    Responses,
    Anthropic,
    Azure,
    /// Claude on Bedrock, with signed calls. This and the next always stream.
    Bedrock,
    /// Another model on Bedrock.
    Converse,
    /// Claude on Vertex.
    Vertex,
    VertexGemini,
    DeepSeek,
    Gemini,
    Ollama,
    Qwen,
    Codex,
    /// Any service, unread. The mock answers as OpenAI does.
    Http,
    /// No upstream at all.
    Echo,
}

impl Provider {
    /// The lines of a `[[model_list]]` entry that choose it.
    pub fn config(self) -> &'static str {
        match self {
            Self::OpenAi => "model_type = 'openai'",
            Self::Responses => "model_type = 'openai'\napis = ['responses']",
            Self::Anthropic => "model_type = 'anthropic'",
            Self::Azure => "model_type = 'azure'",
            Self::Bedrock | Self::Converse => {
                "model_type = 'bedrock'\ncloud = 'aws'\nregion = 'eu-central-1'"
            }
            Self::Vertex | Self::VertexGemini => "model_type = 'vertex'\nproject = 'example'",
            Self::DeepSeek => "model_type = 'deepseek'",
            Self::Gemini => "model_type = 'gemini'",
            Self::Ollama => "model_type = 'ollama'",
            Self::Qwen => "model_type = 'qwen'",
            Self::Codex => "model_type = 'codex'",
            Self::Http => "model_type = 'http'",
            Self::Echo => "model_type = 'echo'",
        }
    }

    /// The adapters for clouds choose an API by the model's id.
    pub fn model(self) -> Option<&'static str> {
        match self {
            Self::Bedrock => Some("eu.anthropic.claude-sonnet-4-6"),
            Self::Vertex => Some("claude-sonnet-4-6"),
            _ => None,
        }
    }

    /// Where the tests' mock plays it. Its chat and Messages are not used: they stream whole
    /// words, and a tool call in three pieces.
    pub fn conversation_path(self) -> Option<&'static str> {
        Some(match self {
            Self::OpenAi | Self::Anthropic | Self::Vertex | Self::Http | Self::Echo => return None,
            Self::Responses => "/v1/responses",
            Self::Azure => "/openai/v1/chat/completions",
            Self::DeepSeek => "/deepseek/chat/completions",
            Self::Bedrock => "/model/coder/invoke-with-response-stream",
            Self::Converse => "/model/coder/converse-stream",
            Self::Gemini | Self::VertexGemini => "/v1beta/models/coder:generateContent",
            Self::Ollama => "/api/chat",
            Self::Qwen => "/api/v1/services/aigc/text-generation/generation",
            Self::Codex => "/v1/completions",
        })
    }

    pub fn embeddings_path(self) -> &'static str {
        match self {
            Self::Gemini => "/v1beta/models/coder:batchEmbedContents",
            Self::Ollama => "/api/embed",
            _ => "/v1/embeddings",
        }
    }
}
