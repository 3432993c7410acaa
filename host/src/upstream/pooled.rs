//! A call's hold on a pooled connection, which decides whether that is used again.

use std::sync::Arc;

use http_body_util::Full;
use hyper_util::client::legacy::{self, connect::CaptureConnection};

use super::connect::Connector;
use super::socket::Upload;
use crate::wire::Rope;

pub type Pool = legacy::Client<Connector, Full<Rope>>;

/// An HTTP/1 connection that is kept for other calls.
pub struct Connection(CaptureConnection);

/// A call in progress.
pub struct Call {
    pub pool: Arc<Pool>,
    pub connection: CaptureConnection,
    /// The connection is known to be fit for other calls, which may be using it already.
    pub is_released: bool,
    pub is_http2: bool,
}

impl Connection {
    /// Keeps later calls from using it.
    pub fn retire(&self) {
        self.0.connection_metadata().iter().for_each(|it| it.poison());
    }
}

impl Call {
    pub fn connection(&self) -> Option<Connection> {
        (!self.is_http2).then(|| Connection(self.connection.clone()))
    }
}

impl Drop for Call {
    /// Hyper finishes writing a request before it closes the connection. If the server has stopped
    /// reading, that would hold the socket and the request's body for ever.
    fn drop(&mut self) {
        if !self.is_released
            && let Some(connection) = &*self.connection.connection_metadata()
        {
            let mut extras = http::Extensions::new();
            connection.get_extras(&mut extras);
            if let Some(upload) = extras.get::<Upload>() {
                connection.poison();
                upload.abort();
            }
        }
    }
}
