//! Everything that gateways share, on each topology.

use futures_util::future::join_all;

use super::*;

const RESPONSES: &str = "/v1/responses";

fn config(mock: &Mock, url: &str) -> String {
    let replica = |name| mock.model(name, "openai") + "group = 'pool'\n";
    let limited = |name, limits| key_block(name) + limits + "\n";
    [
        format!("[cache]\nenabled = true\ntype = 'redis'\nmax_size_mb = 1\nredis.url = '{url}'\n"),
        "[sessions]\nhistory = true\n[rate_limit]\nglobal.requests_per_minute = 100000\n".into(),
        "[[filters]]\nname = 'secrets'\nplugin = 'redact'\n".into(),
        mock.model("m", "anthropic") + PRICE,
        mock.model("narrow", "openai") + "capacity = 2\n",
        ["a", "b", "c"].map(replica).concat(),
        key_block("ann"),
        limited("hasty", "requests_per_minute = 1\nburst = 7\ntokens_per_minute = 1000000"),
        limited("single", "max_concurrent = 1"),
        limited("member", "team = 'thrifty'\nbudget.usd = 100"),
        "[[teams]]\nname = 'thrifty'\nbudget.usd = 0.6\n".into(),
        "[[routing_rules]]\nname = 'by-plugin'\nplugin = 'unruly'\n".into(),
        plugin_block("unruly", unruly_router()) + "timeout_ms = 20000\n",
        cluster_block(url),
    ]
    .concat()
}

/// A request that the cache does not answer.
fn ask(gateway: &Gateway, model: &str, text: &str) -> Request {
    gateway.chat(model, text).header("cache-control", "no-cache, no-store")
}

async fn limits(gateways: &[Gateway; 2], mock: &Mock) {
    let calls = (0..20).map(|n| status("hasty", ask(&gateways[n % 2], "m", &n.to_string())));
    assert_eq!(join_all(calls).await.iter().filter(|status| **status == 200).count(), 7);

    mock.once(Turn::text("Begun and never ended").at(Point::AfterOutput, Fault::Hang));
    let mut stream = by("single", gateways[0].chat_stream("m", "Hi")).open().await;
    stream.until("Begun").await;
    assert_eq!(status("single", ask(&gateways[1], "m", "Hi")).await, 429);
    drop(stream);
    eventually("the slot", async || status("single", ask(&gateways[1], "m", "Hi")).await == 200)
        .await;

    mock.always(Turn::text("Paid for.").usage(Usage::new(100, 100)));
    for gateway in gateways {
        eventually("an answer", async || status("member", ask(gateway, "m", "Hi")).await == 200)
            .await;
    }
    let refusal = async || by("member", ask(&gateways[0], "m", "Hi")).send().await.error(429).code;
    eventually("the budget's end", async || refusal().await == "insufficient_quota").await;
}

async fn capacity(gateways: &[Gateway; 2], mock: &Mock) {
    mock.always(Turn::text("Slow.").at(Point::Head, Fault::DelayMs(20)));
    let calls = (0..12).map(|n| status("ann", ask(&gateways[n % 2], "narrow", &n.to_string())));
    assert_eq!((join_all(calls).await, mock.peak_concurrency()), (vec![200; 12], 2));
}

async fn cache([one, other]: &[Gateway; 2], mock: &Mock) {
    mock.always(Turn::text(&"x".repeat(200_000)));
    let is_hit = async |gateway: &Gateway, number: u32| {
        let reply = by("ann", gateway.chat("m", &format!("Cache {number}"))).send().await;
        reply.header("x-agentrouter-cache") == Some("hit")
    };
    for number in 0..7 {
        assert!(!is_hit(one, number).await);
    }
    for number in (0..7).rev() {
        assert_eq!(is_hit(other, number).await, number >= 2, "{number}");
    }
}

async fn sessions(gateways: &[Gateway; 2], mock: &Mock) {
    mock.choose(|request| Turn::text(&format!("re {}", request.conversation.last_text())));
    for session in 0..8 {
        let mut replicas = Vec::new();
        for (turn, text) in ["1", "2", "3"].into_iter().enumerate() {
            let request = by("ann", ask(&gateways[turn % 2], "pool", text));
            let reply = request.header("x-session-id", &session.to_string()).send().await;
            replicas.push(reply.served_by().to_owned());
        }
        assert_eq!(heard(mock), ["1", "re 1", "2", "re 2", "3"]);
        assert!(replicas.iter().all(|replica| *replica == replicas[0]), "{replicas:?}");
    }
}

