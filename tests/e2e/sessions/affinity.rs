//! A session stays on its replica, and a tool loop on its target.

use super::*;

fn replicas(a: &Mock, b: &Mock) -> String {
    a.model("a", "openai") + "group = 'pool'\n" + &b.model("b", "openai") + "group = 'pool'\n"
}

async fn servers(request: Request) -> Vec<String> {
    let mut names = Vec::new();
    for _ in 0..4 {
        names.push(request.clone().send().await.served_by().to_owned());
    }
    names.dedup();
    names
}

#[tokio::test]
async fn each_kind_of_session_id_keeps_its_replica_and_sessions_are_spread() {
    let mock = Mock::start().await;
    let gateway = Gateway::start(&replicas(&mock, &mock)).await;
    let mut body = Api::Chat.write(&Conversation::new("pool").user("Hi"));
    body["session_id"] = json!("in the body");
    let headers = ["x-session-id", "x-claude-code-session-id", "session-id"];
    let requests = headers.map(|name| gateway.chat("pool", "Hi").header(name, name));

    let mut chosen = Vec::new();
    for request in requests.into_iter().chain([gateway.post(Api::Chat.path(), &body)]) {
        chosen.extend(servers(request).await);
    }

    assert_eq!(chosen, ["a", "b", "a", "b"]);
    assert!(!mock.last().text.contains("session_id"));
}

#[tokio::test]
async fn callers_do_not_share_a_pin_and_affinity_can_be_turned_off() {
    let mock = Mock::start().await;
    let request = |gateway: &Gateway| gateway.chat("pool", "Hi").header("x-session-id", "s");
    let gateway = Gateway::start(&replicas(&mock, &mock)).await;
    assert_eq!(servers(request(&gateway).bearer("ann")).await, ["a"]);
    assert_eq!(servers(request(&gateway).bearer("bob")).await, ["b"]);

    let gateway = Gateway::start(&(replicas(&mock, &mock) + "[sessions]\naffinity = false")).await;
    assert_eq!(servers(request(&gateway)).await, ["a", "b", "a", "b"]);
}

#[tokio::test]
async fn a_session_moves_when_its_replica_fails_and_every_gateway_follows() {
    let (a, b, mut redis) = (Mock::start().await, Mock::start().await, Redis::start().await);
    let config = replicas(&a, &b) + &cluster(&redis);
    let (one, other) = (Gateway::start(&config).await, Gateway::start(&config).await);
    let request = |gateway: &Gateway| gateway.chat("pool", "Hi").header("x-session-id", "s");
    assert_eq!(servers(request(&one)).await, ["a"]);

    a.once(Turn::error(500));
    assert_eq!(servers(request(&one)).await, ["b"]);
    assert_eq!(servers(request(&other)).await, ["b"]);
    redis.stop().await;
    assert_eq!(servers(request(&one)).await, ["b"]);
    redis.revive().await;
    one.logged("Redis is answering again").await;
    assert_eq!(servers(request(&one)).await, ["b"]);
}

#[tokio::test]
async fn a_tool_loop_stays_when_the_client_sends_only_the_result() {
    let rules =
        rule_block("weather", "claude") + "condition = \"request.body contains 'Weather?'\"\n";
    on_both_stores(&rules, async |gateway, mock| {
        let start = || Conversation::new("m").tool("weather");
        mock.once(weather_call("call_1"));
        for conversation in [start().user("Weather?"), start().result("call_1", "rain")] {
            let reply = in_session(gateway, "s", Api::Chat, &conversation).send().await;
            assert_eq!(reply.served_by(), "claude");
            assert_eq!(reply.header("x-agentrouter-rule"), Some("weather"));
        }
    })
    .await;
}
