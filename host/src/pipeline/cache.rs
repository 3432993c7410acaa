//! Answering from the cache, and storing what the intended target answers.

use std::sync::Arc;

use futures_util::StreamExt;
use http::header;
use sha2::{Digest, Sha256};

use super::dispatch::dispatch;
use super::exchange::Job;
use super::reply::Answer;
use crate::api::Api;
use crate::config::{CacheScope, Secret};
use crate::error::Result;
use crate::store::{Cache, CacheKey, CachedReply, Subject};

/// Request headers that can change a model's answer.
const EFFECTIVE_HEADERS: [&str; 3] = ["anthropic-version", "anthropic-beta", "openai-beta"];

pub async fn through(cache: &Arc<Cache>, job: &Arc<Job>) -> Result<Answer> {
    let (exchange, target) = (&job.exchange, &job.route.targets[0]);
    exchange.note(|record| record.cache = Some("miss"));
    // A plain HTTP service may have side effects.
    if job.request.api == Api::Http || has_directive(job, "no-store") {
        return dispatch(job).await;
    }
    let key = key(cache, job);
    if !has_directive(job, "no-cache")
        && let Some(reply) = cache.get(&key).await
        && let Some(model) = target
            .members
            .iter()
            .find(|model| model.name() == reply.model && job.caller.may_use(model))
    {
        exchange.note(|record| (record.cache, record.model) = (Some("hit"), Some(model.clone())));
        return Ok(if reply.streamed {
            Answer::stream_of(reply.body)
        } else {
            Answer::Whole(reply.body)
        });
    }

    let answer = dispatch(job).await?;
    let intended =
        exchange.note(|record| record.model.clone().filter(|_| record.fallback.is_none()));
    let Some(model) = intended.map(|model| model.name().to_owned()) else { return Ok(answer) };
    match answer {
        Answer::Whole(body) => {
            cache.put(key, CachedReply { model, streamed: false, body: body.clone() }).await;
            Ok(Answer::Whole(body))
        }
        Answer::Stream(mut events) => {
            let cache = cache.clone();
            Ok(Answer::Stream(Box::pin(async_stream::try_stream! {
                let mut whole = Vec::new();
                while let Some(piece) = events.next().await.transpose()? {
                    if whole.len() <= cache.max_reply_bytes() {
                        whole.extend_from_slice(&piece.events);
                    }
                    // Clients hang up at the last event, so it is stored before they see that.
                    if piece.is_last {
                        let body = std::mem::take(&mut whole).into();
                        cache.put(key, CachedReply { model: model.clone(), streamed: true, body }).await;
                    }
                    yield piece;
                }
            })))
        }
        opaque => Ok(opaque),
    }
}

fn has_directive(job: &Job, directive: &str) -> bool {
    let lines = job
        .request
        .head
        .headers
        .get_all(header::CACHE_CONTROL)
        .iter()
        .filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|given| given.trim().eq_ignore_ascii_case(directive))
}

fn key(cache: &Cache, job: &Job) -> CacheKey {
    let mut hash = Sha256::new();
    // Lengths keep one field from running into the next.
    let mut add = |field: &[u8]| {
        hash.update(field.len().to_le_bytes());
        hash.update(field);
    };
    let scope = match cache.config.scope {
        CacheScope::Shared => Subject::Everyone,
        CacheScope::Key => job.caller.identity().unwrap_or(Subject::Address(job.caller.address)),
    };
    add(format!("{scope:?}").as_bytes());
    let (request, target) = (&job.request, &job.route.targets[0]);
    add(target.name.as_bytes());
    for model in &target.members {
        let (config, seen) = (&model.config, &model.target);
        add(format!(
            "{:?}",
            (
                &config.endpoint,
                &seen.model,
                &seen.options,
                &seen.apis,
                seen.max_output_tokens,
                seen.context_window
            )
        )
        .as_bytes());
        config.headers.values().map(Secret::expose).for_each(|value| add(value.as_bytes()));
        add(model.adapter.loaded().digest.as_bytes());
    }
    add(request.path().as_bytes());
    add(request.head.uri.query().unwrap_or_default().as_bytes());
    EFFECTIVE_HEADERS
        .iter()
        .for_each(|name| add(request.header(name).unwrap_or_default().as_bytes()));
    add(&request.body);
    hash.finalize().into()
}
