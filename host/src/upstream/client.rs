//! Keep-alive pools, and calls in either version of HTTP.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use http::uri::Parts;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::connect::{BoxError, Connector, Transport};
use super::http1::{self, Hop, Unanswered};
use super::outbound::{self, Outbound};
use crate::deadline::Patience;
use crate::wire::Rope;
use crate::workers::PerWorker;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A kept connection that fails later than this had taken the request, which may be billed.
const CLOSING_RACE: Duration = Duration::from_secs(1);
/// Servers allow at least this many streams on an HTTP/2 connection, and queue the rest.
const MAX_STREAMS: usize = 100;

/// Connections to one origin, kept apart for each worker.
pub struct Client {
    connector: Connector,
    origin: Parts,
    host: HeaderValue,
    pools: PerWorker<Mutex<Pool>>,
}

/// The clients in use, by origin and proxy, so that models share connections and reloads keep them.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<OriginAndProxy, Weak<Client>>>);

type OriginAndProxy = (Uri, Option<String>);

#[derive(Default)]
struct Pool {
    idle: Vec<(Socket, Instant)>,
    /// Each stream holds a reference, so the count is the load.
    multiplexed: Vec<(Multiplexed, Instant)>,
}

type Socket = Box<dyn Transport>;
type Multiplexed = Arc<http2::SendRequest<Full<Rope>>>;

enum Link {
    Http1(Socket),
    Http2(Multiplexed),
}

/// A reply's body. Read to its end, it returns its connection to the pool.
pub struct ReplyBody {
    /// None once it has ended.
    source: Option<Source>,
    client: Arc<Client>,
    patience: Patience,
}

enum Source {
    Http1(Box<http1::Reply<Socket>>),
    Http2 { body: Incoming, _connection: Multiplexed },
}

impl Clients {
    pub fn get(&self, origin: Uri, proxy: Option<&str>) -> Arc<Client> {
        let mut clients = self.0.lock();
        let known = clients.entry((origin.clone(), proxy.map(str::to_owned))).or_default();
        known.upgrade().unwrap_or_else(|| {
            let authority = origin.authority().map_or("", |authority| authority.as_str());
            let client = Arc::new(Client {
                host: HeaderValue::from_str(authority).expect("an authority is a valid header"),
                connector: Connector::new(origin.clone(), proxy),
                origin: origin.into_parts(),
                pools: PerWorker::default(),
            });
            *known = Arc::downgrade(&client);
            client
        })
    }

    pub fn close_idle(&self) {
        self.0.lock().retain(|_, client| {
            let Some(client) = client.upgrade() else { return false };
            for mut pool in client.pools.iter().map(Mutex::lock) {
                pool.idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
                pool.multiplexed.retain(|(sender, used)| {
                    used.elapsed() < IDLE_TIMEOUT || Arc::strong_count(sender) > 1
                });
            }
            true
        });
    }
}

impl Client {
    pub async fn send(
        self: &Arc<Self>,
        request: &Outbound<'_>,
        connect_timeout: Duration,
    ) -> Result<Response<ReplyBody>, BoxError> {
        if let Some(link) = self.check_out() {
            let sent = Instant::now();
            match self.send_on(link, request).await {
                // The server may have closed the connection just as we took it.
                Err(Unanswered { error, was_silent: true }) if sent.elapsed() < CLOSING_RACE => {
                    tracing::debug!(%error, "a kept connection failed; opening a new one")
                }
                outcome => return outcome.map_err(|failure| failure.error),
            }
        }
        let connecting = Box::pin(tokio::time::timeout(connect_timeout, self.connect()));
        let link = connecting.await.map_err(|_| "connecting timed out")??;
        self.send_on(link, request).await.map_err(|failure| failure.error)
    }

    fn check_out(&self) -> Option<Link> {
        let mut pool = self.pools.own().lock();
        pool.multiplexed.retain(|(sender, _)| !sender.is_closed());
        if let Some((sender, used)) =
            pool.multiplexed.iter_mut().find(|(sender, _)| Arc::strong_count(sender) <= MAX_STREAMS)
        {
            *used = Instant::now();
            return Some(Link::Http2(sender.clone()));
        }
        std::iter::from_fn(|| pool.idle.pop())
            .find_map(|(mut socket, _)| http1::is_quiet(&mut socket).then_some(Link::Http1(socket)))
    }

