//! Keep-alive pools. An HTTP/1 connection is driven by the task that uses it, not by one of its
//! own: all the chunks of one read then come out with no task switch between them, and dropping
//! a reply closes the socket at once.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::uri::{Parts, PathAndQuery};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::connect::{BoxError, Connector, Transport};
use crate::deadline::Patience;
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
    idle: Vec<(Box<Http1>, Instant)>,
    /// Each stream holds a reference, so the count is the load.
    multiplexed: Vec<(Arc<http2::SendRequest<Full<Bytes>>>, Instant)>,
}

struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    /// None once closed.
    connection: Option<http1::Connection<Box<dyn Transport>, Full<Bytes>>>,
}

enum Link {
    Http1(Box<Http1>),
    Http2(Arc<http2::SendRequest<Full<Bytes>>>),
}

/// A reply's body. Read to its end, it returns its connection to the pool.
pub struct ReplyBody {
    body: Incoming,
    link: Option<Link>,
    client: Arc<Client>,
    patience: Patience,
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
        method: Method,
        path: PathAndQuery,
        headers: impl Fn() -> HeaderMap,
        body: Bytes,
        connect_timeout: Duration,
    ) -> Result<Response<ReplyBody>, BoxError> {
        let request = || {
            let mut request = Request::new(Full::new(body.clone()));
            (*request.method_mut(), *request.uri_mut()) = (method.clone(), path.clone().into());
            *request.headers_mut() = headers();
            request
        };
        if let Some(link) = self.check_out() {
            let sent = Instant::now();
            match self.send_on(link, request()).await {
                // The server may have closed the connection just as we took it.
                Err(error) if !error.is_parse() && sent.elapsed() < CLOSING_RACE => {
                    tracing::debug!(%error, "a kept connection failed; opening a new one")
                }
                outcome => return Ok(outcome?),
            }
        }
        let connecting = Box::pin(tokio::time::timeout(connect_timeout, self.connect()));
        let link = connecting.await.map_err(|_| "connecting timed out")??;
        Ok(self.send_on(link, request()).await?)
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
        std::iter::from_fn(|| pool.idle.pop()).find_map(|(mut link, _)| {
            // Notices a close that arrived while it was idle.
            link.drive(&mut Context::from_waker(Waker::noop()));
            (link.connection.is_some() && link.sender.is_ready()).then_some(Link::Http1(link))
        })
    }

    async fn connect(&self) -> Result<Link, BoxError> {
        let transport = self.connector.connect().await?;
        if self.connector.forwarding_proxy().is_some() || !transport.connected().is_negotiated_h2()
        {
            let (sender, connection) = http1::handshake(transport).await?;
            return Ok(Link::Http1(Box::new(Http1 { sender, connection: Some(connection) })));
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
        mut link: Link,
        mut request: Request<Full<Bytes>>,
    ) -> hyper::Result<Response<ReplyBody>> {
        let response = match &mut link {
            Link::Http2(sender) => {
                self.name_origin(&mut request);
                http2::SendRequest::clone(sender).send_request(request).await?
            }
            Link::Http1(link) => {
                request.headers_mut().entry(header::HOST).or_insert_with(|| self.host.clone());
                if let Some(credentials) = self.connector.forwarding_proxy() {
                    self.name_origin(&mut request);
                    request.headers_mut().extend(
                        credentials.map(|value| (header::PROXY_AUTHORIZATION, value.clone())),
                    );
                }
                let mut response = pin!(link.sender.send_request(request));
                poll_fn(|context| {
                    link.drive(context);
                    // Only our driving can complete it, so the socket alone has to wake us.
                    response.as_mut().poll(&mut Context::from_waker(Waker::noop()))
                })
                .await?
            }
        };
        Ok(response.map(|body| ReplyBody {
            body,
            link: Some(link),
            client: self.clone(),
            patience: Patience::default(),
        }))
    }

    fn name_origin(&self, request: &mut Request<Full<Bytes>>) {
        let mut parts = std::mem::take(request.uri_mut()).into_parts();
        (parts.scheme, parts.authority) =
            (self.origin.scheme.clone(), self.origin.authority.clone());
        *request.uri_mut() =
            Uri::from_parts(parts).expect("it has a scheme, an authority and a path");
    }
}

impl Http1 {
    /// The connection's errors reach us through the reply or its body.
    fn drive(&mut self, context: &mut Context) {
        if self
            .connection
            .as_mut()
            .is_some_and(|connection| Pin::new(connection).poll(context).is_ready())
        {
            self.connection = None;
        }
    }
}

impl ReplyBody {
    /// The length that the upstream announced, or 0.
    pub fn expected_length(&self) -> usize {
        self.body.size_hint().lower().try_into().unwrap_or(usize::MAX)
    }

    pub fn poll_chunk(&mut self, context: &mut Context) -> Poll<hyper::Result<Option<Bytes>>> {
        loop {
            let mut polled =
                Pin::new(&mut self.body).poll_frame(&mut Context::from_waker(Waker::noop()));
            if polled.is_pending() {
                // HTTP/1 data can only arrive by our driving, so the socket alone has to wake us.
                let waker = match &mut self.link {
                    Some(Link::Http1(link)) => {
                        link.drive(context);
                        Waker::noop()
                    }
                    _ => context.waker(),
                };
                polled = Pin::new(&mut self.body).poll_frame(&mut Context::from_waker(waker));
            }
            match ready!(polled).transpose()?.map(|frame| frame.into_data()) {
                Some(Ok(chunk)) => return Poll::Ready(Ok(Some(chunk))),
                Some(Err(_trailers)) => {}
                None => {
                    if let Some(Link::Http1(link)) = self.link.take() {
                        self.client.pools.own().lock().idle.push((link, Instant::now()));
                    }
                    return Poll::Ready(Ok(None));
                }
            }
        }
    }

    /// None if the upstream is silent for longer than `limit`.
    pub async fn chunk_within(&mut self, limit: Duration) -> Option<hyper::Result<Option<Bytes>>> {
        let mut patience = std::mem::take(&mut self.patience);
        let chunk = patience.within(limit, poll_fn(|context| self.poll_chunk(context))).await;
        self.patience = patience;
        chunk
    }

    pub async fn chunk(&mut self) -> hyper::Result<Option<Bytes>> {
        poll_fn(|context| self.poll_chunk(context)).await
    }
}
