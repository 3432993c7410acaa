//! Google's Vertex AI: Gemini's and Anthropic's bodies, at a project's paths.

mod contents;

use agentrouter_sdk::json::Json;
use agentrouter_sdk::pivot::ChatRequest;
use agentrouter_sdk::{
    Adapter, Call, Credential, Description, Event, Failure, FailureKind, Frame, Framing, Relayed,
    Request, Target, Translation, operation_path,
};
use builtin_anthropic::Anthropic;
use builtin_anthropic::hosted::{self, Changes, Protocol, is_claude};
use builtin_gemini::Gemini;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

/// Vertex reports these as faults of the request, but the model's own maker may take it.
const LACKS: [&str; 3] =
    ["Cannot find field", "Extra inputs are not permitted", "for the `anthropic-beta` header"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vertex {
    #[serde(default)]
    auth: Auth,
    #[serde(flatten)]
    claude: Anthropic,
    #[serde(flatten)]
    gemini: Gemini,
}

/// What the model's `api_key` is.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Auth {
    #[default]
    Bearer,
    ApiKey,
}

#[derive(Default, Deserialize)]
struct Place {
    project: Option<String>,
    region: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Decoder {
    Claude(Box<<Anthropic as Adapter>::State>),
    Gemini(Box<<Gemini as Adapter>::State>),
}

agentrouter_sdk::adapter!(Vertex);

impl Adapter for Vertex {
    const READS_SKELETONS: bool = true;

    builtin_common::decode_with!(Decoder);

    fn describe(&self, target: &Target) -> Result<Description, String> {
        if target.facts::<Place>().project.is_none() {
            return Err("the model needs a `project`; set that, or GOOGLE_CLOUD_PROJECT".into());
        }
        let (relayed, method): (&[&str], _) = match is_claude(target) {
            true => (&["messages"], "rawPredict"),
            false => (&["gemini"], "generateContent"),
        };
        let mut probe = Call::new(String::new());
        self.aim(&mut probe, target, &model_id(target), method);
        Ok(Description::new(relayed, probe))
    }

    fn relay(&self, target: &Target, request: &Request) -> Result<Option<Relayed>, Failure> {
        if request.api().starts_with("gemini") {
            return self.relay_to_gemini(target, request);
        }
        let Some(mut relayed) = self.claude.relay(target, request)? else { return Ok(None) };
        let mut changes = self.aim_at_claude(&mut relayed.call, target, request.streamed());
        if request.api() == "count_tokens" {
            self.aim(&mut relayed.call, target, "count-tokens", "rawPredict");
            changes.push(("model", model_id(target).into()));
        } else {
            changes.push(("model", Json::Absent));
        }
        hosted::edit(request, &mut relayed, changes);
        Ok(Some(relayed))
    }

    fn chat(
        &self,
        target: &Target,
        request: &Request,
        chat: ChatRequest,
    ) -> Result<Translation<Decoder>, Failure> {
        if is_claude(target) {
            return hosted::adjust(
                self.claude.chat(target, request, chat)?,
                |call, body, framing, state| {
                    let changes = self.aim_at_claude(call, target, framing == Framing::Sse);
                    *body = hosted::rewrite(body, changes)?;
                    Ok(Decoder::Claude(Box::new(state)))
                },
            );
        }
        hosted::adjust(self.gemini.chat(target, request, chat)?, |call, _, framing, state| {
            let method = match framing {
                Framing::Sse => "streamGenerateContent?alt=sse",
                _ => "generateContent",
            };
            self.aim(call, target, &model_id(target), method);
            Ok(Decoder::Gemini(Box::new(state)))
        })
    }

    fn decode_error(status: u16, body: &str) -> Failure {
        let failure = Failure::from_reply(status, body);
        let is_lack = LACKS.iter().any(|phrase| failure.message.contains(phrase));
        match failure.kind {
            FailureKind::InvalidRequest if is_lack => {
                Failure { kind: FailureKind::Unsupported, ..failure }
            }
            _ => failure,
        }
    }
}

impl Vertex {
    /// Vertex has other bodies for counting tokens and for embeddings.
    fn relay_to_gemini(
        &self,
        target: &Target,
        request: &Request,
    ) -> Result<Option<Relayed>, Failure> {
        if request.api() != "gemini" {
            return Ok(None);
        }
        let Some(mut relayed) = self.gemini.relay(target, request)? else { return Ok(None) };
        let path = std::mem::take(&mut relayed.call.path);
        let method = path.rsplit(':').next().unwrap_or_default();
        self.aim(&mut relayed.call, target, &model_id(target), method);
        relayed.edits.extend(contents::fit_roles(request));
        Ok(Some(relayed))
    }

    fn aim(&self, call: &mut Call, target: &Target, model: &str, method: &str) {
        let (place, endpoint) = (target.facts::<Place>(), target.path());
        let base = endpoint.split("/projects/").next().unwrap_or_default();
        let operation = format!(
            "/projects/{}/locations/{}/publishers/{}/models/{}:{method}",
            place.project.as_deref().unwrap_or_default(),
            place.region.as_deref().unwrap_or("global"),
            if is_claude(target) { "anthropic" } else { "google" },
            utf8_percent_encode(model, ESCAPED),
        );
        call.path = operation_path(base, "/v1", &[], &operation);
        call.credential = match self.auth {
            Auth::Bearer => Credential::Bearer,
            Auth::ApiKey => Credential::Header("x-goog-api-key".to_owned()),
        };
    }

    /// Unlike Bedrock, Vertex reads the betas from their header.
    fn aim_at_claude(&self, call: &mut Call, target: &Target, streams: bool) -> Changes {
        self.aim(
            call,
            target,
            &model_id(target),
            if streams { "streamRawPredict" } else { "rawPredict" },
        );
        let Protocol { version, betas } = Protocol::take(target, call);
        if !betas.is_empty() {
            call.headers.push(("anthropic-beta".to_owned(), betas.join(",")));
        }
        vec![("anthropic_version", version.into())]
    }
}

/// Google's listings put the publisher before an id, and users copy it from there.
fn model_id(target: &Target) -> String {
    target.model().rsplit('/').next().unwrap_or_default().to_owned()
}

impl Decoder {
    fn reply(self, body: &str, events: &mut Vec<Event>) -> Result<(), Failure> {
        match self {
            Self::Claude(state) => Anthropic::decode_reply(*state, body, events),
            Self::Gemini(state) => Gemini::decode_reply(*state, body, events),
        }
    }

    fn frame(&mut self, frame: &Frame, events: &mut Vec<Event>) -> Result<(), Failure> {
        match self {
            Self::Claude(state) => Anthropic::decode_frame(state, frame, events),
            Self::Gemini(state) => Gemini::decode_frame(state, frame, events),
        }
    }
}
