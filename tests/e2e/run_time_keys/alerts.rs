//! `budget.alert_url`.

use super::*;

const PATH: &str = "/hooks/private-path";

async fn receiver() -> Mock {
    let hook = Mock::start().await;
    hook.always(Turn::raw(200, "text/plain", "ok"));
    hook
}

/// Whom each call was about, and its percentage.
fn calls(hook: &Mock) -> Vec<String> {
    let describe = |call: &Received| {
        let whose = call.body["key"].as_str().or(call.body["team"].as_str());
        format!("{} {}", whose.unwrap(), call.body["percent"])
    };
    hook.requests().iter().map(describe).collect()
}

/// Has a gateway send a new alert. Any repeat of an earlier one has been tried by then.
async fn mark(gateway: &Gateway, hook: &Mock, name: &str) {
    let budget = json!({ "usd": 0.35, "alert_url": format!("{}{PATH}", hook.url) });
    let key = add_key(gateway, json!({ "name": name, "budget": budget })).await;
    chat(gateway, &key).await.answer();
    eventually("the mark", async || calls(hook).contains(&format!("{name} 80"))).await;
}

on_both_engines!(each_alert_comes_once_in_a_cluster_and_across_restarts);
async fn each_alert_comes_once_in_a_cluster_and_across_restarts(engine: Engine) {
    let (mock, hook, redis) = (Mock::start().await, receiver().await, Redis::start().await);
    let budget = format!("budget = {{ usd = 0.75, alert_url = '{}{PATH}' }}\n", hook.url);
    let config = priced(&mock) + &team_block("t") + &budget + &member("ann", "t");
    let config = config + &cluster_block(&redis) + &engine.block();
    let [one, two] = [Gateway::start(&config).await, Gateway::start(&config).await];
    chat(&one, "secret-of-ann").await.answer();
    chat(&two, "secret-of-ann").await.answer();
    hook.wait_for_requests(1).await;
    let call = hook.last();
    assert_eq!((&*call.method, &*call.path), ("POST", PATH));
    let figures = json!([call.body["cost_usd"], call.body["budget_usd"], call.body["period"]]);
    assert_eq!(figures, json!([0.6, 0.75, "month"]));

    chat(&one, "secret-of-ann").await.answer();
    hook.wait_for_requests(2).await;
    mark(&two, &hook, "a").await;
    let one = one.stop().await.start().await;
    mark(&one, &hook, "b").await;
    assert_eq!(calls(&hook), ["t 80", "t 100", "a 80", "b 80"]);
}

#[tokio::test]
async fn a_failed_alert_is_sent_again_and_holds_up_no_request() {
    let (mock, hook, gate) = (Mock::start().await, receiver().await, Gate::default());
    hook.once(Turn::raw(500, "text/plain", "no").held(Point::Head, &gate));
    let budget = format!("budget = {{ usd = 0.1, alert_url = '{}{PATH}' }}\n", hook.url);
    let config = priced(&mock) + &key_block("ann") + &budget + &key_block("bob");
    let gateway = Gateway::start(&config).await;
    chat(&gateway, "secret-of-ann").await.answer();
    hook.wait_for_requests(1).await;
    chat(&gateway, "secret-of-bob").await.answer();
    gate.open();
    hook.wait_for_requests(3).await;
    assert_eq!(calls(&hook), ["ann 80", "ann 80", "ann 100"]);
    assert_mentions(&gateway.log(), &["cannot send a budget's alert", "500"]);
    assert!(!gateway.log().contains(PATH));
}
