//! Stand-ins for the gateway's resources in a plugin's native unit tests. They have the methods
//! of the WIT's `host` interface, and `with_…` methods that set what those return.

use std::collections::BTreeMap;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::RawValue;
use crate::{BilledCall, CacheMark, Level, ModelState};

/// Writes a line to the gateway's log; in a native test, to standard error.
pub fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

/// Has the gateway charge these calls in place of the reply's usage event. A native test has no
/// ledger, so they go to standard error.
pub fn report_billing(calls: &[BilledCall]) {
    eprintln!("Billed: {calls:?}");
}

/// Tells the gateway which tiers served the call, and what the reply says that it cost. In a native
/// test they go to standard error.
pub fn report_terms(tiers: &[String], cost_usd: Option<f64>) {
    eprintln!("Terms: {tiers:?}, {cost_usd:?}");
}

/// The APIs of a config that has only the built-in dialects.
pub fn api_names() -> Vec<String> {
    let names =
        ["chat", "completions", "embeddings", "responses", "messages", "count_tokens", "http"];
    names.map(String::from).into()
}

/// A search prepared once and run in linear time.
#[derive(Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn literal(text: &str) -> Result<Self, String> {
        Self::regex(&regex::escape(text))
    }

    /// `^` and `$` match at each line.
    pub fn regex(source: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(source).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| error.to_string())
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Where each match, or the first of its named groups that took part, starts and ends.
    pub fn find_all(&self, text: &str) -> Vec<(u32, u32)> {
        let found = self.0.captures_iter(text).filter_map(|groups| {
            self.0.capture_names().flatten().find_map(|name| groups.name(name)).or(groups.get(0))
        });
        found.filter(|it| !it.is_empty()).map(|it| (it.start() as u32, it.end() as u32)).collect()
    }
}

/// Generates a getter as the WIT has it, and a `with_…` method that sets its result.
macro_rules! settable {
    ($($(#[$doc:meta])* $getter:ident, $setter:ident: $input:ty => $output:ty;)*) => {$(
        $(#[$doc])*
        pub fn $getter(&self) -> $output {
            self.$getter.to_owned()
        }

        pub fn $setter(mut self, value: $input) -> Self {
            self.$getter = value.to_owned().into();
            self
        }
    )*};
}

/// The client's request.
#[derive(Debug, Default, Clone)]
pub struct Request {
    api: String,
    body: String,
    method: String,
    path: String,
    key: Option<String>,
    team: Option<String>,
    budget_left: Option<f64>,
    text: Option<String>,
    has_tools: bool,
    has_images: bool,
    tokens: u32,
    intent: Option<String>,
    intent_confidence: Option<f64>,
    cache_marks: Vec<CacheMark>,
    cache_key: Option<String>,
    cache_renewal: Option<u32>,
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    models: BTreeMap<String, ModelState>,
    pivot: Option<String>,
    steps: BTreeMap<String, Value>,
    /// Each target's members, and the one that holds the session.
    groups: BTreeMap<String, (Vec<String>, Option<String>)>,
}

impl Request {
    /// A POST in a client API such as `chat` or `messages`.
    pub fn new(api: &str, body: impl ToString) -> Self {
        Self::default().with_api(api).with_body(&body.to_string()).with_method("POST")
    }

    /// The body with references in place of its long texts. A native test gets the whole body.
    pub fn skeleton(&self) -> String {
        self.body()
    }

    /// The names of a target's enabled models.
    pub fn members(&self, target: &str) -> Vec<String> {
        self.groups.get(target).map(|group| group.0.clone()).unwrap_or_default()
    }

    /// The member of a target that served the request's session.
    pub fn session_replica(&self, target: &str) -> Option<String> {
        self.groups.get(target)?.1.clone()
    }

    /// A field of a workflow's step, as JSON.
    pub fn step_value(&self, step: &str, field: &str) -> Option<String> {
        self.steps.get(step)?.get(field).map(Value::to_string)
    }

    /// `fields` is an object with members such as `text` and `json`.
    pub fn with_step(mut self, step: &str, fields: Value) -> Self {
        self.steps.insert(step.into(), fields);
        self
    }

    pub fn with_group(mut self, target: &str, members: &[&str], replica: Option<&str>) -> Self {
        let members = members.iter().map(|name| name.to_string()).collect();
        self.groups.insert(target.into(), (members, replica.map(Into::into)));
        self
    }

    settable! {
        /// The request as adapters see it.
        pivot, with_pivot: &str => Option<String>;
        /// The name of the client API, such as `chat`; `http` for a path that no dialect serves.
        api, with_api: &str => String;
        /// The whole body. Prefer `json` and the searches, which copy less.
        body, with_body: &str => String;
        method, with_method: &str => String;
        path, with_path: &str => String;
        /// The name of the caller's key.
        key, with_key: &str => Option<String>;
        /// The name of the key's team.
        team, with_team: &str => Option<String>;
        /// The US dollars left in the key's budget or its team's, whichever is less.
        budget_left, with_budget_left: f64 => Option<f64>;
        /// What the person last wrote, in any client API, skipping tool results.
        text, with_text: &str => Option<String>;
        has_tools, with_tools: bool => bool;
        has_images, with_images: bool => bool;
        /// An estimate of the input tokens.
        tokens, with_tokens: u32 => u32;
        /// The `[[intents]]` entry that the text belongs to.
        intent, with_intent: &str => Option<String>;
        /// From 0 to 1: how likely the best intent is.
        intent_confidence, with_intent_confidence: f64 => Option<f64>;
        /// The marks that the gateway wants added for the provider's prompt cache.
        cache_marks, with_cache_marks: &[CacheMark] => Vec<CacheMark>;
        /// A key that is the same on every turn of the conversation.
        cache_key, with_cache_key: &str => Option<String>;
        /// The output limit of a call that only renews the provider's cache.
        cache_renewal, with_cache_renewal: u32 => Option<u32>;
    }

    /// A header by name, in any case. Credentials are absent.
    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(&name.to_lowercase()).cloned()
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_owned());
        self
    }

    /// A query parameter, percent-decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        self.query.get(name).cloned()
    }

    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        self.query.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The live state of a `model_list` entry.
    pub fn model_state(&self, name: &str) -> Option<ModelState> {
        self.models.get(name).copied()
    }

    pub fn with_model_state(mut self, name: &str, state: ModelState) -> Self {
        self.models.insert(name.to_owned(), state);
        self
    }

    /// The body's `model`.
    pub fn model(&self) -> Option<String> {
        serde_json::from_str(&self.json("/model")?).ok()
    }

    /// Whether the client asked for a stream.
    pub fn streamed(&self) -> bool {
        self.json("/stream").is_some_and(|stream| stream == "true")
    }

    /// The JSON text at an RFC 6901 pointer into the body. A negative index counts from the end.
    pub fn json(&self, pointer: &str) -> Option<String> {
        let root: &RawValue = serde_json::from_str(&self.body).ok()?;
        let found = pointer.split('/').skip(1).try_fold(root, |parent, step| {
            if let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(parent.get()) {
                let index: isize = step.parse().ok()?;
                let start = if index < 0 { elements.len() } else { 0 };
                return elements.get(start.checked_add_signed(index)?).copied();
            }
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(parent.get()).ok()?;
            members.get(&step.replace("~1", "/").replace("~0", "~")).copied()
        })?;
        Some(found.get().to_owned())
    }

    /// The number of elements or members of the array or object at `pointer`.
    pub fn json_length(&self, pointer: &str) -> Option<u32> {
        match serde_json::from_str(&self.json(pointer)?).ok()? {
            Value::Array(elements) => elements.len().try_into().ok(),
            Value::Object(members) => members.len().try_into().ok(),
            _ => None,
        }
    }

    /// Whether `part` is in what the person last wrote.
    pub fn text_contains(&self, part: &str) -> bool {
        self.text().is_some_and(|text| text.contains(part))
    }

    /// Whether `text` is in the raw body, or in any of its JSON strings once unescaped.
    pub fn body_contains(&self, text: &str) -> bool {
        Pattern::literal(text).is_ok_and(|pattern| self.body_matches(&pattern))
    }

    /// As `body_contains`, for a prepared pattern.
    pub fn body_matches(&self, pattern: &Pattern) -> bool {
        fn in_strings(value: &Value, pattern: &Pattern) -> bool {
            match value {
                Value::String(text) => pattern.is_match(text),
                Value::Array(elements) => elements.iter().any(|value| in_strings(value, pattern)),
                Value::Object(members) => members
                    .iter()
                    .any(|(key, value)| pattern.is_match(key) || in_strings(value, pattern)),
                _ => false,
            }
        }
        pattern.is_match(&self.body)
            || in_strings(&serde_json::from_str(&self.body).unwrap_or_default(), pattern)
    }
}

