//! Loads that would exhaust memory or connections. Each is refused quickly, in a small multiple of
//! `server.max_total_body_bytes`, while other callers are served.

use std::io::Write;

use agentrouter_harness::*;
use futures_util::future::{join_all, select_all};
use futures_util::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinHandle;

const MB: usize = 1 << 20;
/// This is for the whole process, with its code and with compiling its plugins.
const MAX_PEAK_MB: u64 = 512;
const ANN: &str = "secret-of-ann";

/// A gateway under load from the key `ann`, which the key `bob` must not notice.
struct Rig {
    mock: Mock,
    gateway: Gateway,
}

impl Rig {
    async fn start(server: &str, limits_of_ann: &str) -> Self {
        Self::with_total(64 * MB, server, limits_of_ann).await
    }

    async fn with_total(total: usize, server: &str, limits_of_ann: &str) -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        let mock = Mock::start().await;
        let config = format!("[server]\nmax_total_body_bytes = {total}\n{server}\n")
            + &mock.model("m", "openai")
            + &echo_block("e")
            + &key_block("bob")
            + &key_block("ann")
            + limits_of_ann;
        Self { gateway: Gateway::start(&config).await, mock }
    }

    async fn assert_serves_bob(&self) {
        let turn = "x".repeat(400 << 10);
        self.gateway.chat("e", &turn).bearer("secret-of-bob").send().await.answer();
        let peak = self.gateway.peak_resident_bytes() >> 20;
        println!("{}: a peak of {peak} MB", std::thread::current().name().unwrap());
        assert!(peak < MAX_PEAK_MB, "a peak of {peak} MB");
    }

    /// Opens connections, a hundred at a time, and sends `bytes` on each.
    async fn crowd(&self, count: usize, bytes: &[u8]) -> Vec<RawConnection> {
        let open = async |_| {
            let mut connection = self.gateway.connect().await;
            connection.write(bytes).await;
            connection
        };
        stream::iter(0..count).map(open).buffered(100).collect().await
    }

    /// Sends `request` many times while the model holds its answers, and returns how many of them
    /// the gateway kept. It must have refused the rest without waiting.
    async fn flood(&self, count: usize, request: Request) -> usize {
        let gate = Gate::default();
        self.mock.always(Turn::text("Hi").held(Point::Head, &gate)).forget_requests();
        let calls: Vec<_> = (0..count).map(|_| request.clone().bearer(ANN).spawn()).collect();
        let ended = || calls.iter().filter(|call| call.is_finished()).count();
        eventually("all to be held or refused", async || ended() + self.mock.count() == count)
            .await;
        self.assert_serves_bob().await;
        gate.open();
        count_served(calls).await
    }

    fn post(&self, body: impl Into<bytes::Bytes>) -> Request {
        self.gateway.post_bytes(Api::Chat.path(), body)
    }

    fn ask_as_ann(&self) -> Request {
        self.gateway.chat("e", "Hi").bearer(ANN)
    }
}

async fn count_served(calls: Vec<JoinHandle<Reply>>) -> usize {
    let replies = join_all(calls).await.into_iter().map(Result::unwrap);
    let (served, refused): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.status == 200);
    refused.iter().for_each(|reply| assert_eq!(reply.error(503).code, "gateway_busy"));
    served.len()
}

/// It is padded with white space, so that the mock has little to keep.
fn body_of(bytes: usize) -> String {
    let body = Api::Chat.write(&Conversation::new("m").user("Hi")).to_string();
    " ".repeat(bytes - body.len()) + &body
}

fn head_of_ann(length: usize) -> String {
    RawConnection::head(&format!("authorization: Bearer {ANN}\r\ncontent-length: {length}"))
}

fn large_reply(bytes: usize) -> Turn {
    let message = r#"{"choices":[{"message":{"content":"TEXT"},"finish_reason":"stop"}]}"#;
    Turn::raw(200, "application/json", &message.replace("TEXT", &"x".repeat(bytes)))
}

#[tokio::test]
async fn unfinished_heads_get_431_as_soon_as_they_pass_the_limit() {
    let rig = Rig::start("", "").await;
    let head = |bytes| "POST /v1/messages HTTP/1.1\r\nx-padding: ".to_owned() + &"x".repeat(bytes);
    let mut crowd = rig.crowd(1, head(33 << 10).as_bytes()).await;
    crowd.extend(rig.crowd(5000, head(400 << 10).as_bytes()).await);
    for connection in &mut crowd {
        assert_eq!(connection.status().await, 431);
    }
    rig.assert_serves_bob().await;
}

