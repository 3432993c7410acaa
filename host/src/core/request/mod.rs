//! A client's request, once received. Stages and plugins share it and only read it.

mod cache_plan;
pub mod estimate;
mod pivot;
mod search;
mod skeleton;
mod transcript;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{HeaderName, HeaderValue, header};
use tokio::sync::OnceCell;

pub use cache_plan::CachePlan;
pub use estimate::{expected_usage, rough_input_tokens};
pub use pivot::Pivot;
pub use search::{Pattern, PatternIndex};
pub use transcript::json_list;

use crate::core::api::{Api, Pointer};
use crate::core::classification::Classification;
use crate::core::error::{Error, Kind, Result};
use crate::core::wit::host::ModelState;
use crate::core::wit::translating::Decoded;
use crate::wire::{Document, Node, splice};

/// A longer body fills most of its buffer, so copying it would free little.
const MAX_COPIED_BYTES: usize = 4096;

/// The parts of the gateway that a request needs in order to answer questions about itself.
pub trait Environment: Send + Sync {
    fn api_of(&self, head: &Parts) -> Api;

    /// Has the request's dialect translate it.
    fn decode<'a>(&'a self, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Decoded>>;

    /// A model's state, as the caller of `request` finds it.
    fn model_state(&self, name: &str, request: &Request) -> Option<ModelState>;

    /// The names of a target's enabled models.
    fn members(&self, target: &str) -> Vec<String>;
}

/// What conditions and plugins may know of the caller's key.
pub trait KeyView: Send + Sync {
    fn name(&self) -> &Arc<str>;

    /// The name under which limits, breakers and queues know the key.
    fn account_name(&self) -> &Arc<str> {
        self.name()
    }

    fn team(&self) -> Option<&str>;

    /// The dollars that it may still spend: the less of what its own budget and its team's leave.
    fn budget_left(&self) -> Option<f64>;
}

/// Works out the intent of a request's text.
type Classify = Box<dyn Fn(String) -> BoxFuture<'static, Option<Classification>> + Send + Sync>;

/// Finds the member of a target that served a request's session.
type FindReplica = Box<dyn Fn(String) -> BoxFuture<'static, Option<String>> + Send + Sync>;

pub struct Request {
    pub api: Api,
    pub head: Parts,
    /// The body, decompressed.
    pub body: Bytes,
    /// Always present for the model APIs.
    pub json: Option<Arc<Document>>,
    /// The caller's key as it was when the request came, even if it is revoked meanwhile.
    pub key: Option<Arc<dyn KeyView>>,
    pub environment: Arc<dyn Environment>,
    pivot: OnceCell<Result<Box<Pivot>>>,
    body_as_pivot: OnceLock<Option<Pivot>>,
    latest_turn: OnceCell<Option<Arc<Self>>>,
    classify: OnceLock<Classify>,
    find_replica: OnceLock<FindReplica>,
    classification: OnceCell<Option<Box<Classification>>>,
    /// The body's strings, for all its searches.
    unescaped: OnceLock<Vec<u8>>,
    hides_ascii: OnceLock<bool>,
    streamed: OnceLock<bool>,
}

/// Headers that plugins never see and upstreams never get.
pub fn is_credential(name: &HeaderName) -> bool {
    [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE].contains(name)
        || matches!(name.as_str(), "x-api-key" | "api-key" | "x-goog-api-key")
}

/// The failure of a model whose reply has status 200 and nothing that is an answer.
pub fn no_answer() -> Error {
    Error::upstream(Kind::Unavailable, "sent a reply with no answer in it")
}

impl Request {
    pub fn new(
        head: Parts,
        body: Bytes,
        json: Option<Document>,
        key: Option<Arc<dyn KeyView>>,
        environment: Arc<dyn Environment>,
    ) -> Self {
        Self {
            api: environment.api_of(&head),
            head,
            body,
            json: json.map(Arc::new),
            key,
            environment,
            pivot: OnceCell::new(),
            body_as_pivot: OnceLock::new(),
            latest_turn: OnceCell::new(),
            classify: OnceLock::new(),
            find_replica: OnceLock::new(),
            classification: OnceCell::new(),
            unescaped: OnceLock::new(),
            hides_ascii: OnceLock::new(),
            streamed: OnceLock::new(),
        }
    }