/// The `model_list` entry that an adapter is serving.
#[derive(Debug, Default, Clone)]
pub struct Target {
    model: String,
    path: String,
    options: String,
    facts: Option<String>,
    max_output_tokens: Option<u32>,
    context_window: Option<u32>,
    apis: Vec<String>,
    foreign_signatures: Vec<String>,
    refused: Vec<String>,
}

impl Target {
    /// An entry for the upstream's `model`, at a bare origin, with no options.
    pub fn new(model: &str) -> Self {
        Self::default().with_model(model).with_options("{}")
    }

    settable! {
        /// The upstream's id for the model.
        model, with_model: &str => String;
        /// The path of the configured endpoint, without a trailing slash.
        path, with_path: &str => String;
        /// The entry's `options`, as a JSON object.
        options, with_options: &str => String;
        max_output_tokens, with_max_output_tokens: u32 => Option<u32>;
        context_window, with_context_window: u32 => Option<u32>;
    }

    /// The catalogue's facts about the model that `T` names. It panics if they do not fit `T`.
    pub fn facts<T: DeserializeOwned + Default + 'static>(&self) -> Rc<T> {
        let parse = |facts| serde_json::from_str(facts).expect("the facts fit their type");
        Rc::new(self.facts.as_deref().map(parse).unwrap_or_default())
    }

    /// Sets the facts, as a JSON object.
    pub fn with_facts(mut self, facts: &str) -> Self {
        self.facts = Some(facts.to_owned());
        self
    }

    /// Whether the entry's `apis` lists `api`.
    pub fn speaks(&self, api: &str) -> bool {
        self.apis.iter().any(|spoken| spoken == api)
    }

    pub fn with_apis(mut self, apis: &[&str]) -> Self {
        self.apis = apis.iter().map(|api| (*api).to_owned()).collect();
        self
    }

    /// The signature as the upstream wrote it, or `None` if another issuer did.
    pub fn own_signature(&self, signature: &str) -> Option<String> {
        let foreign = self.foreign_signatures.iter().any(|foreign| foreign == signature);
        (!foreign).then(|| signature.to_owned())
    }

    pub(crate) fn offer(&self, name: &str, _value: &str) -> bool {
        !self.refused.iter().any(|refused| refused == name)
    }

    /// Has [`may_send`](Self::may_send) answer as it does once the server has refused `name`.
    pub fn with_refused(mut self, name: &str) -> Self {
        self.refused.push(name.to_owned());
        self
    }

    pub fn with_foreign_signature(mut self, signature: &str) -> Self {
        self.foreign_signatures.push(signature.to_owned());
        self
    }
}
