//! When an upstream connection is used again, and when a request is sent again.

use agentrouter_harness::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// An upstream whose sockets the test works itself. The gateway has one worker, and so one pool.
pub struct Rig {
    listener: TcpListener,
    pub gateway: Gateway,
}

impl Rig {
    pub async fn start(model_type: &str) -> Self {
        Self::with(model_type, "").await
    }

    async fn with(model_type: &str, more: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model =
            model_block("m", model_type, &format!("http://{}", listener.local_addr().unwrap()));
        let config = "server.workers = 1\nretry.attempts = 0".to_owned() + &model + more;
        Self { listener, gateway: Gateway::start(&(config + &rule_block("all", "m"))).await }
    }

    pub async fn accept(&self) -> TcpStream {
        in_time("a new connection", self.listener.accept()).await.unwrap().0
    }

    /// Has one request served on a new connection, and returns that connection.
    async fn serve_one(&self) -> TcpStream {
        let call = self.gateway.chat("m", "Hi").spawn();
        let mut socket = self.accept().await;
        read_request(&mut socket).await;
        reply(&mut socket, 200, ANSWER).await;
        assert_eq!(call.await.unwrap().status, 200);
        socket
    }

    /// Dropping the socket would not close it while another test is starting a process, since that
    /// process has a copy of it for a moment.
    async fn serve_one_and_close(&self) {
        self.serve_one().await.shutdown().await.unwrap();
    }
}

const ANSWER: &str = r#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#;

/// Reads a request's head, and returns the length of its body.
async fn read_head(socket: &mut TcpStream) -> usize {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(in_time("a request", socket.read_u8()).await.unwrap().into());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    length.unwrap().parse().unwrap()
}

pub async fn read_request(socket: &mut TcpStream) {
    let mut body = vec![0; read_head(socket).await];
    socket.read_exact(&mut body).await.unwrap();
}

async fn reply(socket: &mut TcpStream, status: u16, body: &str) {
    let head = format!("HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length");
    socket.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes()).await.unwrap();
}

/// Returns how many more bytes came before the gateway closed the connection.
async fn until_closed(socket: &mut TcpStream) -> usize {
    let mut rest = Vec::new();
    _ = in_time("the gateway to close the connection", socket.read_to_end(&mut rest)).await;
    rest.len()
}

/// A prompt too long for the sockets' buffers, so that sending it waits for the server.
fn long_prompt() -> String {
    "x".repeat(16 << 20)
}

#[tokio::test]
async fn a_connection_is_not_used_again_after_an_error_status() {
    let rig = Rig::start("openai").await;
    for (status, body) in [(413, r#"{"error":"too large"}"#), (413, ""), (401, ""), (307, "")] {
        let call = rig.gateway.chat("m", "A private prompt").spawn();
        let mut socket = rig.accept().await;
        let unread = read_head(&mut socket).await;
        reply(&mut socket, status, body).await;
        assert!(call.await.unwrap().status >= 400);

        assert_eq!(until_closed(&mut socket).await, unread, "{status}");
    }
}

#[tokio::test]
async fn a_connection_is_not_used_again_after_a_success_that_holds_no_answer() {
    let rig = Rig::start("openai").await;
    for body in ["<html>Sign in to the proxy</html>", r#"{"error":"no route"}"#, "{}"] {
        let call = rig.gateway.chat("m", "A private prompt").spawn();
        let mut socket = rig.accept().await;
        let unread = read_head(&mut socket).await;
        reply(&mut socket, 200, body).await;
        assert!(call.await.unwrap().status >= 400);

        rig.serve_one_and_close().await;
        assert_eq!(until_closed(&mut socket).await, unread, "{body}");
    }
}

#[tokio::test]
async fn a_body_that_a_service_left_unread_is_not_in_front_of_another_callers_request() {
    let rig = Rig::with("http", &(key_block("ann") + &key_block("bob"))).await;
    let mut sockets = Vec::new();
    for key in ["secret-of-ann", "secret-of-bob"] {
        let call = rig.gateway.chat("m", "A private prompt").bearer(key).spawn();
        let mut socket = rig.accept().await;
        let unread = read_head(&mut socket).await;
        reply(&mut socket, 200, ANSWER).await;
        assert_eq!(call.await.unwrap().status, 200);
        sockets.push((socket, unread));
    }

    let call = rig.gateway.chat("m", "Again").bearer("secret-of-ann").spawn();
    let (kept, unread) = &mut sockets[0];
    kept.read_exact(&mut vec![0; *unread]).await.unwrap();
    read_request(kept).await;
    reply(kept, 200, ANSWER).await;
    assert_eq!(call.await.unwrap().status, 200);
}

#[tokio::test]
async fn a_reply_before_the_requests_end_closes_the_connection_and_stops_the_upload() {
    let rig = Rig::start("openai").await;
    for (status, body) in [(200, ANSWER), (413, r#"{"error":"too large"}"#)] {
        let call = rig.gateway.chat("m", &long_prompt()).spawn();
        let mut socket = rig.accept().await;
        let unread = read_head(&mut socket).await;
        reply(&mut socket, status, body).await;
        assert_eq!(call.await.unwrap().status, status);

        rig.serve_one_and_close().await;
        assert!(until_closed(&mut socket).await < unread, "{status}");
    }
}

#[tokio::test]
async fn a_refusal_is_read_even_though_the_server_closed_without_reading() {
    let rig = Rig::start("openai").await;
    let call = rig.gateway.chat("m", &long_prompt()).spawn();
    let mut socket = rig.accept().await;
    read_head(&mut socket).await;
    reply(&mut socket, 413, r#"{"error":"too large"}"#).await;
    drop(socket);
    assert_mentions(&call.await.unwrap().error(413).message, &["too large"]);
}

#[tokio::test]
async fn a_request_that_the_server_may_have_read_is_not_sent_again() {
    for model_type in ["http", "openai"] {
        let rig = Rig::start(model_type).await;
        let mut kept = rig.serve_one().await;

        let call = rig.gateway.chat("m", "Charge the card").spawn();
        read_request(&mut kept).await;
        drop(kept);

        // A second sending would wait for an answer from the listener, and never get one.
        in_time("the failure", call).await.unwrap().error(502);
    }
}

#[tokio::test]
async fn a_kept_connection_that_the_upstream_has_closed_costs_the_client_nothing() {
    let rig = Rig::start("openai").await;
    for _ in 0..3 {
        rig.serve_one_and_close().await;
    }
}
