//! Calls to one origin through hyper's pooling client, and the rules for reusing a connection.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, Response, Uri, Version, header};
use http_body_util::Full;
use hyper::body::Buf;
use hyper_util::client::legacy::{self, connect::capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::caller::CallerId;
use super::connect::Connector;
use super::pooled::{Call, Pool};
use super::reply_body::ReplyBody;
use super::socket::Upload;
use crate::core::workers::PerWorker;
use crate::wire::Rope;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Servers allow at least this many streams on an HTTP/2 connection, and queue the rest.
const MAX_CALLS_PER_POOL: usize = 100;
/// This bounds the idle connections that callers keep to themselves, on each worker.
const MAX_OWNED_POOLS: usize = 8;
/// This bounds a reply's head, and how much of its body is read ahead.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// A pool, and the one caller who may use it if not all may.
type OwnedPool = (Option<CallerId>, Arc<Pool>);

pub struct Client {
    connector: Connector,
    /// A pool keeps only one HTTP/2 connection, so a busy worker needs several pools. Each call
    /// holds a reference to its pool, which makes the reference count the pool's load.
    pools: PerWorker<Mutex<Vec<OwnedPool>>>,
    /// The latest reply came over HTTP/2, on which one call cannot run into another.
    is_http2: AtomicBool,
}

/// The clients in use. Models that connect alike share one, and a reload keeps its connections.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Settings, Weak<Client>>>);

/// The origin, the proxy and the connect timeout.
type Settings = (Uri, Option<String>, Duration);

impl Clients {
    pub fn get(&self, origin: Uri, proxy: Option<&str>, connect_timeout: Duration) -> Arc<Client> {
        let mut clients = self.0.lock();
        clients.retain(|_, client| client.strong_count() > 0);
        let settings = (origin.clone(), proxy.map(str::to_owned), connect_timeout);
        let known = clients.entry(settings).or_default();
        known.upgrade().unwrap_or_else(|| {
            let connector = Connector::new(origin, proxy, connect_timeout);
            let (pools, is_http2) = Default::default();
            let client = Arc::new(Client { connector, pools, is_http2 });
            *known = Arc::downgrade(&client);
            client
        })
    }
}

impl Client {
    pub async fn send(
        &self,
        method: Method,
        path: PathAndQuery,
        headers: HeaderMap,
        body: Rope,
    ) -> Result<Response<ReplyBody>, legacy::Error> {
        self.send_for(None, method, path, headers, body).await
    }

    /// With an `owner`, the call shares its HTTP/1 connection only with that owner's other calls.
    ///
    /// A request is sent again only if the server cannot have acted on it. Hyper does that when a
    /// kept connection closes before the first byte is written.
    pub async fn send_for(
        &self,
        owner: Option<CallerId>,
        method: Method,
        path: PathAndQuery,
        mut headers: HeaderMap,
        body: Rope,
    ) -> Result<Response<ReplyBody>, legacy::Error> {
        if let Some(credentials) = self.connector.forwarding_credentials() {
            headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        // Hyper states no length for an empty body, and some servers answer that with 411.
        if !body.has_remaining() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let mut uri = self.connector.origin().clone().into_parts();
        uri.path_and_query = Some(path);
        let uri = Uri::from_parts(uri).expect("it has a scheme, an authority and a path");
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, uri, headers);
        let owner = owner.filter(|_| !self.is_http2.load(Ordering::Relaxed));
        match self.send_once(&owner, request.clone()).await {
            Err(error) if is_refused_stream(&error) => self.send_once(&owner, request).await,
            outcome => outcome,
        }
    }

    async fn send_once(
        &self,
        owner: &Option<CallerId>,
        mut request: Request<Full<Rope>>,
    ) -> Result<Response<ReplyBody>, legacy::Error> {
        let connection = capture_connection(&mut request);
        let mut call =
            Call { pool: self.pool(owner), connection, is_released: false, is_http2: false };
        let reply = call.pool.request(request).await?;
        // An HTTP/1 server that has left part of a request unread takes that part for the start of
        // the next request, and may quote it to the next caller.
        let is_early = reply.extensions().get::<Upload>().is_some_and(Upload::was_interrupted);
        call.is_http2 = reply.version() == Version::HTTP_2;
        if self.is_http2.load(Ordering::Relaxed) != call.is_http2 {
            self.is_http2.store(call.is_http2, Ordering::Relaxed);
        }
        call.is_released = call.is_http2 || (reply.status().is_success() && !is_early);
        if !call.is_released {
            call.connection.connection_metadata().iter().for_each(|it| it.poison());
        }
        Ok(reply.map(|body| ReplyBody::new(body, call)))
    }

    fn pool(&self, owner: &Option<CallerId>) -> Arc<Pool> {
        let mut pools = self.pools.own().lock();
        let has_room = |it: &&OwnedPool| Arc::strong_count(&it.1) <= MAX_CALLS_PER_POOL;
        if let Some((_, pool)) = pools.iter().filter(|it| it.0 == *owner).find(has_room) {
            return pool.clone();
        }
        let owned: Vec<usize> = (0..pools.len()).filter(|&at| pools[at].0.is_some()).collect();
        if owned.len() >= MAX_OWNED_POOLS {
            pools.remove(owned[0]);
        }
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http1_max_buf_size(MAX_BUFFER_BYTES)
            // Pings find a dead connection before every stream on it has to time out.
            .http2_keep_alive_interval(Duration::from_secs(30))
            // The connection's window exceeds the sum of its streams' windows, so a client that
            // stops reading holds up no other.
            .http2_initial_stream_window_size(512 << 10)
            .http2_initial_connection_window_size(64 << 20)
            .build(self.connector.clone());
        let pool = Arc::new(pool);
        pools.push((owner.clone(), pool.clone()));
        pool
    }
}

/// Whether an HTTP/2 server has declared that it did not process the request (RFC 9113, 8.7).
fn is_refused_stream(error: &legacy::Error) -> bool {
    let cause = anyhow::Chain::new(error).find_map(|cause| cause.downcast_ref::<h2::Error>());
    cause.filter(|cause| cause.is_remote()).is_some_and(|cause| match cause.reason() {
        Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}
