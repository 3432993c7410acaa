//! More than the gateway can take: it refuses quickly, stays the same size, and recovers.

mod memory;

use agentrouter_harness::*;
use futures_util::future::join_all;
use tokio::task::JoinHandle;

const MB: usize = 1 << 20;

fn megabytes(gateway: &Gateway) -> u64 {
    gateway.resident_bytes() >> 20
}

fn finished(calls: &[JoinHandle<Reply>]) -> usize {
    calls.iter().filter(|call| call.is_finished()).count()
}

/// How many were served. The others must have been told to come back, with this code.
async fn served(calls: Vec<JoinHandle<Reply>>, code: &str) -> usize {
    let replies = join_all(calls).await.into_iter().map(Result::unwrap);
    let (served, refused): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.status == 200);
    for reply in refused {
        assert_eq!((reply.error(503).code.as_str(), reply.retry_after()), (code, 1));
    }
    served.len()
}

async fn connections(gateway: &Gateway, count: usize) -> Vec<RawConnection> {
    join_all((0..count).map(|_| gateway.connect())).await
}

/// Padded with white space, so that the mock has little to keep.
fn body_of(bytes: usize) -> String {
    let body = Api::Chat.write(&Conversation::new("m").user("Hi")).to_string();
    " ".repeat(bytes - body.len()) + &body
}

#[tokio::test]
async fn ten_times_the_capacity_is_refused_at_once_in_steady_memory() {
    let mock = Mock::start().await;
    let config = mock.model("m", "openai") + "capacity = 4\nqueue.max_waiting = 4";
    let (gateway, mut resident) = (Gateway::start(&config).await, Vec::new());
    let prompt = "x".repeat(32 << 10);
    for _ in 0..30 {
        let gate = Gate::default();
        mock.always(Turn::text("Hi").held(Point::Head, &gate));
        let calls: Vec<_> = (0..40).map(|_| gateway.chat("m", &prompt).spawn()).collect();
        eventually("refusals while the model is busy", async || finished(&calls) == 32).await;
        resident.push(megabytes(&gateway));
        gate.open();
        assert_eq!(served(calls, "model_busy").await, 8);
    }
    assert_eq!(mock.peak_concurrency(), 4);
    assert!(*resident[25..].iter().min().unwrap() <= resident[9] + 12, "{resident:?}");
}

#[tokio::test]
async fn idle_and_slow_clients_hold_up_nobody_and_are_dropped() {
    let limits = "server = { idle_timeout_ms = 3000, read_timeout_ms = 3000 }".to_owned();
    let gateway = Gateway::start(&(limits + &echo_block("m"))).await;
    gateway.chat("m", "Hi").send().await.answer();
    let (sockets, resident) = (gateway.sockets(), megabytes(&gateway));
    let mut crowd = connections(&gateway, 300).await;
    let in_body = RawConnection::head("content-length: 60000000") + "{";
    for (connection, sent) in crowd.iter_mut().zip(["", "POST /v1", &in_body].iter().cycle()) {
        connection.write(sent).await;
    }

    gateway.chat("m", "Hi").send().await.answer();

    assert!(gateway.sockets() >= sockets + 290);
    assert!(megabytes(&gateway) < resident + 40);
    eventually("the crowd to be dropped", async || gateway.sockets() < sockets + 10).await;
}

