//! The load generator: one request, sent over and over on HTTP/1.1 keep-alive connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::check::Expected;
use crate::requests;
use crate::rows::Row;

pub const CONNECTIONS: usize = 32;

/// Long enough for a first request to wait while plugins compile.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

pub type Connection = SendRequest<Full<Bytes>>;

pub struct Load {
    address: SocketAddr,
    request: Request<Full<Bytes>>,
    /// Used in turn.
    keys: Vec<HeaderValue>,
    sent: AtomicUsize,
    expected: Expected,
}

impl Load {
    pub fn new(address: SocketAddr, row: &Row, expected: Expected) -> Result<Arc<Self>> {
        let request = Request::post(row.client.path())
            .header("host", address.to_string())
            .header("content-type", "application/json")
            .header("accept", "application/json")
            .header("user-agent", "agentrouter-bench")
            .header("x-language", "python")
            .body(Full::new(requests::body(row)))?;
        let keys = row.access.keys().map(|key| format!("Bearer {key}").try_into());
        let keys = keys.collect::<Result<_, _>>()?;
        Ok(Arc::new(Self { address, request, keys, sent: AtomicUsize::new(0), expected }))
    }

    pub async fn connect(&self) -> Result<Connection> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        let (connection, driver) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    pub async fn connect_all(&self) -> Result<Vec<Connection>> {
        try_join_all((0..CONNECTIONS).map(|_| self.connect())).await
    }

    async fn send(&self, connection: &mut Connection) -> Result<Response<Incoming>> {
        connection.ready().await?;
        let mut request = self.request.clone();
        let key = &self.keys[self.sent.fetch_add(1, Ordering::Relaxed) % self.keys.len()];
        request.headers_mut().insert(header::AUTHORIZATION, key.clone());
        Ok(connection.send_request(request).await?)
    }

    /// Makes one request and checks its reply. Returns the time to the reply's last byte.
    pub async fn exchange(&self, connection: &mut Connection) -> Result<Duration> {
        let start = Instant::now();
        let reply = async {
            let (head, body) = self.send(connection).await?.into_parts();
            anyhow::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = timeout(REPLY_TIMEOUT, reply).await.context("no reply")??;
        let latency = start.elapsed();

        let describe = || format!("wrong reply, {status}: {:.600}", String::from_utf8_lossy(&body));
        ensure!(status.is_success(), describe());
        self.expected.check(&body).with_context(describe)?;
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
                None => self.connect().await?,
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

    /// Opens `count` streams and returns once each has had its first chunk.
    pub async fn open_streams(&self, count: usize) -> Result<Vec<Incoming>> {
        let open = || async {
            let (head, mut body) = self.send(&mut self.connect().await?).await?.into_parts();
            ensure!(head.status.is_success(), "a stream was refused with {}", head.status);
            body.frame().await.context("a stream ended before its first chunk")??;
            Ok(body)
        };
        // In waves that fit a listener's backlog.
        let streams = stream::repeat_with(open).take(count).buffer_unordered(500).try_collect();
        timeout(REPLY_TIMEOUT, streams).await.context("the streams did not open")?
    }
}
