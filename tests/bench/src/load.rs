//! The load generator: one request, sent over and over.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::check::Expected;
use crate::gateways::Gateway;
use crate::link::{Connection, Dialer};
use crate::rows::{Api, Link, Row};
use crate::{content, requests};

/// Long enough for a first request to wait while plugins compile.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Streams are opened in waves that fit a listener's backlog.
const WAVE: usize = 480;

pub struct Load {
    dialer: Dialer,
    concurrency: usize,
    request: Request<Full<Bytes>>,
    /// Used in turn.
    keys: Vec<HeaderValue>,
    sent: AtomicUsize,
    expected: Expected,
    signature: Option<(&'static str, &'static str)>,
    /// A reply that has passed the check, as any with the same bytes then does.
    passed: OnceLock<Bytes>,
}

/// A reply whose first chunk has come.
pub struct OpenStream {
    first: Bytes,
    rest: Incoming,
}

impl Load {
    pub fn new(address: SocketAddr, row: &Row, gateway: &Gateway) -> Result<Arc<Self>> {
        Self::with_body(address, row, gateway, &requests::body(row, gateway.model))
    }

    pub fn with_body(
        address: SocketAddr,
        row: &Row,
        gateway: &Gateway,
        body: &Value,
    ) -> Result<Arc<Self>> {
        let path = format!("{}{}", gateway.path_prefix, row.client.path());
        let request = Request::builder();
        let request = match row.front {
            Link::Http2 => request.uri(format!("https://{address}{path}")),
            _ => request.uri(path).header("host", address.to_string()),
        };
        let mut request = request
            .method(if row.client == Api::Usage { Method::GET } else { Method::POST })
            .header("content-type", "application/json")
            .header("accept", "application/json")
            .header("user-agent", "agentrouter-bench")
            .header("x-language", "python");
        if matches!(row.front, Link::Fresh | Link::FreshTls) {
            // The side that closes first keeps the port for a minute, and clients have few.
            request = request.header("connection", "close");
        }
        // The first key is also the admin token.
        let keys = row.access.keys().take(if row.client.is_admin() { 1 } else { usize::MAX });
        let keys = keys.map(|key| format!("Bearer {key}").try_into());
        Ok(Arc::new(Self {
            dialer: Dialer::new(address, row.front),
            concurrency: row.concurrency,
            request: request.body(content::spelled(row.script, body.to_string()).into())?,
            keys: keys.collect::<Result<_, _>>()?,
            sent: AtomicUsize::new(0),
            expected: gateway.expected(row),
            signature: gateway.signature,
            passed: OnceLock::new(),
        }))
    }

    pub async fn connect_all(&self) -> Result<Vec<Connection>> {
        self.dialer.connect_all(self.concurrency).await
    }

    async fn send(&self, connection: &mut Connection) -> Result<Response<Incoming>> {
        let mut request = self.request.clone();
        let key = &self.keys[self.sent.fetch_add(1, Ordering::Relaxed) % self.keys.len()];
        request.headers_mut().insert(header::AUTHORIZATION, key.clone());
        let reply = self.dialer.send(connection, request).await?;
        if let Some((name, value)) = self.signature {
            ensure!(reply.headers().get(name).is_some_and(|it| it == value), "no {name}: {value}");
        }
        Ok(reply)
    }

    /// Makes one request on a connection of its own, and checks its reply.
    pub async fn once(&self) -> Result<Duration> {
        self.exchange(&mut self.dialer.connect().await?).await
    }

