//! One client's connection, in HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::activity::{Activity, Watched};
use crate::pipeline;

/// Hyper's own default. It bounds a request's head, but also each read of a body.
const MIN_BUFFER_BYTES: usize = 400 << 10;
/// On draining, how long a connection with no request gets to say goodbye.
const FAREWELL: Duration = Duration::from_millis(250);

pub async fn serve(shared: &Shared, socket: TcpStream, peer: IpAddr) {
    _ = socket.set_nodelay(true);
    let activity = Arc::new(Activity::default());
    let socket = Watched::new(socket, activity.clone());
    let Some(tls) = &shared.tls else { return serve_http(shared, socket, peer, activity).await };
    let idle = Duration::from_millis(shared.gateway.snapshot().config.server.idle_timeout_ms);
    let secured = async {
        if let Some(Ok(Ok(socket))) =
            shared.draining.run_until_cancelled(timeout(idle, tls.accept(socket))).await
        {
            serve_http(shared, socket, peer, activity).await;
        }
    };
    // Or every plain connection would carry TLS's buffers.
    Box::pin(secured).await;
}

async fn serve_http(
    shared: &Shared,
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: IpAddr,
    activity: Arc<Activity>,
) {
    let (mut idle, stalled, max_head) = {
        let server = &shared.gateway.snapshot().config.server;
        (
            Duration::from_millis(server.idle_timeout_ms),
            Duration::from_millis(server.write_timeout_ms),
            server.max_header_bytes,
        )
    };
    let service = service_fn(|request: http::Request<_>| {
        let version = request.version();
        let (gateway, in_flight) = (shared.gateway.clone(), activity.begin_request());
        // Boxed so that a connection which is idle or streaming does not hold the space.
        Box::pin(async move {
            let response = pipeline::handle(gateway, peer, request).await;
            Ok::<_, Infallible>(response.map(|body| in_flight.until_sent(body, version)))
        })
    });
    // The pipeline applies the exact limit on headers, with an error in the client's format.
    let max_head = max_head.saturating_mul(2).max(MIN_BUFFER_BYTES);
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(max_head).header_read_timeout(None);
    builder.http2().max_header_list_size(max_head.try_into().unwrap_or(u32::MAX));

    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    // A token of its own, so that polling it takes no lock that other workers want.
    let mut draining = pin!(shared.draining.child_token().cancelled_owned());
    let mut check = pin!(sleep(idle.min(stalled)));
    let (mut is_draining, mut is_watching) = (false, false);
    poll_fn(|context| {
        loop {
            if connection.as_mut().poll(context).is_ready() {
                return Poll::Ready(());
            }
            // A stream wakes this task for each chunk. The other two have its waker by then, and
            // their flags cost less to read than they do to poll.
            let must_drain = !is_draining && shared.gateway.is_draining();
            if is_watching && !must_drain && !check.is_elapsed() {
                return Poll::Pending;
            }
            // A task that has used up its turn is polled again, but sets no timer in this one.
            is_watching = tokio::task::coop::has_budget_remaining();
            let left = match !is_draining && draining.as_mut().poll(context).is_ready() {
                true => {
                    connection.as_mut().graceful_shutdown();
                    (is_draining, idle) = (true, FAREWELL);
                    Some(FAREWELL)
                }
                false => {
                    ready!(check.as_mut().poll(context));
                    activity.time_left(idle, stalled)
                }
            };
            let Some(left) = left else { return Poll::Ready(()) };
            check.set(sleep(left));
            is_watching = false;
        }
    })
    .await
}
