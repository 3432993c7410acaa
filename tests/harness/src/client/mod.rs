//! An HTTP client that opens a connection for each request, and panics on transport errors.

mod raw;
mod reply;
mod sse;

use std::net::SocketAddr;
use std::path::PathBuf;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::task::JoinHandle;

pub use raw::RawConnection;
pub use reply::{Reply, Stream};
pub use sse::Event;

use crate::{Api, CERTIFICATE, Conversation, in_time};

#[derive(Debug, Clone)]
pub struct Client {
    /// Scheme and address.
    pub url: String,
    /// While this file exists, each request carries its text as a bearer token.
    token_file: Option<PathBuf>,
}

#[derive(Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    inner: http::Request<Full<Bytes>>,
    http2: bool,
}

impl Client {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), token_file: None }
    }

    pub(crate) fn with_token_from(self, file: PathBuf) -> Self {
        Self { token_file: Some(file), ..self }
    }

    pub fn addr(&self) -> SocketAddr {
        self.url.split_once("://").unwrap().1.parse().unwrap()
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let builder = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = Request { inner: builder.body(Full::default()).unwrap(), http2: false };
        match self.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()) {
            Some(token) => request.bearer(token.trim()),
            None => request,
        }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str, body: &Value) -> Request {
        self.post_bytes(path, body.to_string())
    }

    /// A body that claims to be JSON, exactly as given.
    pub fn post_bytes(&self, path: &str, body: impl Into<Bytes>) -> Request {
        self.request("POST", path).header("content-type", "application/json").body(body)
    }

    pub fn ask(&self, api: Api, conversation: &Conversation) -> Request {
        let request = self.post(api.path(), &api.write(conversation));
        match api {
            Api::Messages => request.header("anthropic-version", "2023-06-01"),
            Api::Chat | Api::Responses => request,
        }
    }

    /// A chat completion of one user message.
    pub fn chat(&self, model: &str, text: &str) -> Request {
        self.ask(Api::Chat, &Conversation::new(model).user(text))
    }

    pub fn chat_stream(&self, model: &str, text: &str) -> Request {
        self.ask(Api::Chat, &Conversation::new(model).user(text).streamed(true))
    }

    pub async fn connect(&self) -> RawConnection {
        RawConnection::open(self.addr()).await
    }
}

impl Request {
    /// Replaces any earlier value.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name = http::HeaderName::try_from(name).unwrap();
        self.inner.headers_mut().insert(name, value.as_bytes().try_into().unwrap());
        self
    }

    pub fn bearer(self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.inner.body_mut() = Full::new(body.into());
        self
    }

    pub fn http2(self) -> Self {
        Self { http2: true, ..self }
    }

    /// Reads the whole reply.
    pub async fn send(self) -> Reply {
        self.open().await.finish().await
    }

    /// Sends in the background. Aborting the task hangs up.
    pub fn spawn(self) -> JoinHandle<Reply> {
        tokio::spawn(self.send())
    }

    /// Reads as much of the reply as comes, from a server that may be gone.
    pub async fn send_regardless(self) {
        if let Ok(response) = self.response().await {
            _ = in_time("the reply's end", http_body_util::BodyExt::collect(response.into_body()))
                .await;
        }
    }

    /// Reads only the reply's head.
    pub async fn open(self) -> Stream {
        let path = self.inner.uri().path().to_owned();
        Stream::new(path, self.response().await.expect("the request failed"))
    }

    async fn response(
        self,
    ) -> Result<http::Response<hyper::body::Incoming>, hyper_util::client::legacy::Error> {
        let tls = HttpsConnectorBuilder::new().with_tls_config(CERTIFICATE.client_config());
        let connector = match self.http2 {
            true => tls.https_or_http().enable_http2().build(),
            false => tls.https_or_http().enable_http1().build(),
        };
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        let client = builder.http2_only(self.http2).build(connector);
        in_time("the reply's head", client.request(self.inner)).await
    }
}