    /// A request whose body the gateway has put together.
    pub fn composed(
        head: Parts,
        body: impl Into<Bytes>,
        key: Option<Arc<dyn KeyView>>,
        environment: Arc<dyn Environment>,
    ) -> Result<Arc<Self>> {
        let body: Bytes = body.into();
        let json = Document::parse(body.clone())
            .map_err(|why| Error::new(Kind::Refused, format!("The request {}.", why.0)))?;
        Ok(Arc::new(Self::new(head, body, Some(json), key, environment)))
    }

    pub fn key_name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &**key.name())
    }

    pub fn team(&self) -> Option<&str> {
        self.key.as_ref()?.team()
    }

    /// The same request with values replaced or, where there is no new JSON, removed.
    pub fn edited(&self, edits: &[(&str, Option<&str>)]) -> Result<Arc<Self>> {
        let json = self.json.as_ref().ok_or_else(|| "it is not JSON".to_owned());
        let body = json.and_then(|json| splice(json, edits.iter().copied()));
        let body = body.map_err(|why| {
            Error::new(Kind::Refused, format!("The request cannot be edited: {why}."))
        })?;
        self.derive(self.head.clone(), body)
    }

    /// Another request of the same caller's.
    pub fn derive(&self, head: Parts, body: impl Into<Bytes>) -> Result<Arc<Self>> {
        Self::composed(head, body, self.key.clone(), self.environment.clone())
    }

    /// The same request, asking for a whole reply if its API has a way to.
    pub fn unstreamed(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.api.streams_at(&self.head.uri) {
            let mut head = self.head.clone();
            head.uri = self.api.base_uri(&head.uri);
            return self.derive(head, self.body.clone());
        }
        let stream = self.api.stream.as_ref().filter(|_| self.streamed());
        let Some((stream, flag)) = stream.and_then(|it| Some((it, it.flag.as_deref()?))) else {
            return Ok(self.clone());
        };
        // Servers refuse a stream's options, the object around its usage flag, without the stream.
        let options = stream.usage_flag.iter().map(|flag| {
            (flag.rsplit_once('/').map(|it| it.0).filter(|it| !it.is_empty()).unwrap_or(flag), None)
        });
        self.edited(
            &options.chain([(flag, stream.by_default.then_some("false"))]).collect::<Vec<_>>(),
        )
    }

    /// Copies the parts that lie in the connection's buffer, which is mostly empty space and would
    /// otherwise be kept for as long as the request is.
    pub fn detach_from_buffer(&mut self) {
        let Parts { uri, headers, .. } = &mut self.head;
        if let Ok(copy) = uri.to_string().parse() {
            *uri = copy;
        }
        for value in headers.values_mut() {
            *value = HeaderValue::from_bytes(value.as_bytes()).expect("it was a value");
        }
        if self.body.len() <= MAX_COPIED_BYTES
            && let Some(json) = self.json.as_mut().and_then(Arc::get_mut)
        {
            self.body = json.copy_body();
        }
    }

    pub fn path(&self) -> &str {
        self.api.canonical_path().unwrap_or_else(|| self.head.uri.path())
    }

    /// A header that plugins may see, with repeats joined.
    pub fn header(&self, name: &str) -> Option<String> {
        let is_named =
            |other: &HeaderName| other.as_str().eq_ignore_ascii_case(name) && !is_credential(other);
        let values = self.head.headers.iter().filter(|(name, _)| is_named(name));
        values
            .map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into_owned())
            .reduce(|all, next| all + ", " + &next)
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// A member of the body.
    pub fn field(&self, name: &str) -> Option<Node<'_>> {
        self.json.as_ref()?.get(name)
    }

    pub fn pointer(&self, pointer: &str) -> Option<Node<'_>> {
        self.json.as_ref()?.pointer(pointer)
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        self.api.model(&self.head.uri, self.json.as_deref())
    }

    pub fn streamed(&self) -> bool {
        *self.streamed.get_or_init(|| {
            self.api
                .stream
                .as_ref()
                .is_some_and(|stream| self.flag(&stream.flag, stream.by_default))
                || self.api.streams_at(&self.head.uri)
        })
    }

    /// Whether the member at `pointer` is anything but false, or `default` if it is not given.
    pub fn flag(&self, pointer: &Option<Pointer>, default: bool) -> bool {
        self.given(pointer).map_or(default, |value| value.raw() != "false")
    }

    pub fn is_set(&self, pointer: &str) -> bool {
        self.pointer(pointer).is_some_and(|value| !matches!(value.raw(), "null" | "false"))
    }

    /// The member at `pointer`, if the API has one and it is not null.
    pub fn given(&self, pointer: &Option<Pointer>) -> Option<Node<'_>> {
        self.pointer(pointer.as_ref()?).filter(|value| !value.is_null())
    }

    /// Whether a server of its API would store the reply.
    pub fn is_stored(&self) -> bool {
        self.flag(&self.api.stored.flag, self.api.stored.by_default)
    }

    /// Whether it reads or changes a conversation or a job that an upstream holds.
    pub fn uses_upstream_state(&self) -> bool {
        self.api.stored.state.iter().any(|pointer| self.is_set(pointer))
    }

    /// The output limit that the client asked for.
    pub fn max_tokens(&self) -> Option<u32> {
        let mut pointers = self.api.request.output_limit.iter();
        pointers.find_map(|pointer| self.pointer(pointer)?.as_f64()).map(|limit| limit as u32)
    }

    /// How many answers it asks for.
    pub fn choices(&self) -> usize {
        let fields = &self.api.request;
        let each = self.given(&fields.choices).and_then(Node::as_f64).map_or(1, |n| n as usize);
        // A list of numbers is one prompt, given as tokens.
        let is_list = |prompt: &Node| prompt.at(0).is_some_and(|first| first.as_f64().is_none());
        let prompts = self.given(&fields.prompts).filter(is_list).and_then(Node::count);
        each.saturating_mul(prompts.unwrap_or(1))
    }

    /// Fails unless a reply with no output, which ended in the ordinary way, can be right.
    pub async fn check_empty_answer(self: &Arc<Self>) -> Result<()> {
        match self.pivot().await.is_ok_and(|pivot| !pivot.may_go_unanswered()) {
            true => Err(no_answer()),
            false => Ok(()),
        }
    }

    pub fn find_replica_with(&self, find: FindReplica) {
        _ = self.find_replica.set(find);
    }

    pub async fn session_replica(&self, target: String) -> Option<String> {
        self.find_replica.get()?(target).await
    }

    pub fn classify_with(&self, classify: Classify) {
        _ = self.classify.set(classify);
    }

    /// The decision on its intent, made at most once. None without intents or without text.
    pub async fn classification(&self, pivot: &Pivot) -> Option<&Classification> {
        let classify = self.classify.get()?;
        let decide = || async {
            classify(pivot.text().filter(|text| !text.trim().is_empty())?).await.map(Box::new)
        };
        self.classification.get_or_init(decide).await.as_deref()
    }

    /// The body as a pivot, if its API says that it is one. This serves only for reading facts.
    pub fn body_as_pivot(&self) -> Option<&Pivot> {
        let as_it_stands = || {
            let decoded = Decoded {
                pivot: None,
                untranslatable: None,
                dropped: Vec::new(),
                state: String::new(),
            };
            self.api.body_is_pivot.then(|| Pivot::new(self, decoded).ok())?
        };
        self.body_as_pivot.get_or_init(as_it_stands).as_ref()
    }

    /// A request whose pivot has the same text as this one's, and is quicker to make if possible.
    pub async fn with_same_text(self: &Arc<Self>) -> &Arc<Self> {
        let excerpt = async || {
            let turn = self.decoded_pivot().is_none().then(|| self.latest_turn())??;
            let has_text = turn.pivot().await.is_ok_and(Pivot::has_text);
            has_text.then_some(turn)
        };
        self.latest_turn.get_or_init(excerpt).await.as_ref().unwrap_or(self)
    }

    /// The pivot, if the dialect has made it already.
    pub fn decoded_pivot(&self) -> Option<&Pivot> {
        self.pivot.get()?.as_deref().ok()
    }

    /// Why the dialect could not decode the request, if it has been asked to.
    pub fn decoding_error(&self) -> Option<&Error> {
        self.pivot.get()?.as_ref().err()
    }

    /// The request as adapters see it, translated at most once.
    pub async fn pivot(self: &Arc<Self>) -> Result<&Pivot> {
        let decode = async || Pivot::new(self, self.environment.decode(self).await?).map(Box::new);
        self.pivot.get_or_init(decode).await.as_deref().map_err(Clone::clone)
    }
}
