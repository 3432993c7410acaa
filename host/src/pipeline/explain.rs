//! Taking a request through the pipeline's own stages, up to the point of sending it. Nothing is
//! called, charged, stored or counted, and no limit is consulted.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::authenticate::authenticate;
use super::local_request::LocalRequest;
use super::receive::{Unread, receive};
use super::screen;
use crate::access::{Caller, LOCAL, presented_tokens};
use crate::config::HIDDEN;
use crate::core::error::Result;
use crate::core::request::Request;
use crate::core::wit::adapting::Translation;
use crate::dispatch::{Caching, Candidates, Exchange, Filtered, Job, Outgoing, json_headers};
use crate::features::{Features, intent, session, workflow};
use crate::gateway::{Gateway, Generation};
use crate::plugin::Offers;
use crate::routing::RuleTrial;
use crate::telemetry::{SpanDetail, new_span_id};
use crate::upstream::Model;

const SHOWN_CHARACTERS: usize = 200;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub rule: Option<String>,
    pub target: Option<String>,
    pub fallbacks: Vec<String>,
    /// The entry that would be tried first.
    pub model: Option<String>,
    /// What chose the target.
    pub reason: Option<&'static str>,
    /// What conditions see of the request.
    pub request: BTreeMap<&'static str, Value>,
    /// The classification, if a rule asked for it.
    pub intent: Option<Value>,
    pub rules: Vec<RuleTrial>,
    pub candidates: Vec<CandidateReport>,
    /// If the target is a workflow, the steps that would run.
    pub steps: Vec<String>,
    /// The filters that would run on the call.
    pub filters: Vec<FilterReport>,
    /// The call that would be made, if any.
    pub upstream: Option<Upstream>,
    /// What the client would get in place of an answer.
    pub error: Option<Refusal>,
}

#[derive(Serialize)]
pub struct CandidateReport {
    pub model: String,
    pub target: String,
    pub state: &'static str,
    pub why_not: Option<String>,
}

#[derive(Serialize)]
pub struct FilterReport {
    pub name: &'static str,
    pub outcome: &'static str,
    pub counts: BTreeMap<String, u32>,
}

#[derive(Serialize)]
pub struct Upstream {
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    /// The body as JSON, or as a string if it is not JSON.
    pub body: Box<RawValue>,
    pub dropped: Vec<String>,
}

#[derive(Serialize)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

pub async fn explain(gateway: Arc<Gateway>, request: LocalRequest) -> Explanation {
    let Generation { snapshot, features, .. } = &*gateway.generation();
    let exchange = Exchange::dry_run(snapshot.clone(), &request.head);
    let mut explained = Explanation::default();
    if let Err(error) = dry_run(&gateway, features, &exchange, request, &mut explained).await {
        let message = [Some(error.message.as_str()), error.cause.as_deref()];
        let message = message.into_iter().flatten().collect::<Vec<_>>().join(" ");
        explained.error =
            Some(Refusal { status: error.status.as_u16(), message: scrub(&exchange, &message) });
    }
    explained.intent = exchange.note(|record| {
        record.spans.iter().find_map(|span| match &span.detail {
            SpanDetail::Intent(classification) => Some(classification.grounds()),
            _ => None,
        })
    });
    explained.filters = exchange.note(|record| {
        let reports = record.spans.iter().filter_map(|span| {
            let SpanDetail::Filter(run) = &span.detail else { return None };
            let (name, counts) = (run.name.as_str(), run.counts.iter().cloned().collect());
            Some(FilterReport { name, outcome: span.outcome(), counts })
        });
        reports.collect()
    });
    explained
}

async fn dry_run(
    gateway: &Gateway,
    features: &Features,
    exchange: &Arc<Exchange>,
    LocalRequest { mut head, body }: LocalRequest,
    explained: &mut Explanation,
) -> Result<()> {
    let snapshot = &exchange.snapshot;
    // An operator who names no key is asking about the rules, and not for a 401.
    if presented_tokens(&head.headers).next().is_none() {
        head.extensions.get_or_insert(Caller::local(None));
    }
    head.extensions.insert(crate::plugin::DryRun);
    let caller = authenticate(gateway, snapshot, LOCAL, &head).await?;
    let screened = screen::screen(gateway, exchange, &head)?;
    let is_stored = session::Asked::of(&features.sessions, exchange, &head, &caller).is_some();
    if is_stored || screened.or(screen::models(exchange, &head, &caller)?).is_some() {
        explained.reason = Some("the gateway answers this itself");
        return Ok(());
    }
    let (request, _resources) = receive(snapshot, head, Unread::given(body), &caller).await?;
    let request = session::resolve(&features.sessions, snapshot, request, &caller).await?;
    let (request, loaded) = session::recall(&features.sessions, snapshot, request, &caller).await?;
    explained.request = facts(exchange, &request).await;
    intent::offer_classification(&features.intents, exchange, &request, &caller);
    session::offer_replica(&features.sessions, exchange, &request, &caller);
    let (rules, route) = snapshot.routing.explain(&request).await;
    explained.rules = rules;
    let routed = Job::new(exchange, request, caller, route?);
    explained.note_route(&routed);
    let (job, _) = session::open(&features.sessions, routed.clone(), loaded).await?;
    if !Arc::ptr_eq(&job.route.targets[0], &routed.route.targets[0]) {
        explained.note_route(&job);
        explained.reason = Some("its session is in a tool loop there");
    }
    let (job, _) = features.conversations.open(job).await;
    explained.find_model(features, &job).await
}

