//! Calls that the gateway itself makes on a caller's behalf, such as for a summary.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::answer::Answer;
use super::exchange::Exchange;
use super::job::Job;
use super::serve::dispatch;
use crate::access::Caller;
use crate::core::error::{Error, Kind, Result};
use crate::core::request::Request;
use crate::routing::Route;
use crate::wire::Document;

/// Sends `chat`, the body of an unstreamed chat request, along `route` and returns the answer's
/// text. The route comes from the client's own, through `Permitted::route`.
///
/// The caller's permissions bind the call and the caller pays for it, but the reply's
/// headers say nothing of it. Any number may run at once.
///
/// The future is boxed because dispatching can itself call this function.
pub fn ask<'a>(
    exchange: &'a Arc<Exchange>,
    caller: &'a Caller,
    route: Route,
    chat: Value,
) -> BoxFuture<'a, Result<String>> {
    async move {
        let (snapshot, key) = (exchange.snapshot.clone(), caller.key_view());
        let head = snapshot.dialects.apis.chat.head();
        let request = Request::composed(head, chat.to_string(), key, snapshot)?;
        let job = Job::new(&exchange.child(), request, caller.clone(), route);
        let note_failure = |error: &Error| job.exchange.note(|it| it.error = Some(error.clone()));
        let text = match dispatch(&job).await.inspect_err(note_failure)? {
            Answer::Whole(reply) => Document::parse(reply).ok().and_then(|reply| {
                Some(reply.pointer("/choices/0/message/content")?.as_str()?.into_owned())
            }),
            _ => None,
        };
        text.ok_or_else(|| Error::upstream(Kind::Unavailable, "answered with no text"))
    }
    .boxed()
}
