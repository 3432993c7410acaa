//! Working out a request's intent, if a rule comes to ask for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::authenticate::Caller;
use super::exchange::Exchange;
use super::internal;
use crate::intent::{Stage, Verdict, question, read_answer};
use crate::request::Request;
use crate::telemetry::{Leg, Work, new_span_id};

/// Gives the request the means to classify itself.
pub fn offer(exchange: &Arc<Exchange>, request: &Request, caller: &Caller) {
    if exchange.snapshot.config.intents.is_empty() {
        return;
    }
    // Weak, so that holding the request never delays the exchange's settlement.
    let (exchange, caller) = (Arc::downgrade(exchange), caller.clone());
    request.classify_with(Box::new(move |text| {
        let (exchange, caller) = (exchange.upgrade(), caller.clone());
        async move { classify(&exchange?, &caller, &text).await }.boxed()
    }));
}

async fn classify(exchange: &Arc<Exchange>, caller: &Caller, text: &str) -> Option<Verdict> {
    let (intents, config) = (&exchange.gateway.lasting.intents, &exchange.snapshot.config);
    let settings = &config.intent;
    let began = Instant::now();
    let deadline = began + Duration::from_millis(settings.timeout_ms);
    let mut verdict = intents.cascade()?.classify(text, settings.min_confidence, deadline).await;
    let llm = settings.llm.as_ref().and_then(|name| exchange.snapshot.routing.targets.get(name));
    let llm = llm.filter(|_| verdict.intent.is_none() && Instant::now() < deadline);
    if llm.is_some() && exchange.is_rehearsal {
        verdict.fault = Some("llm_not_asked");
    } else if let Some(llm) = llm {
        let asking = internal::ask(exchange, caller, llm, question(&config.intents, text));
        let answer = timeout_at(deadline, asking).await;
        match answer.map(|answer| answer.map(|answer| read_answer(&config.intents, &answer))) {
            Ok(Ok(Some(name))) => {
                (verdict.intent, verdict.stage) = (name.map(Into::into), Stage::Llm);
                // A model gives no probability, so its choice is just sure enough to count.
                verdict.confidence = name.map(|_| settings.min_confidence).or(verdict.confidence);
            }
            Ok(Ok(None)) => verdict.fault = Some("llm_gave_no_name"),
            Ok(Err(error)) => {
                let (error, cause) = (error.kind.as_str(), error.cause.as_deref());
                tracing::warn!(id = exchange.id, error, cause, "`intent.llm` failed");
                verdict.fault = Some("llm_failed");
            }
            Err(_) => verdict.fault = Some("llm_timeout"),
        }
    }
    let leg = Leg::new(new_span_id(), began.into_std(), None, Work::Intent(verdict.clone().into()));
    exchange.note(|record| {
        record.intent = verdict.intent.clone();
        record.legs.push(leg);
    });
    if exchange.is_rehearsal {
        return Some(verdict);
    }
    let text = settings.keep_samples.then_some(text);
    intents.decisions.record(caller.identity_or_address(), &exchange.id, verdict.clone(), text);
    Some(verdict)
}