async fn conversations(gateways: &[Gateway; 2]) {
    let mut chat = Conversation::new("pool").user(&"A long opening. ".repeat(400));
    let mut replicas = Vec::new();
    for turn in 0..6 {
        let reply = by("ann", gateways[turn % 2].ask(Api::Chat, &chat)).send().await;
        replicas.push(reply.served_by().to_owned());
        chat = chat.assistant(&reply.answer()).user(&format!("Turn {turn}."));
    }
    assert!(replicas.iter().all(|replica| *replica == replicas[0]), "{replicas:?}");
}

async fn kept_responses([one, other]: &[Gateway; 2], mock: &Mock) {
    let create = async |gateway: &Gateway, body: Value| {
        let reply = by("ann", gateway.post(RESPONSES, &body)).send().await;
        reply.answer();
        reply.json()
    };
    let first = create(one, json!({ "model": "m", "input": "a" })).await;
    let next = json!({ "model": "m", "input": "b", "previous_response_id": first["id"] });
    create(other, next).await;
    assert_eq!(heard(mock), ["a", "re a", "b"]);

    let user = |text| json!({ "role": "user", "content": text });
    let reference = json!({ "type": "item_reference", "id": first["output"][0]["id"] });
    create(other, json!({ "model": "m", "input": [user("c"), reference, user("d")] })).await;
    assert_eq!(heard(mock), ["c", "re a", "d"]);

    let path = format!("{RESPONSES}/{}", first["id"].as_str().unwrap());
    assert_eq!(by("ann", other.get(&path)).send().await.json()["output"], first["output"]);
    assert_eq!(status("ann", other.request("DELETE", &path)).await, 200);
    assert_eq!(status("ann", one.get(&path)).await, 404);
}

async fn plugin_state(gateways: &[Gateway; 2]) {
    let add = async |number: usize| {
        let request = ask(&gateways[number % 2], "m", "Hi").header("x-do", "use");
        let request = request.header("x-with", r#"["add", "hits", "600"]"#);
        by("ann", request).send().await.error(418).message.parse::<u32>().unwrap()
    };
    let mut sums = join_all((0..10).map(add)).await;
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=10));
}

async fn assert_all_is_shared(url: &str) {
    let mock = Mock::start().await;
    let gateways = pair(&config(&mock, url)).await;
    capacity(&gateways, &mock).await;
    limits(&gateways, &mock).await;
    cache(&gateways, &mock).await;
    sessions(&gateways, &mock).await;
    conversations(&gateways).await;
    kept_responses(&gateways, &mock).await;
    plugin_state(&gateways).await;
    let validated = gateways[0].setup.run(&["--validate"]).await;
    assert_eq!(validated.code, Some(0), "{validated:?}");
    for gateway in gateways {
        assert!(!gateway.log().contains("Redis is not answering"));
    }
}

async fn assert_spread(cluster: &Sharded) {
    for node in &cluster.nodes {
        assert_mentions(&node.query("KEYS agentrouter:sessions:*").await, &["agentrouter:"]);
    }
}

#[tokio::test]
async fn all_is_shared_under_sentinel() {
    let redis = Watched::start(REDIS).await;
    assert_all_is_shared(&(redis.url() + "/2")).await;
    assert_mentions(&redis.primary.query("INFO keyspace").await, &["db2:"]);
}

#[tokio::test]
async fn all_is_shared_and_spread_on_a_redis_cluster() {
    let cluster = Sharded::start(REDIS).await;
    assert_all_is_shared(&cluster.url()).await;
    assert_spread(&cluster).await;
}

#[tokio::test]
async fn all_is_shared_on_valkey_under_sentinel() {
    assert_all_is_shared(&Watched::start(VALKEY).await.url()).await;
}

#[tokio::test]
async fn all_is_shared_on_a_valkey_cluster_that_is_named_as_one_server() {
    let cluster = Sharded::start(VALKEY).await;
    assert_all_is_shared(&format!("redis://{}", cluster.nodes[1].addr())).await;
    assert_spread(&cluster).await;
}
