//! The client's connections, of each kind that a row can ask for.

use std::net::SocketAddr;
use std::sync::Arc;

use agentrouter_harness::CERTIFICATE;
use anyhow::Result;
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::client::Resumption;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::rows::Link;

/// Few enough that a gateway's workers each get a connection.
const REQUESTS_PER_HTTP2_CONNECTION: usize = 8;

pub struct Dialer {
    address: SocketAddr,
    link: Link,
    tls: Option<TlsConnector>,
}

/// Carries one request at a time.
pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
    /// Dials for each request.
    Fresh,
}

impl Dialer {
    pub fn new(address: SocketAddr, link: Link) -> Self {
        let tls = link.has_tls().then(|| {
            let mut config = CERTIFICATE.client_config();
            config.alpn_protocols = vec![link.protocol().into()];
            config.resumption = Resumption::disabled();
            TlsConnector::from(Arc::new(config))
        });
        Self { address, link, tls }
    }

    pub async fn connect(&self) -> Result<Connection> {
        match self.link {
            Link::Fresh | Link::FreshTls => Ok(Connection::Fresh),
            Link::Plain | Link::Tls | Link::Http2 => self.dial().await,
        }
    }

    /// Enough for `count` requests at once.
    pub async fn connect_all(&self, count: usize) -> Result<Vec<Connection>> {
        let sharing = if self.link == Link::Http2 { REQUESTS_PER_HTTP2_CONNECTION } else { 1 };
        let mut all = try_join_all((0..count.div_ceil(sharing)).map(|_| self.connect())).await?;
        for shared in 0..count - all.len() {
            if let Connection::Http2(sender) = &all[shared] {
                all.push(Connection::Http2(sender.clone()));
            }
        }
        Ok(all)
    }

    pub async fn send(
        &self,
        connection: &mut Connection,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>> {
        match connection {
            Connection::Http1(sender) => {
                sender.ready().await?;
                Ok(sender.send_request(request).await?)
            }
            Connection::Http2(sender) => Ok(sender.send_request(request).await?),
            Connection::Fresh => Box::pin(self.send(&mut self.dial().await?, request)).await,
        }
    }

    async fn dial(&self) -> Result<Connection> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => self.greet(tls.connect(self.address.ip().into(), socket).await?).await,
            None => self.greet(socket).await,
        }
    }

    async fn greet(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Connection> {
        let socket = TokioIo::new(socket);
        if self.link == Link::Http2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(driver);
            return Ok(Connection::Http2(sender));
        }
        let (sender, driver) = http1::handshake(socket).await?;
        tokio::spawn(driver);
        Ok(Connection::Http1(sender))
    }
}