    async fn connect(&self) -> Result<Link, BoxError> {
        let transport = self.connector.connect().await?;
        if self.connector.forwarding_proxy().is_some() || !transport.connected().is_negotiated_h2()
        {
            return Ok(Link::Http1(transport));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        // Pings find a dead connection before every stream on it has to time out. The window
        // has room for every stream's, so one client that stops reading holds up no other.
        builder.timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(30));
        builder.initial_stream_window_size(512 << 10).initial_connection_window_size(64 << 20);
        let (sender, connection) = builder.handshake(transport).await?;
        tokio::spawn(connection);
        let sender = Arc::new(sender);
        self.pools.own().lock().multiplexed.push((sender.clone(), Instant::now()));
        Ok(Link::Http2(sender))
    }

    async fn send_on(
        self: &Arc<Self>,
        link: Link,
        request: &Outbound<'_>,
    ) -> Result<Response<ReplyBody>, Unanswered> {
        let response = match link {
            Link::Http2(connection) => Box::pin(self.send_multiplexed(connection, request)).await?,
            Link::Http1(socket) => {
                let hop = Hop { host: &self.host, proxy: self.connector.forwarding_proxy() };
                http1::send(socket, request, hop).await?.map(|reply| Source::Http1(Box::new(reply)))
            }
        };
        let (client, patience) = (self.clone(), Patience::default());
        Ok(response.map(|source| ReplyBody { source: Some(source), client, patience }))
    }

    async fn send_multiplexed(
        &self,
        connection: Multiplexed,
        outbound: &Outbound<'_>,
    ) -> Result<Response<Source>, Unanswered> {
        let mut uri = Parts::default();
        (uri.scheme, uri.authority) = (self.origin.scheme.clone(), self.origin.authority.clone());
        uri.path_and_query = Some(outbound.path.clone());
        let mut request = Request::new(Full::new(outbound.body.clone()));
        *request.method_mut() = outbound.method.clone();
        *request.uri_mut() =
            Uri::from_parts(uri).expect("it has a scheme, an authority and a path");
        *request.headers_mut() = outbound::to_map(&outbound.headers);
        let failed =
            |error: hyper::Error| Unanswered { was_silent: !error.is_parse(), error: error.into() };
        let sent = http2::SendRequest::clone(&connection).send_request(request);
        Ok(sent.await.map_err(failed)?.map(|body| Source::Http2 { body, _connection: connection }))
    }
}

impl ReplyBody {
    /// The length that the upstream announced, or 0.
    pub fn expected_length(&self) -> usize {
        let length = match &self.source {
            Some(Source::Http1(reply)) => reply.expected_length(),
            Some(Source::Http2 { body, .. }) => body.size_hint().lower(),
            None => 0,
        };
        length.try_into().unwrap_or(usize::MAX)
    }

    /// Appends what has arrived. False at the body's end.
    pub fn poll_into(
        &mut self,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Poll<Result<bool, BoxError>> {
        let has_more = match &mut self.source {
            Some(Source::Http1(reply)) => ready!(reply.poll_into(context, out))?,
            // Trailers are the last frame.
            Some(Source::Http2 { body, .. }) => {
                let frame = ready!(Pin::new(body).poll_frame(context)).transpose()?;
                let data = frame.and_then(|frame| frame.into_data().ok());
                data.inspect(|data| out.extend_from_slice(data)).is_some()
            }
            None => false,
        };
        if let Some(Source::Http1(reply)) = self.source.take_if(|_| !has_more)
            && let Some(socket) = reply.into_socket()
        {
            self.client.pools.own().lock().idle.push((socket, Instant::now()));
        }
        Poll::Ready(Ok(has_more))
    }

    pub fn read_into(
        &mut self,
        out: &mut Vec<u8>,
    ) -> impl Future<Output = Result<bool, BoxError>> + Unpin {
        poll_fn(|context| self.poll_into(context, out))
    }

    /// None if the upstream is silent for longer than `limit`.
    pub async fn read_within(
        &mut self,
        limit: Duration,
        out: &mut Vec<u8>,
    ) -> Option<Result<bool, BoxError>> {
        let mut patience = std::mem::take(&mut self.patience);
        let outcome = patience.within(limit, self.read_into(out)).await;
        self.patience = patience;
        outcome
    }

    /// Reads it to its end, after which its connection can be used again.
    pub async fn discard(&mut self) -> Result<(), BoxError> {
        while self.read_into(&mut Vec::new()).await? {}
        Ok(())
    }
}
