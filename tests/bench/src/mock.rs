//! The upstream: it answers every request with one row's prepared reply, as cheaply as it can.

use std::convert::Infallible;
use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;

use agentrouter_harness::Certificate;
use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use regex::bytes::Regex;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;

use crate::replies::{self, UPSTREAM_MODEL};
use crate::requests::CLOSING_WORDS;
use crate::rig::{CERTIFICATE_FILE, KEY_FILE};
use crate::rows::{Link, ORDINARY_STREAM, Pace, Reply, Row, SMALL};

/// Lets held streams go on.
pub const RELEASE: Signal = Signal::USR1;

type Body = UnsyncBoxBody<Bytes, Infallible>;

struct Mock {
    row: &'static Row,
    pieces: Vec<Bytes>,
    /// For the small requests that are sent beside a row's streams.
    small_reply: Bytes,
    closing_words: Regex,
    released: SetOnce<()>,
}

pub async fn serve(row: &'static Row, port: u16) -> Result<()> {
    let mock = Arc::new(Mock {
        row,
        pieces: replies::pieces(row),
        small_reply: replies::pieces(&SMALL).remove(0),
        closing_words: Regex::new(CLOSING_WORDS)?,
        released: SetOnce::new(),
    });
    let certificate = Certificate {
        pem: fs::read_to_string(CERTIFICATE_FILE)?,
        key_pem: fs::read_to_string(KEY_FILE)?,
    };
    let tls = TlsAcceptor::from(Arc::new(certificate.server_config(row.back.protocol())));
    let mut release = signal(SignalKind::from_raw(RELEASE.as_raw()))?;
    let listener = TcpSocket::new_v4()?;
    listener.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = listener.listen(4096)?;
    loop {
        let socket = tokio::select! {
            accepted = listener.accept() => accepted?.0,
            _ = release.recv() => {
                mock.released.set(()).ok();
                continue;
            }
        };
        socket.set_nodelay(true)?;
        let (mock, tls) = (mock.clone(), tls.clone());
        tokio::spawn(async move {
            match row.back.has_tls() {
                true => mock.converse(tls.accept(socket).await?).await,
                false => mock.converse(socket).await,
            }
        });
    }
}

impl Mock {
    async fn converse(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let (link, socket) = (self.row.back, TokioIo::new(socket));
        let service = service_fn(move |request| self.clone().answer(request));
        Ok(match link {
            Link::Http2 => {
                http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service).await
            }
            _ => http1::Builder::new().serve_connection(socket, service).await,
        }?)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        if request.method() != Method::POST {
            return describe_self(request.uri().path());
        }
        if self.row.name == ORDINARY_STREAM.name {
            let body = request.into_body().collect().await?.to_bytes();
            if memchr::memmem::rfind(&body, br#""stream":true"#).is_none() {
                let response = Response::builder().header(CONTENT_TYPE, "application/json");
                return Ok(response.body(Full::new(self.small_reply.clone()).boxed_unsync())?);
            }
        } else if !self.has_closing_words(request.into_body()).await? {
            let refusal = Full::from("the prompt did not reach the upstream").boxed_unsync();
            return Ok(Response::builder().status(StatusCode::BAD_REQUEST).body(refusal)?);
        }
        let response = Response::builder().header(CONTENT_TYPE, replies::content_type(self.row));
        let Reply::Stream(pace) = self.row.reply else {
            return Ok(response.body(Full::new(self.pieces[0].clone()).boxed_unsync())?);
        };

        // Each piece is due at a fixed time, so that one late timer does not delay the rest.
        let start = Instant::now();
        let frames = stream::iter(0..self.pieces.len()).then(move |index| {
            let mock = self.clone();
            async move {
                match pace {
                    // hyper gathers pieces until the body makes it wait, and then writes them.
                    Pace::BackToBack => tokio::task::yield_now().await,
                    Pace::Every(pause) => sleep_until(start + pause * (index as u32 + 1)).await,
                    Pace::Held if index > 0 => *mock.released.wait().await,
                    Pace::Held | Pace::Bursts => {}
                }
                Ok(Frame::data(mock.pieces[index].clone()))
            }
        });
        Ok(response.body(BodyExt::boxed_unsync(StreamBody::new(frames)))?)
    }

    /// Searches a body as it arrives, so that a large one does not hold up the others here.
    async fn has_closing_words(&self, mut body: Incoming) -> Result<bool> {
        let (mut found, mut seam) = (false, Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            let reach = CLOSING_WORDS.len().min(data.len());
            seam.extend_from_slice(&data[..reach]);
            found = found || [&seam[..], &data].iter().any(|it| self.closing_words.is_match(it));
            if reach < data.len() {
                seam = data[data.len() - reach..].to_vec();
            }
        }
        Ok(found)
    }
}

/// What peers ask before they use an upstream. smg wants one that it recognises.
fn describe_self(path: &str) -> Result<Response<Body>> {
    let model = json!({ "id": UPSTREAM_MODEL, "object": "model", "owned_by": "vllm" });
    let (status, body) = match path {
        "/health" => (StatusCode::OK, json!({})),
        "/v1/models" => (StatusCode::OK, json!({ "object": "list", "data": [model] })),
        _ => (StatusCode::NOT_FOUND, json!({})),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    Ok(response.body(Full::from(body.to_string()).boxed_unsync())?)
}