#[tokio::test]
async fn an_http2_head_has_the_same_limit_whether_or_not_it_ends() {
    let rig = Rig::start("", "").await;
    let padded = |bytes| rig.ask_as_ann().http2().header("x-padding", &"x".repeat(bytes)).send();
    padded(31 << 10).await.answer();
    assert_eq!(padded(33 << 10).await.status, 431);

    // After empty settings, one header is announced as 2 MB long and sent in frames of 16 KB.
    let mut endless = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
    endless.extend(b"\0\0\x07\x01\0\0\0\0\x01\0\x01x\x7f\xff\xff\x7f");
    for _ in 0..6 {
        endless.extend(b"\0\x40\0\x09\0\0\0\0\x01".iter().chain(&[b'x'; 16 << 10]));
    }
    rig.crowd(1, &endless).await[0].read_to_end().await;
}

#[tokio::test]
async fn bodies_of_any_size_share_the_total() {
    let rig = Rig::start("", "").await;
    assert!((20..=48).contains(&rig.flood(1000, rig.post(body_of(MB - 1))).await));
}

#[tokio::test]
async fn inflated_bodies_and_their_windows_share_the_total() {
    let rig = Rig::start("", "").await;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(body_of(MB - 1).as_bytes()).unwrap();
    let gzip = rig.post(gzip.finish().unwrap()).header("content-encoding", "gzip");
    assert!((1..=48).contains(&rig.flood(3500, gzip).await));

    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(27).unwrap();
    zstd.write_all(body_of(20 * MB).as_bytes()).unwrap();
    let zstd = rig.post(zstd.finish().unwrap()).header("content-encoding", "zstd");
    assert!((1..=2).contains(&rig.flood(30, zstd).await));
}

#[tokio::test]
async fn the_index_of_a_body_of_tiny_values_is_counted() {
    let rig = Rig::start("", "").await;
    let mut body = Api::Chat.write(&Conversation::new("m").user("Hi").tool("weather"));
    body["tools"][0]["function"]["parameters"]["enum"] = vec![0; 200_000].into();
    // The bodies alone would all fit.
    let request = rig.post(body.to_string());
    assert!((1..=6).contains(&rig.flood(40, request).await));
}

#[tokio::test]
async fn a_body_larger_than_the_total_leaves_memory_for_other_keys() {
    let rig = Rig::with_total(4 * MB, "", "").await;
    assert_eq!(rig.flood(2, rig.post(body_of(5 * MB))).await, 1);
}

#[tokio::test]
async fn unfinished_uploads_count_against_a_keys_concurrency() {
    let rig = Rig::start("", "max_concurrent = 1").await;
    let head = head_of_ann(MB).replace("host:", "expect: 100-continue\r\nhost:");
    let mut first = rig.crowd(1, head.as_bytes()).await;
    assert_eq!(first[0].status().await, 100);
    let upload = head_of_ann(MB) + &" ".repeat(100 << 10);
    for connection in &mut rig.crowd(3400, upload.as_bytes()).await {
        assert_eq!(connection.status().await, 429);
    }
    rig.assert_serves_bob().await;
    drop(first);
    eventually("the slot", async || rig.ask_as_ann().send().await.status == 200).await;
}

#[tokio::test]
async fn unread_replies_count_against_a_keys_concurrency() {
    let rig = Rig::start("", "max_concurrent = 2").await;
    rig.mock.always(large_reply(20 * MB));
    let ask = || rig.gateway.chat("m", "Hi").bearer(ANN);
    let (unread, unread_http2) = (ask().open().await, ask().http2().open().await);
    for _ in 0..127 {
        assert_mentions(&ask().send().await.error(429).message, &["unread replies"]);
    }
    rig.assert_serves_bob().await;
    for reply in [unread, unread_http2] {
        assert_eq!(reply.finish().await.status, 200);
        rig.ask_as_ann().send().await.answer();
    }
}

#[tokio::test]
async fn unread_replies_share_the_total() {
    let rig = Rig::start("", "").await;
    rig.mock.always(large_reply(10 * MB));
    let mut statuses = Vec::new();
    let mut unread = Vec::new();
    for _ in 0..8 {
        unread.extend(rig.crowd(1, (head_of_ann(100) + &body_of(100)).as_bytes()).await);
        statuses.push(unread.last_mut().unwrap().status().await);
    }
    assert_eq!(statuses, [200, 200, 200, 200, 503, 503, 503, 503]);
    rig.assert_serves_bob().await;
}

