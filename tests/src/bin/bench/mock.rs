//! The upstream: it answers every request with one row's prepared reply, as cheaply as it can.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use regex::bytes::Regex;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};

use crate::rows::{Pace, Reply, Row};
use crate::{replies, requests};

type Body = UnsyncBoxBody<Bytes, Infallible>;

struct Mock {
    reply: Reply,
    pieces: Vec<Bytes>,
    closing_words: Regex,
}

pub async fn serve(row: &Row, port: u16) -> Result<()> {
    let mock = Arc::new(Mock {
        reply: row.reply,
        pieces: replies::pieces(row),
        closing_words: Regex::new(requests::CLOSING_WORDS)?,
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let mock = mock.clone();
        let service = service_fn(move |request| mock.clone().answer(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

impl Mock {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let prompt = request.into_body().collect().await?.to_bytes();
        if !self.closing_words.is_match(&prompt) {
            let refusal = Full::from("the prompt did not reach the upstream").boxed_unsync();
            return Ok(Response::builder().status(StatusCode::BAD_REQUEST).body(refusal)?);
        }
        let Reply::Stream(pace) = self.reply else {
            let body = Full::new(self.pieces[0].clone()).boxed_unsync();
            return Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(body)?);
        };

        // Each piece is due at a fixed time, so that one late timer does not delay the rest.
        let start = Instant::now();
        let frames = stream::iter(self.pieces.clone().into_iter().zip(1..)).then(
            move |(piece, number)| async move {
                match pace {
                    // hyper gathers pieces until the body makes it wait, and then writes them.
                    Pace::BackToBack => tokio::task::yield_now().await,
                    Pace::Bursts => {}
                    Pace::Every(pause) => sleep_until(start + pause * number).await,
                }
                Ok(Frame::data(piece))
            },
        );
        let body = BodyExt::boxed_unsync(StreamBody::new(frames));
        Ok(Response::builder().header(CONTENT_TYPE, "text/event-stream").body(body)?)
    }
}
