//! Working out a request's intent, if a rule comes to ask for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::Intents;
use super::question::{question, read_answer};
use super::review;
use crate::access::{Caller, Fingerprint};
use crate::core::classification::{Classification, Stage};
use crate::core::request::Request;
use crate::dispatch::{Exchange, ask};
use crate::routing::Route;
use crate::store::Digest;
use crate::telemetry::{Span, SpanDetail, new_span_id};
use crate::upstream::Group;

/// Lets the request be classified on demand, so that it costs nothing unless a rule asks.
pub fn offer_classification(
    intents: &Arc<Intents>,
    exchange: &Arc<Exchange>,
    request: &Arc<Request>,
    caller: &Caller,
) {
    if exchange.snapshot.config.intents.is_empty() {
        return;
    }
    // The request owns this closure. Strong references would keep the request alive for ever, and
    // delay the exchange's settlement.
    let (exchange, weak, caller) =
        (Arc::downgrade(exchange), Arc::downgrade(request), caller.clone());
    let intents = intents.clone();
    request.classify_with(Box::new(move |text| {
        let intents = intents.clone();
        let (exchange, request, caller) = (exchange.upgrade(), weak.upgrade(), caller.clone());
        async move { classify(&intents, &exchange?, &*request?, &caller, &text).await }.boxed()
    }));
}

/// The key under which a caller's decisions are kept for its feedback.
pub fn asker(caller: &Caller) -> Digest {
    Fingerprint::of(caller, "intent feedback").finish()
}

/// The route to `llm`, or to a stand-in if the rules keep this request's content from it. The real
/// route waits for the intent, so the rules are asked about a copy of the request that has none.
async fn route_to(
    llm: &Arc<Group>,
    exchange: &Exchange,
    request: &Request,
    caller: &Caller,
) -> Option<Route> {
    let copy = request.derive(request.head.clone(), request.body.clone());
    let permitted = exchange.snapshot.routing.permitted_without_intent(&copy.ok()?).await;
    permitted.route(llm, |model| caller.may_use(model))
}

async fn classify(
    intents: &Intents,
    exchange: &Arc<Exchange>,
    request: &Request,
    caller: &Caller,
    text: &str,
) -> Option<Classification> {
    let config = &exchange.snapshot.config;
    let settings = &config.intent;
    let began = Instant::now();
    let deadline = began + Duration::from_millis(settings.timeout_ms);
    let mut classification =
        intents.cascade.load_full()?.classify(text, settings.min_confidence, deadline).await;
    let llm = settings.llm.as_ref().and_then(|name| exchange.snapshot.routing.targets.get(name));
    let llm = llm.filter(|_| classification.intent.is_none() && Instant::now() < deadline);
    if llm.is_some() && exchange.is_dry_run {
        classification.fault = Some("llm_not_asked");
    } else if let Some(llm) = llm {
        let asking = async {
            let route = route_to(llm, exchange, request, caller).await?;
            Some(ask(exchange, caller, route, question(&config.intents, text)).await)
        };
        match timeout_at(deadline, asking).await {
            Ok(Some(Ok(answer))) => match read_answer(&config.intents, &answer) {
                Some(name) => {
                    (classification.intent, classification.stage) =
                        (name.map(Into::into), Stage::Llm);
                    // A model gives no probability, so its choice is just sure enough to count.
                    classification.confidence =
                        name.map(|_| settings.min_confidence).or(classification.confidence);
                }
                None => classification.fault = Some("llm_gave_no_name"),
            },
            Ok(Some(Err(error))) => {
                let (error, cause) = (error.kind.as_str(), error.cause.as_deref());
                tracing::warn!(id = exchange.id, error, cause, "`intent.llm` failed");
                classification.fault = Some("llm_failed");
            }
            Ok(None) => classification.fault = Some("llm_not_permitted"),
            Err(_) => classification.fault = Some("llm_timeout"),
        }
    }
    let work = SpanDetail::Intent(classification.clone().into());
    let span = Span::new(new_span_id(), began.into_std(), None, work);
    exchange.note(|record| {
        record.intent = classification.intent.clone();
        record.spans.push(span);
    });
    if !exchange.is_dry_run {
        if classification.intent.is_some() && classification.stage != Stage::Llm {
            review::consider(&intents.samples, exchange, request, caller, text, &classification);
        }
        let text = settings.keep_samples.then_some(text);
        intents.decisions.record(asker(caller), &exchange.id, classification.clone(), text);
    }
    Some(classification)
}