#[tokio::test]
async fn replies_that_are_being_collected_share_the_total() {
    let rig = Rig::start("", "").await;
    let flood = Fault::Repeat { bytes: "x".repeat(MB), times: 10, every_ms: 0 };
    let unfinished = |turn: Turn, point| turn.at(point, flood.clone()).at(point, Fault::Hang);
    for is_stream in [false, true] {
        rig.mock.always(unfinished(Turn::text("Hi"), Point::BeforeOutput));
        let ask =
            rig.gateway.ask(Api::Chat, &Conversation::new("m").user("Hi").streamed(is_stream));
        let mut calls: Vec<_> = (0..40).map(|_| ask.clone().bearer(ANN).spawn()).collect();
        let ended = || calls.iter().filter(|call| call.is_finished()).count();
        eventually("refusals", async || ended() >= 36).await;
        rig.assert_serves_bob().await;
        calls.extract_if(.., |call| !call.is_finished()).for_each(|call| call.abort());
        assert_eq!(count_served(calls).await, 0);
    }
}

#[tokio::test]
async fn streams_that_are_kept_for_the_cache_share_the_total() {
    let rig = Rig::start("[cache]\nenabled = true", "").await;
    let chunk =
        json!({ "choices": [{ "index": 0, "delta": { "content": "x".repeat(32 << 10) } }] });
    let flood = Fault::Repeat { bytes: format!("data: {chunk}\n\n"), times: 96, every_ms: 0 };
    rig.mock
        .always(Turn::text("Hi").at(Point::AfterOutput, flood).at(Point::BeforeLast, Fault::Hang));
    let ask = |number: usize| rig.gateway.chat_stream("m", &number.to_string()).bearer(ANN).spawn();
    let (first_to_end, ..) = select_all((0..20).map(ask)).await;
    let last_event = first_to_end.unwrap().text().trim_end().lines().last().unwrap().to_owned();
    assert_mentions(&last_event, &["gateway_busy"]);
    rig.assert_serves_bob().await;
}

#[tokio::test]
async fn streams_that_are_recorded_for_a_session_share_the_total() {
    let rig = Rig::with_total(4 * MB, "[sessions]\nhistory = true", "").await;
    let chunk =
        json!({ "choices": [{ "index": 0, "delta": { "content": "x".repeat(32 << 10) } }] });
    let flood = Fault::Repeat { bytes: format!("data: {chunk}\n\n"), times: 56, every_ms: 0 };
    rig.mock
        .always(Turn::text("Hi").at(Point::AfterOutput, flood).at(Point::BeforeLast, Fault::Hang));
    let ask = |session| {
        rig.gateway.chat_stream("m", "Hi").header("x-session-id", session).bearer(ANN).spawn()
    };
    let (first_to_end, ..) = select_all(["a", "b"].map(ask)).await;
    let last_event = first_to_end.unwrap().text().trim_end().lines().last().unwrap().to_owned();
    assert_mentions(&last_event, &["gateway_busy"]);
    rig.assert_serves_bob().await;
}

#[tokio::test]
async fn connections_that_serve_nobody_make_way_for_callers() {
    let rig = Rig::start("max_connections = 40", "").await;
    let gate = Gate::default();
    rig.mock.always(Turn::text("one two").held(Point::BeforeLast, &gate));
    let stream = rig.gateway.chat_stream("m", "Hi").bearer(ANN).open().await;
    let sockets = rig.gateway.sockets();
    let without_key = RawConnection::head("content-length: 1000");
    let mut crowds = Vec::new();
    for sent in ["", "POST /v1", &without_key] {
        crowds.push(rig.crowd(100, sent.as_bytes()).await);
        rig.assert_serves_bob().await;
        assert!(rig.gateway.sockets() <= sockets + 45);
    }
    gate.open();
    assert_eq!(stream.finish().await.answer().text, "one two");
}

#[tokio::test]
async fn one_key_cannot_take_every_connection_or_stream() {
    let rig = Rig::start("max_connections = 40", "").await;
    let ask = rig.gateway.chat("m", "Hi");
    assert_eq!(rig.flood(36, ask.clone()).await, 30);
    assert_eq!(rig.flood(36, ask.http2()).await, 30);
}
