//! The settings that point a client at this gateway, for `agentrouter connect` and the console.

use std::fmt::Display;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::{Config, Directory, Model, WorkflowStep, did_you_mean};
use crate::upstream::LocalServers;

#[derive(Clone, Copy, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// Codex CLI, as TOML for ~/.codex/config.toml
    Codex,
    /// Claude Code, as shell variables
    Claude,
    /// opencode, as JSON for opencode.json
    Opencode,
    /// aider, as shell variables
    Aider,
    /// Qwen Code, as JSON for ~/.qwen/settings.json
    Qwen,
    /// Gemini CLI and Google's SDKs, as shell variables
    Gemini,
    /// The OpenAI SDKs and tools built on them, as shell variables
    Openai,
}

/// The variable in which the user keeps their key. The config may hold only its hash.
const KEY_VARIABLE: &str = "AGENTROUTER_API_KEY";

/// opencode takes a window only together with an output limit. This is the most that it asks for.
const OPENCODE_OUTPUT_TOKENS: u32 = 32_000;

pub struct Settings<'a> {
    origin: &'a str,
    model: &'a str,
    /// The smallest window among the target's models, since any of them may serve a turn.
    pub context_window: Option<u32>,
    max_output_tokens: Option<u32>,
    needs_key: bool,
    /// Whether any of its models may read images.
    may_see: bool,
}

/// `routing.default_model`, or else the first target.
pub fn default_model(config: &Config) -> Option<&str> {
    (config.routing.default_model.as_deref())
        .or_else(|| config.model_list.iter().find(|model| model.enabled).map(Model::group))
        .or_else(|| config.aliases.keys().map(String::as_str).find(|it| !it.contains('*')))
}

/// The URL of the clients' port, if that is reached at `address`.
pub fn origin(config: &Config, address: impl Display) -> String {
    format!("{}://{address}", if config.server.tls.is_some() { "https" } else { "http" })
}

impl<'a> Settings<'a> {
    pub fn new(
        config: &Config,
        servers: &LocalServers,
        origin: &'a str,
        needs_key: bool,
        model: &'a str,
    ) -> Result<Self> {
        let enabled = || config.model_list.iter().filter(|model| model.enabled);
        let mut members = members_of(config, &Directory::new(config), model);
        for member in &mut members {
            if let Some(server) = servers.of(member) {
                server.describe(member);
            }
        }
        if members.is_empty() {
            let names = enabled().flat_map(|member| [member.group(), &member.name]);
            let workflows = config.workflows.iter().map(|workflow| workflow.name.as_str());
            let suggestion = did_you_mean(model, names.chain(workflows));
            bail!(
                "there is no enabled model, group or workflow `{model}`{}",
                suggestion.map(|help| format!(": {help}")).unwrap_or_default()
            );
        }
        Ok(Self {
            origin: origin.trim_end_matches('/'),
            model,
            context_window: members.iter().filter_map(|member| member.context_window).min(),
            max_output_tokens: members.iter().filter_map(|member| member.max_output_tokens).min(),
            needs_key,
            may_see: members.iter().any(|member| member.supports.vision != Some(false)),
        })
    }

    /// `small` is the target for side tasks, in the clients that have a setting for those.
    pub fn text(&self, client: Client, small: &Self) -> String {
        let lines = match client {
            Client::Opencode => return format!("{:#}", self.opencode(small)),
            Client::Qwen => return format!("{:#}", self.qwen(small)),
            Client::Aider => self.aider(small),
            Client::Codex => self.codex(),
            Client::Claude => self.claude(small),
            Client::Gemini => self.gemini(),
            Client::Openai => self.openai(),
        };
        Vec::from_iter(lines.into_iter().flatten()).join("\n")
    }

    fn codex(&self) -> Vec<Option<String>> {
        let set = |key: &str, value: &str| Some(format!("{key} = {}", toml::Value::from(value)));
        vec![
            Some("# Put this at the top of ~/.codex/config.toml.".to_owned()),
            set("model", self.model),
            set("model_provider", "agentrouter"),
            self.context_window.map(|window| format!("model_context_window = {window}")),
            Some("\n[model_providers.agentrouter]".to_owned()),
            set("name", "AgentRouter"),
            set("base_url", &format!("{}/v1", self.origin)),
            set("wire_api", "responses"),
            set("env_key", KEY_VARIABLE).filter(|_| self.needs_key),
        ]
    }

