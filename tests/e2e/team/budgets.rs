//! What a key may spend.

use super::*;

#[tokio::test]
async fn a_spent_budget_stays_spent_over_a_restart_until_it_is_raised() {
    for (period, longest_wait) in [("day", 86_400), ("month", 31 * 86_400)] {
        let budget = |usd: f64| format!("budget = {{ usd = {usd}, period = '{period}' }}");
        let (mock, gateway) = with_limits(&budget(0.9)).await;
        mock.always(thirty_cents());
        ask(&gateway).send().await.answer();
        ask(&gateway).send().await.answer();

        let gateway = gateway.stop().await.start().await;
        ask(&gateway).send().await.answer();
        let refused = ask(&gateway).send().await;
        assert_eq!(refused.error(429).code, "insufficient_quota");
        assert!(refused.retry_after() <= longest_wait);

        gateway.setup.rewrite_config(&config(&mock, &budget(1.2)));
        gateway.logged("config reloaded").await;
        ask(&gateway).send().await.answer();
        ask(&gateway).send().await.error(429);
    }
}

#[tokio::test]
async fn a_budget_added_by_a_reload_counts_what_was_spent_before() {
    let (mock, gateway) = with_limits("").await;
    mock.always(thirty_cents());
    ask(&gateway).send().await.answer();
    gateway.setup.rewrite_config(&config(&mock, "budget.usd = 0.3"));
    gateway.logged("config reloaded").await;
    ask(&gateway).send().await.error(429);
}

#[tokio::test]
async fn requests_in_flight_hold_their_likely_cost() {
    // Each holds a little over a dollar.
    let (mock, gateway) = with_limits("budget.usd = 2").await;
    let streams = [occupy(&mock, &gateway).await, occupy(&mock, &gateway).await];
    let refused = ask(&gateway).send().await;
    assert_eq!((refused.status, refused.retry_after()), (429, 1));
    drop(streams);
    until_served(ask(&gateway)).await;
}

#[tokio::test]
async fn a_rule_can_move_a_key_that_is_running_low() {
    let rule = rule_block("thrift", "free") + "condition = 'budget_left < 0.5'\n";
    let rest = ["budget.usd = 1\n".to_owned(), key_block("bob"), echo_block("free"), rule];
    let (mock, gateway) = with_limits(&rest.concat()).await;
    mock.always(thirty_cents());
    for model in ["m", "m", "free"] {
        assert_eq!(ask(&gateway).send().await.served_by(), model);
    }
    assert_eq!(ask(&gateway).bearer("secret-of-bob").send().await.served_by(), "m");
}

#[tokio::test]
async fn gateways_with_one_data_folder_share_the_ledger_and_so_the_budget() {
    let (mock, first) = with_limits("budget.usd = 0.6").await;
    mock.always(thirty_cents());
    let folder = format!("budget.usd = 0.6\n[server]\ndata_dir = {:?}", first.setup.data_dir());
    let second = Gateway::start(&config(&mock, &folder)).await;
    ask(&first).send().await.answer();
    ask(&second).send().await.answer();
    for gateway in [&first, &second] {
        // The model does not exist, so asking spends nothing.
        let probe = gateway.chat("unknown", "Hi").bearer(ANN);
        eventually("a refusal", async || probe.clone().send().await.status == 429).await;
    }
    assert_eq!(first.setup.usage("key").await[0]["cost_usd"], 0.6);
}