#[tokio::test]
async fn many_maximal_bodies_share_one_total_and_leave_some_for_small_ones() {
    let (mock, size) = (Mock::start().await, 8 * MB);
    let limits =
        format!("server = {{ max_body_bytes = {size}, max_total_body_bytes = {} }}", 34 * MB);
    let gateway = Gateway::start(&(limits + &mock.model("m", "openai") + &echo_block("e"))).await;
    let plain = gateway.post_bytes(Api::Chat.path(), body_of(size));
    let packed = plain.clone().body(zstd::encode_all(body_of(size).as_bytes(), 1).unwrap());
    let resident = megabytes(&gateway);
    for request in [plain.clone(), packed.header("content-encoding", "zstd")] {
        let gate = Gate::default();
        mock.always(Turn::text("Hi").held(Point::Head, &gate)).forget_requests();
        let calls: Vec<_> = (0..60).map(|_| request.clone().spawn()).collect();
        eventually("all to be held or refused", async || finished(&calls) + mock.count() == 60)
            .await;

        // Holding them all would take 480.
        let grown = megabytes(&gateway).saturating_sub(resident);
        println!("grew by {grown} MB");
        assert!(grown < 400);
        gateway.chat("e", "Hi").send().await.answer();
        gate.open();
        assert!((2..=3).contains(&served(calls, "gateway_busy").await));
    }
    assert_eq!(served((0..3).map(|_| plain.clone().spawn()).collect(), "").await, 3);
}

#[tokio::test]
async fn a_slow_upload_gives_way_only_when_its_room_is_needed() {
    let config = "server.max_total_body_bytes = 1".to_owned() + &echo_block("m");
    let (gateway, body) = (Gateway::start(&config).await, body_of(3 * MB));
    let (most, rest) = body.split_at(2 * MB);
    let stalled = async || {
        let mut connection = gateway.connect().await;
        connection
            .write(RawConnection::head(&format!("content-length: {}", body.len())) + most)
            .await;
        pause(2500).await;
        connection
    };
    let mut alone = stalled().await;
    alone.write(rest).await;
    assert_eq!(alone.status().await, 200);

    let mut in_the_way = stalled().await;
    let request = gateway.post_bytes(Api::Chat.path(), body.clone());
    eventually("room", async || request.clone().send().await.status == 200).await;
    assert_eq!(in_the_way.status().await, 503);
}

#[tokio::test]
async fn an_endless_event_is_given_up() {
    let Failover { gateway, main, .. } = Failover::start("openai", "").await;
    let endless = |point| {
        let flood = Fault::Repeat { bytes: "x".repeat(MB), times: 1000, every_ms: 0 };
        Turn::text("Begun here").at(point, Fault::Bytes("data: ".into())).at(point, flood)
    };
    for api in [Api::Chat, Api::Messages] {
        let ask = |stream| gateway.ask(api, &Conversation::new("main").user("Hi").streamed(stream));
        for stream in [false, true] {
            main.once(endless(Point::BeforeOutput));
            assert_eq!(ask(stream).send().await.served_by(), "backup");
        }
        main.once(endless(Point::AfterOutput));
        assert_mentions(&ask(true).send().await.error(200).message, &["too large"]);
        assert_eq!(ask(true).send().await.served_by(), "main");
    }
    main.wait_for_cancelled(6).await;
    assert!(main.sent_bytes() < 6 * 100 * MB);
}

#[tokio::test]
async fn running_out_of_descriptors_is_not_held_against_a_model() {
    let (mock, health) = (Mock::start().await, "{ path = '/ping', interval_ms = 50 }");
    // So that every call and every probe needs a descriptor.
    mock.choose(|request| match request.path.as_str() {
        "/ping" => Turn::raw(200, "text/plain", "ok").header("connection", "close"),
        _ => Turn::text("Hi").header("connection", "close"),
    });
    let keys = format!("circuit_breaker.failure_threshold = 1\nhealth_check = {health}");
    let gateway = Gateway::start(&(mock.model("m", "openai") + &keys)).await;
    let (mut early, asked) = (gateway.connect().await, Conversation::new("m").user("Hi"));
    let mut status = async || {
        early.ask(&asked).await;
        early.status().await
    };
    assert_eq!(status().await, 200);
    gateway.limit_descriptors(gateway.descriptors() + 20);
    let crowd = connections(&gateway, 60).await;
    gateway.logged("cannot accept").await;

    eventually("a refusal", async || status().await == 503).await;
    gateway.logged("no descriptor").await;
    pause(500).await;
    drop(crowd);

    eventually("an answer", async || gateway.chat("m", "Hi").send().await.status == 200).await;
    assert!(!gateway.log().contains("breaker opened") && !gateway.log().contains("out of service"));
}