impl Explanation {
    fn note_route(&mut self, job: &Job) {
        let mut names = job.route.targets.iter().map(|target| target.name.clone());
        (self.target, self.fallbacks) = (names.next(), names.collect());
        self.rule = job.route.rule.as_ref().map(|rule| rule.name.clone());
        self.reason = Some(match &self.rule {
            Some(_) => "a rule matched",
            None if job.request.model().as_deref() == self.target.as_deref() => {
                "no rule matched, and the request's `model` names it"
            }
            None => "no rule matched, and it is `routing.default_model`",
        });
    }

    async fn find_model(&mut self, features: &Features, job: &Arc<Job>) -> Result<()> {
        job.exchange.note_client(&job.request);
        let mut candidates = Candidates::new(job)?;
        let first = candidates.peek().await;
        let reports = candidates.all.iter().map(|candidate| CandidateReport {
            model: candidate.model.name().to_owned(),
            target: job.route.targets[candidate.rank].name.clone(),
            state: candidate.model.scheduler.status().state,
            why_not: candidate.error.as_ref().map(|error| error.message.clone()),
        });
        self.candidates = reports.collect();
        if first.is_err()
            && let Some(rank) = candidates.take_workflow()
        {
            // Counting tokens runs no step.
            if !job.request.api.counts_tokens() {
                self.steps =
                    workflow::outline(&features.workflows, &features.sessions, job, rank).await?;
            }
            return Ok(());
        }
        let first = &candidates.all[first?];
        self.model = Some(first.model.name().to_owned());
        let filtered =
            Filtered::new(first.fitting.job.as_ref().unwrap_or(job), first.model).await?;
        self.upstream = upstream(filtered.job(), first.model).await?;
        Ok(())
    }
}

async fn facts(exchange: &Exchange, request: &Arc<Request>) -> BTreeMap<&'static str, Value> {
    let mut facts = BTreeMap::from([
        ("api", json!(request.api.name())),
        ("key", json!(request.key_name())),
        ("model", json!(request.model().map(|model| scrub(exchange, &model)))),
    ]);
    facts.extend(request.team().map(|team| ("team", json!(team))));
    if let Ok(pivot) = request.pivot().await {
        let text = pivot.text();
        let start = |text: &str| -> String {
            scrub(exchange, text).chars().take(SHOWN_CHARACTERS).collect()
        };
        facts.extend([
            ("text", json!(text.as_deref().map(start))),
            ("input_length", json!(text.map(|text| text.chars().count()))),
            ("tokens", json!(pivot.tokens())),
            ("has_tools", json!(pivot.has_tools())),
            ("has_images", json!(pivot.has_images())),
        ]);
    }
    facts
}

/// The call that `model` would get. None if the gateway or the adapter answers by itself.
async fn upstream(job: &Job, model: &Model) -> Result<Option<Upstream>> {
    let (request, mut headers) = (&job.request, json_headers().to_vec());
    let offers = Offers::new(job.caller.id()).with_cache_plan(Caching::of(job, model).plan).into();
    let (mut call, body) = match model.relay_with(request, Some(&offers)).await? {
        Some(relayed) if model.is_opaque() => {
            let outgoing = Outgoing::new(model, request, relayed)?;
            headers = outgoing.headers;
            (outgoing.call, outgoing.body.into_text())
        }
        Some(relayed) => (relayed.call, model.edited(request, &relayed.edits)?.into_text()),
        None if request.api.counts_tokens() => return Ok(None),
        None => match model.translate_with(request, Some(&offers)).await? {
            Translation::Answer(_) => return Ok(None),
            Translation::Send(mut translated) => {
                translated.call.dropped.extend_from_slice(&request.pivot().await?.dropped);
                (translated.call, translated.body)
            }
        },
    };
    job.exchange.pass_trace_on(&mut call, new_span_id());
    let (url, headers) = model.preview(&call, &headers)?;
    let headers = headers.iter().map(|(name, value)| {
        let shown = match value.is_sensitive() {
            true => HIDDEN.to_owned(),
            false => scrub(&job.exchange, &String::from_utf8_lossy(value.as_bytes())),
        };
        (name.to_string(), shown)
    });
    let body = scrub(&job.exchange, &body);
    let as_string = |_| to_raw_value(&body).expect("any string is JSON");
    Ok(Some(Upstream {
        method: request.head.method.to_string(),
        url: scrub(&job.exchange, &url),
        headers: headers.collect(),
        body: serde_json::from_str(&body).unwrap_or_else(as_string),
        dropped: call.dropped,
    }))
}

fn scrub(exchange: &Exchange, text: &str) -> String {
    exchange.snapshot.telemetry.secrets.scrubber().scrub(text).into_owned()
}
