//! The life of a request. Each stage is a file, and [`serve`] and [`answer`] call them in order.

mod admit;
mod authenticate;
mod body;
mod explain;
mod local_request;
mod models;
mod receive;
mod respond;
mod retrieve;
mod screen;
mod usage;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;

use hyper::body::Incoming;

pub use body::Body;
pub use explain::{Explanation, explain};
pub use local_request::LocalRequest;
pub use receive::LINGER;

use self::body::Resources;
use self::receive::Unread;
use self::respond::Response;
use crate::access::{Caller, LOCAL};
use crate::core::error::{Error, Result};
use crate::core::request::Request;
use crate::core::workers;
use crate::dispatch::{Exchange, Job, capturing, count_tokens, dispatch};
use crate::features::{Features, cache, intent, session};
use crate::gateway::{Gateway, Generation};
use crate::telemetry::excerpt;
use crate::upstream::without_quotes;
use crate::wire::decode;

/// Answers one request. Dropping the future, or later the body, cancels all the work for it.
pub async fn handle(
    gateway: Arc<Gateway>,
    peer: IpAddr,
    request: http::Request<Incoming>,
) -> Response {
    let (head, body) = request.into_parts();
    let Generation { snapshot, features, .. } = &*gateway.generation();
    let exchange = Exchange::begin(snapshot.clone(), &head);
    let serving = pin!(serve(&gateway, features, &exchange, peer, head, Unread::new(body)));
    let outcome = respond::until_shutdown(serving).await;
    respond::finish(&exchange, outcome)
}

/// Answers a request of the operator's, as it would a client's.
pub async fn send(gateway: Arc<Gateway>, LocalRequest { head, body }: LocalRequest) -> Response {
    let Generation { snapshot, features, .. } = &*gateway.generation();
    let exchange = Exchange::begin(snapshot.clone(), &head);
    let outcome = serve(&gateway, features, &exchange, LOCAL, head, Unread::given(body)).await;
    respond::finish(&exchange, outcome)
}

async fn serve(
    gateway: &Gateway,
    features: &Features,
    exchange: &Arc<Exchange>,
    peer: IpAddr,
    mut head: http::request::Parts,
    body: Unread,
) -> Result<Response> {
    if let Some(response) = screen::screen(gateway, exchange, &head)? {
        return Ok(response);
    }
    exchange.api.move_key(&mut head);
    let caller = authenticate::authenticate(gateway, &exchange.snapshot, peer, &head).await?;
    exchange.note(|record| record.key = caller.key.clone());
    if let Some(key) = caller.key.as_ref().filter(|_| usage::is_asked(&head)) {
        return Box::pin(usage::report(&exchange.snapshot, key)).await;
    }
    if let Some(response) = models::list(exchange, &head, None, &caller)? {
        return Ok(response);
    }
    if let Some(asked) = session::Asked::of(&features.sessions, exchange, &head, &caller) {
        return Box::pin(retrieve::retrieve(exchange, asked, &caller)).await;
    }
    let received = receive::receive(&exchange.snapshot, head, body, &caller).await;
    let (request, resources) = received.map_err(|error| with_reason(error, None))?;
    if let Some(response) = models::list(exchange, &request.head, request.json.as_deref(), &caller)?
    {
        return Ok(response);
    }
    exchange.note(|record| {
        record.session = session::id_of(&request).map(|id| excerpt(&id));
        record.requested_model = request.model().map(|name| excerpt(name.as_bytes()));
    });
    let mut resources = Some(resources);
    let answered = answer(features, exchange, request.clone(), caller, &mut resources).await;
    let mut response = answered.map_err(|error| with_reason(error, Some(&request)))?;
    response.body_mut().resources = resources;
    Ok(response)
}

/// A request that goes on in the background takes `resources` with it.
async fn answer(
    features: &Features,
    exchange: &Arc<Exchange>,
    request: Arc<Request>,
    caller: Caller,
    resources: &mut Option<Resources>,
) -> Result<Response> {
    let Features { sessions, intents, .. } = features;
    let request = session::resolve(sessions, &exchange.snapshot, request, &caller).await?;
    admit::admit(sessions, exchange, &request, &caller).await?;
    if intent::is_feedback(exchange, &request) {
        if request.head.method != http::Method::POST {
            return Err(screen::only_post());
        }
        let taken = Box::pin(intent::take_feedback(intents, exchange, &request, &caller)).await?;
        return Ok(respond::json(&taken));
    }
    let (request, loaded) = session::recall(sessions, &exchange.snapshot, request, &caller).await?;
    exchange.note_client(&request);
    intent::offer_classification(intents, exchange, &request, &caller);
    session::offer_replica(sessions, exchange, &request, &caller);
    let (snapshot, routed) = (exchange.snapshot.clone(), request.clone());
    let routing = async move { snapshot.routing.route(&routed).await };
    let route = workers::offload_if_large(request.body.len(), routing).await?;
    let job = Job::new(exchange, request, caller, route);
    let (job, session) = session::open(sessions, job, loaded).await?;
    let (job, turn) = features.conversations.open(job).await;
    exchange.note_client(&job.request);
    let cache = features.cache.clone();
    let answering = |job: Arc<Job>| async move {
        let capture = capturing::client(&job);
        let answer = match &cache {
            _ if job.request.api.counts_tokens() => Box::pin(count_tokens(&job)).await,
            Some(cache) => Box::pin(cache::through(cache, &job)).await,
            None => dispatch(&job).await,
        }?;
        let answer = match capture {
            Some(capture) => capture.watch(answer),
            None => answer,
        };
        if let Some(turn) = turn {
            Box::pin(turn.close(&job)).await;
        }
        match session {
            Some(session) => Box::pin(session.close(job, answer)).await,
            None => Ok(answer),
        }
    };
    if session::is_background(&job.request) {
        let answering = Box::pin(answering(job.clone()));
        let starting = session::start_background(sessions, job, answering, resources.take());
        return Box::pin(starting).await.map(respond::served);
    }
    respond::when_ready(job, answering).await
}

/// Gives a 400 that no upstream caused a reason for the logs: its message, less
/// what that quotes from the request. An error that arises before there is a request quotes none.
fn with_reason(error: Error, request: Option<&Request>) -> Error {
    if error.status != http::StatusCode::BAD_REQUEST || error.cause.is_some() {
        return error;
    }
    let reason = match request {
        Some(it) => without_quotes(&error.message, &decode(&it.body), it.json.is_some()),
        None => error.message.clone(),
    };
    error.with_cause(reason)
}
