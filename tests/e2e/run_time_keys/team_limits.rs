//! What binds a key beside its own limits: its team, and its expiry.

use futures_util::future::join_all;

use super::*;

const ANN: &str = "secret-of-ann";
const BOB: &str = "secret-of-bob";

#[tokio::test]
async fn a_request_takes_from_its_key_and_its_team_or_from_neither() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let config = |team_rate: u32| {
        let rate = |burst| format!("requests_per_minute = 1\nburst = {burst}\n");
        let teams =
            team_block("t") + &rate(team_rate) + &team_block("slots") + "max_concurrent = 1";
        let keys = member("ann", "t") + &rate(1) + &member("bob", "t") + &rate(3);
        let others = member("cy", "slots") + &member("di", "slots") + &member("ed", "words");
        priced(&mock) + &teams + &keys + &others + &team_block("words") + "tokens_per_minute = 150"
    };
    for store in [String::new(), cluster_block(&redis)] {
        let gateway = Gateway::start(&(config(2) + &store)).await;
        let refusal = async |key| chat(&gateway, key).await.error(429).message;
        chat(&gateway, ANN).await.answer();
        for _ in 0..3 {
            assert_mentions(&refusal(ANN).await, &["This key's limit of requests"]);
        }
        let last = chat(&gateway, BOB).await;
        assert_eq!((last.status, last.header("x-ratelimit-remaining-requests")), (200, Some("0")));
        for _ in 0..3 {
            assert_mentions(&refusal(BOB).await, &["This team's limit of requests"]);
        }
        reload(&gateway, &(config(100) + &store)).await;
        let statuses = join_all([BOB; 3].map(async |key| chat(&gateway, key).await.status)).await;
        assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 2, "{statuses:?}");

        mock.once(Turn::text("Begun and never ended").at(Point::AfterOutput, Fault::Hang));
        let mut stream = gateway.chat_stream("m", "Hi").bearer("secret-of-cy").open().await;
        stream.until("Begun").await;
        assert_mentions(&refusal("secret-of-di").await, &["This team is at its limit"]);
        drop(stream);
        eventually("the slot", async || chat(&gateway, "secret-of-di").await.status == 200).await;

        chat(&gateway, "secret-of-ed").await.answer();
        assert_mentions(&refusal("secret-of-ed").await, &["This team's limit of tokens"]);
    }
}

#[tokio::test]
async fn a_teams_budget_is_passed_by_at_most_one_answer_across_a_cluster() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let keys = member("ann", "t") + &member("bob", "t") + "budget.usd = 100\n";
    let config = priced(&mock) + &team_block("t") + "budget.usd = 1\n" + &keys;
    let alone = [Gateway::start(&config).await];
    let config = config + &cluster_block(&redis);
    let cluster = [Gateway::start(&config).await, Gateway::start(&config).await];
    for gateways in [&alone[..], &cluster[..]] {
        mock.forget_requests();
        let spend = async |gateway, key| loop {
            let reply = chat(gateway, key).await;
            if reply.status != 200 && reply.error(429).code == "insufficient_quota" {
                break assert_mentions(&reply.error(429).message, &["This team's budget"]);
            }
        };
        let callers = gateways.iter().flat_map(|it| [ANN, BOB, ANN, BOB].map(|key| spend(it, key)));
        in_time("the budget to be spent", join_all(callers)).await;
        assert_eq!(mock.count(), 4);
    }
}

on_both_engines!(a_teams_spending_outlives_a_restart_and_stays_when_a_key_moves);
async fn a_teams_spending_outlives_a_restart_and_stays_when_a_key_moves(engine: Engine) {
    let mock = Mock::start().await;
    let config = |anns_team| {
        let teams = team_block("t") + "budget.usd = 0.9\n" + &team_block("u");
        let keys = member("ann", anns_team) + &member("bob", "t") + "budget.usd = 5\n";
        priced(&mock) + &teams + &keys + &engine.block()
    };
    let gateway = Gateway::start(&config("t")).await;
    chat(&gateway, ANN).await.answer();
    chat(&gateway, BOB).await.answer();
    let setup = gateway.stop().await;
    setup.rewrite_config(&config("u"));
    let gateway = setup.start().await;

    let spent = |cost: f64, budget: f64, left: f64| {
        json!({
            "period": "month", "cost_usd": cost, "unpriced": false,
            "budget_usd": budget, "budget_left": left,
        })
    };
    let (mut expected, mut team) = (spent(0.3, 5.0, 4.7), spent(0.6, 0.9, 0.3));
    team["name"] = json!("t");
    (expected["key"], expected["expires"], expected["team"]) = (json!("bob"), Value::Null, team);
    assert_eq!(usage(&gateway, BOB).await, expected);
    let moved = usage(&gateway, ANN).await;
    let costs = json!([moved["cost_usd"], moved["budget_left"], moved["team"]["cost_usd"]]);
    assert_eq!(costs, json!([0.3, null, 0.0]));

    chat(&gateway, BOB).await.answer();
    assert_eq!(chat(&gateway, BOB).await.error(429).code, "insufficient_quota");
    chat(&gateway, ANN).await.answer();
    let metrics = gateway.admin.get("/metrics").send().await;
    assert_mentions(metrics.text(), &["team_budget_left_usd{team=\"t\"} 0"]);
    assert_eq!(gateway.get("/v1/usage").send().await.status, 401);
}