    fn claude(&self, small: &Self) -> Vec<Option<String>> {
        // Claude Code also calls on its larger models by these names.
        let models =
            ["ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL"];
        let mut lines = vec![
            export("ANTHROPIC_BASE_URL", self.origin),
            self.export_key("ANTHROPIC_AUTH_TOKEN"),
        ];
        lines.extend(models.map(|name| export(name, self.model)));
        lines.push(export("ANTHROPIC_DEFAULT_HAIKU_MODEL", small.model));
        let limits = [
            ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", self.context_window),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", self.max_output_tokens),
        ];
        lines.extend(limits.map(|(name, limit)| export(name, &limit?.to_string())));
        lines
    }

    fn opencode(&self, small: &Self) -> Value {
        let key = if self.needs_key { &format!("{{env:{KEY_VARIABLE}}}") } else { "none" };
        let mut models = json!({});
        for target in [small, self] {
            // opencode withholds images from a model that does not declare them.
            let input = if target.may_see { vec!["text", "image", "pdf"] } else { vec!["text"] };
            let mut model = json!({ "modalities": { "input": input, "output": ["text"] } });
            if let Some(window) = target.context_window {
                // It compacts once less than the output limit is left of the window.
                let output = target.max_output_tokens.unwrap_or(OPENCODE_OUTPUT_TOKENS);
                model["limit"] = json!({ "context": window, "output": output.min(window / 4) });
            }
            models[target.model] = model;
        }
        json!({
            "model": format!("agentrouter/{}", self.model),
            "small_model": format!("agentrouter/{}", small.model),
            "provider": { "agentrouter": {
                "name": "AgentRouter",
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": format!("{}/v1", self.origin), "apiKey": key },
                "models": models,
            } },
        })
    }

    fn qwen(&self, small: &Self) -> Value {
        let entry = |target: &Self| {
            // Servers of the chat API take images only from the user, and not from a tool.
            let mut config =
                json!({ "modalities": { "image": target.may_see }, "splitToolMedia": true });
            if let Some(window) = target.context_window {
                config["contextWindowSize"] = window.into();
            }
            let url = format!("{}/v1", self.origin);
            json!({ "id": target.model, "baseUrl": url, "envKey": KEY_VARIABLE, "generationConfig": config })
        };
        let mut models = vec![entry(self), entry(small)];
        models.dedup();
        let mut settings = json!({
            "security": { "auth": { "selectedType": "openai" } },
            "model": { "name": self.model },
            "modelProviders": { "openai": models },
        });
        if small.model != self.model {
            settings["fastModel"] = small.model.into();
        }
        if !self.needs_key {
            settings["env"] = json!({ KEY_VARIABLE: "none" });
        }
        settings
    }

    fn aider(&self, small: &Self) -> Vec<Option<String>> {
        // aider summarises its history at this share of the window, for a model that it knows.
        let history = self.context_window.map(|window| (window / 16).clamp(1024, 8192));
        vec![
            export("AIDER_OPENAI_API_BASE", &format!("{}/v1", self.origin)),
            self.export_key("AIDER_OPENAI_API_KEY"),
            export("AIDER_MODEL", &format!("openai/{}", self.model)),
            export("AIDER_WEAK_MODEL", &format!("openai/{}", small.model)),
            export("AIDER_SHOW_MODEL_WARNINGS", "false"),
            history.and_then(|it| export("AIDER_MAX_CHAT_HISTORY_TOKENS", &it.to_string())),
        ]
    }

    fn gemini(&self) -> Vec<Option<String>> {
        vec![
            Some("# When Gemini CLI asks how to sign in, choose the API key.".to_owned()),
            export("GOOGLE_GEMINI_BASE_URL", self.origin),
            self.export_key("GEMINI_API_KEY"),
            export("GEMINI_MODEL", self.model),
        ]
    }

    fn openai(&self) -> Vec<Option<String>> {
        vec![
            export("OPENAI_BASE_URL", &format!("{}/v1", self.origin)),
            self.export_key("OPENAI_API_KEY"),
            export("OPENAI_MODEL", self.model),
            self.context_window.map(|window| format!("# The context window is {window} tokens.")),
        ]
    }

    /// These clients insist on a key even where the gateway does not.
    fn export_key(&self, name: &str) -> Option<String> {
        match self.needs_key {
            true => Some(format!("export {name}=\"${{{KEY_VARIABLE}:?set it to your key}}\"")),
            false => export(name, "none"),
        }
    }
}

/// The enabled models of a target, or of an alias's first one. A workflow's steps hold no workflow.
fn members_of(config: &Config, directory: &Directory, name: &str) -> Vec<Model> {
    let Some(name) = directory.resolve(name).into_iter().next() else { return Vec::new() };
    if let Some(workflow) = config.workflows.iter().find(|workflow| workflow.name == name) {
        let asked = workflow.steps.iter().flat_map(WorkflowStep::asked);
        return asked.flat_map(|name| members_of(config, directory, name)).collect();
    }
    let members: Vec<Model> = match directory.provider(&name).filter(|_| !directory.is_entry(&name))
    {
        Some((position, id)) => {
            let provider = &config.providers[position];
            (0..provider.replicas.len()).map(|at| provider.model(at, id, &config.catalog)).collect()
        }
        None => {
            let entries = || config.model_list.iter();
            let is_group = entries().any(|entry| entry.enabled && entry.group() == name);
            let named = entries().filter(|it| name == if is_group { it.group() } else { &it.name });
            named.cloned().collect()
        }
    };
    members.into_iter().filter(|member| member.enabled).collect()
}

fn export(name: &str, value: &str) -> Option<String> {
    Some(format!("export {name}='{}'", value.replace('\'', r"'\''")))
}