    /// Makes one request and checks its reply. Returns the time to the reply's last byte.
    async fn exchange(&self, connection: &mut Connection) -> Result<Duration> {
        let start = Instant::now();
        let reply = async {
            let (head, body) = self.send(connection).await?.into_parts();
            anyhow::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = timeout(REPLY_TIMEOUT, reply).await.context("no reply")??;
        let latency = start.elapsed();

        let describe = || format!("wrong reply, {status}: {:.600}", String::from_utf8_lossy(&body));
        ensure!(status.is_success(), describe());
        if self.passed.get() != Some(&body) {
            self.expected.check(&body).with_context(describe)?;
            self.passed.get_or_init(|| body);
        }
        Ok(latency)
    }

    /// Keeps every connection busy for `duration` and lets the last replies finish. Returns the
    /// number of requests.
    pub async fn saturate(
        self: &Arc<Self>,
        connections: Vec<Connection>,
        duration: Duration,
    ) -> Result<u32> {
        let deadline = Instant::now() + duration;
        let mut clients = JoinSet::new();
        for mut connection in connections {
            let load = self.clone();
            clients.spawn(async move {
                let mut requests = 0;
                while requests == 0 || Instant::now() < deadline {
                    load.exchange(&mut connection).await?;
                    requests += 1;
                }
                anyhow::Ok(requests)
            });
        }
        clients.join_all().await.into_iter().sum()
    }

    /// Starts `rate` requests a second and returns their latencies. A request never waits for an
    /// earlier one, so a stall shows in every request that it would delay.
    pub async fn at_rate(self: &Arc<Self>, rate: u32, duration: Duration) -> Result<Vec<Duration>> {
        let mut idle = self.connect_all().await?;
        let mut in_flight: JoinSet<Result<(Connection, Duration)>> = JoinSet::new();
        let mut latencies = Vec::new();
        let mut ticks = interval(Duration::from_secs(1) / rate);
        for _ in 0..(duration.as_secs_f64() * f64::from(rate)).ceil() as u32 {
            ticks.tick().await;
            while let Some(finished) = in_flight.try_join_next() {
                let (connection, latency) = finished??;
                idle.push(connection);
                latencies.push(latency);
            }
            let mut connection = match idle.pop() {
                Some(connection) => connection,
                None => self.dialer.connect().await?,
            };
            let load = self.clone();
            in_flight.spawn(async move {
                let latency = load.exchange(&mut connection).await?;
                Ok((connection, latency))
            });
        }
        for finished in in_flight.join_all().await {
            latencies.push(finished?.1);
        }
        Ok(latencies)
    }

    /// Reads one stream, checks it, and returns the time between each two of its reads.
    pub async fn gaps(&self) -> Result<Vec<Duration>> {
        let OpenStream { first, mut rest } = self.open_streams(1).await?.remove(0);
        let (mut body, mut gaps, mut last) = (first.to_vec(), Vec::new(), Instant::now());
        while let Some(frame) = timeout(REPLY_TIMEOUT, rest.frame()).await? {
            gaps.push(std::mem::replace(&mut last, Instant::now()).elapsed());
            body.extend(frame?.into_data().unwrap_or_default());
        }
        self.expected.check(&body).map(|()| gaps)
    }

    /// Opens `count` streams and returns once each has had its first chunk.
    pub async fn open_streams(&self, count: usize) -> Result<Vec<OpenStream>> {
        let open = async |mut connection| {
            let (head, mut rest) = self.send(&mut connection).await?.into_parts();
            ensure!(head.status.is_success(), "a stream was refused with {}", head.status);
            let first = rest.frame().await.context("a stream ended before its first chunk")??;
            Ok(OpenStream { first: first.into_data().unwrap_or_default(), rest })
        };
        let mut streams = Vec::new();
        while streams.len() < count {
            let connections = self.dialer.connect_all(WAVE.min(count - streams.len())).await?;
            let wave = timeout(REPLY_TIMEOUT, try_join_all(connections.into_iter().map(open)));
            let wave = wave.await.unwrap_or_else(|late| Err(late.into()));
            streams.extend(wave.with_context(|| format!("after {} open streams", streams.len()))?);
        }
        Ok(streams)
    }

    /// Reads each stream to its end, and checks it.
    pub async fn finish(&self, streams: Vec<OpenStream>) -> Result<()> {
        let finish = async |OpenStream { first, rest }| {
            self.expected.check(&[first, rest.collect().await?.to_bytes()].concat())
        };
        let all = try_join_all(streams.into_iter().map(finish));
        timeout(REPLY_TIMEOUT, all).await.context("the streams did not finish")??;
        Ok(())
    }
}