#[tokio::test]
async fn an_unknown_cost_is_not_reported_as_nothing_even_after_a_restart() {
    let mock = Mock::start().await;
    let config = mock.model("m", "openai") + &team_block("t") + &member("ann", "t");
    let gateway = Gateway::start(&config).await;
    assert_eq!(usage(&gateway, ANN).await["cost_usd"], 0.0);
    chat(&gateway, ANN).await.answer();
    let gateway = gateway.stop().await.start().await;
    let report = usage(&gateway, ANN).await;
    for part in [&report, &report["team"]] {
        assert_eq!(json!([part["cost_usd"], part["unpriced"]]), json!([null, true]), "{report}");
    }
}

#[tokio::test]
async fn a_team_narrows_models_and_is_known_to_rules_and_filters() {
    let mock = Mock::start().await;
    let models = priced(&mock) + &echo_block("a") + &echo_block("b") + &echo_block("cheap");
    let teams = team_block("t") + "models = ['m', 'a']\n" + &team_block("low") + "budget.usd = 1\n";
    let keys = member("ann", "t") + "models = ['m', 'b']\n" + &key_block("bob");
    let keys = keys + &member("cy", "low") + "budget.usd = 50\n";
    let rule =
        rule_block("low", "cheap") + "condition = \"request.team == 'low' and budget_left < 5\"";
    let filter = "\n[[filters]]\nname = 'secrets'\nplugin = 'redact'\nteams = ['t']\n";
    let gateway = Gateway::start(&(models + &teams + &keys + &rule + filter)).await;

    for model in ["a", "b"] {
        gateway.chat(model, "Hi").bearer(ANN).send().await.error(403);
    }
    let listed = gateway.get("/v1/models").bearer(ANN).send().await.json();
    assert_eq!(column(&listed["data"], "id"), json!(["m"]));
    assert_eq!(chat(&gateway, "secret-of-cy").await.served_by(), "cheap");

    let stored = add_key(&gateway, json!({ "name": "new", "team": "t" })).await;
    for (key, is_sent) in [(ANN, false), (&*stored, false), (BOB, true)] {
        gateway.chat("m", "DB_PASSWORD=xK9mQ2vLp7Rw").bearer(key).send().await.answer();
        assert_eq!(mock.last().text.contains("xK9mQ2vLp7Rw"), is_sent);
    }
}

#[tokio::test]
async fn a_key_works_to_the_end_of_its_last_day_or_until_its_moment() {
    let key = |name, expires| key_block(name) + &format!("expires = {expires}\n");
    let keys = [
        key("past", "2020-02-28"),
        key("moment", "2020-02-28T10:00:00+02:00"),
        key("future", "'2999-01-01'"),
        key("never", "9999-12-31"),
    ];
    let gateway = Gateway::start(&(echo_block("m") + &keys.concat())).await;
    for (name, end) in [("past", "2020-02-29T00:00:00Z"), ("moment", "2020-02-28T08:00:00Z")] {
        let refused = chat(&gateway, &format!("secret-of-{name}")).await.error(401);
        assert_mentions(&refused.message, &["expired", end]);
    }
    chat(&gateway, "secret-of-never").await.answer();
    assert_eq!(usage(&gateway, "secret-of-future").await["expires"], "2999-01-01");
    let states = column(&read(&gateway, "/api/keys").await, "state");
    assert_eq!(states, json!(["expired", "expired", "active", "active"]));
}

#[tokio::test]
async fn mistakes_about_teams_are_named() {
    let teams = team_block("platform") + "burst = 2\nmodels = ['n']\n" + &team_block("platform");
    let alert = "budget = { usd = 1, alert_url = 'hooks.example.com/private-path' }\n";
    let key = member("ann", "platfrom") + "expires = 2027-06-30T18:00:00\n";
    let filter = "\n[[filters]]\nname = 'f'\nplugin = 'redact'\nteams = ['nobody']\n";
    let setup = Setup::new(&(echo_block("m") + &teams + alert + &key + filter));
    let report = setup.run(&["--validate", "--offline"]).await.stderr;
    let expected = [
        "teams[0].burst",
        "teams[0].models[0]",
        "teams[1].name",
        "teams[1].budget.alert_url",
        "did you mean `platform`",
        "a time with its offset",
        "filters[0].teams[0]",
    ];
    assert_mentions(&report, &expected);
    assert!(!report.contains("private-path"), "{report}");
}
