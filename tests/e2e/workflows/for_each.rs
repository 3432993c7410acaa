//! A plan's list becomes calls, whose answers a later step joins.

use super::*;

/// `a` plans, `c` answers each task, and `b` joins the answers.
fn planned(keys: &str) -> String {
    let each = "model = 'c'; for_each = 'steps.plan.json.tasks'; prompt = 'Do {{ item }}'";
    let join =
        "{% for it in steps.work.items %}[{{ it.item }}={{ it.skipped or it.json.n }}]{% endfor %}";
    step("plan", "model = 'a'; prompt = '{{ input }}'")
        + &step("work", &format!("{each}; {keys}"))
        + &step("join", &format!("model = 'b'; prompt = 'Join {join}'"))
}

/// `c` has room for every task at once, and answers `Do x` with the length of `x`.
async fn start(workflow: &str) -> Rig {
    let rig = Rig::with_capacity(16, workflow).await;
    rig.c.choose(|asked| match &asked.conversation.last_text()["Do ".len()..] {
        "bad" => Turn::error(500),
        "never" => hang(),
        task => Turn::text(&format!("{{\"n\": {}}}", task.len())),
    });
    rig
}

#[tokio::test]
async fn every_task_runs_at_once_and_the_answers_keep_their_order() {
    let (rig, gate) = (start(&planned("")).await, Gate::default());
    rig.a.always(Turn::text(r#"{"tasks": ["x", "yy", "zzz"]}"#));
    let held = gate.clone();
    rig.c.choose(move |asked| match asked.conversation.last_text() {
        "Do x" => Turn::text(r#"{"n": 1}"#).held(Point::Head, &held),
        other => Turn::text(&format!("{{\"n\": {}}}", other.len() - 3)),
    });
    let waiting = rig.ask("Hi").spawn();
    rig.c.wait_for_requests(3).await;
    gate.open();

    let Answer { text, usage, .. } = waiting.await.unwrap().answer();
    assert_eq!((text.as_str(), usage), ("from b", usage_of(5)));
    assert_eq!(heard(&rig.b), "Join [x=1][yy=2][zzz=3]");
    let rows = rig.gateway.stop().await.usage("model").await;
    let charged = rows.iter().map(|row| (row["name"].to_string(), row["input_tokens"].clone()));
    let charged: std::collections::BTreeMap<_, _> = charged.collect();
    assert_eq!(charged.into_values().collect::<Value>(), json!([11, 11, 33]));
}

#[tokio::test]
async fn a_plan_is_found_however_a_model_wraps_it() {
    let rig = start(&planned("")).await;
    for plan in [
        "\u{feff}{\"tasks\": [\"x\"]}",
        "Here it is:\r\n```JSON\r\n{\"tasks\": [\"x\"], \"note\": \"```\"}\r\n```\r\nDone.",
        "```sh\nls {a,b}\n```\nSo:\n```\n{\"tasks\": [\"x\"]}\n```",
        "```json\n{\"tasks\": [\"x\"]}",
        "Sure [1]! For {topic} in [0, 1), see list[0]: {\"tasks\": [\"x\"]} Not {\"a\": 1}. :-[",
        "<think>Maybe {\"tasks\": [\"a first thought\"]}?</think>\n{\"tasks\": [\"x\"]}",
        "```json\n{\n  \"why\": \"two\nlines // }\", // a remark\n  \"tasks\": [\"x\",],\n}\n```",
    ] {
        rig.a.once(Turn::text(plan));
        rig.b.forget_requests();
        assert_eq!(rig.ask("Hi").send().await.status, 200, "{plan}");
        assert_eq!(heard(&rig.b), "Join [x=1]", "{plan}");
    }
}

#[tokio::test]
async fn a_list_that_is_too_long_or_no_list_fails_before_any_call_and_an_empty_one_makes_none() {
    let rig = start(&planned("")).await;
    let tasks = |count: usize| json!({ "tasks": vec!["x"; count] }).to_string();
    for (plan, why) in [
        (&*tasks(17), "`max_items`, which is 16"),
        (r#"{"tasks": "x"}"#, "not a list"),
        (r#"{"tasks": {"x": 1}}"#, "not a list"),
        (r#"{"tasks": null}"#, "not a list"),
        (r#"{"steps": []}"#, "missing"),
        ("I cannot plan that.", "missing"),
        (r#"{"plan": {"tasks": ["x"]}, "cut": "sho"#, "missing"),
    ] {
        rig.a.once(Turn::text(plan));
        let error = rig.ask("Hi").send().await.error(502);
        assert_eq!(error.code, "for_each_failed", "{plan}");
        assert_mentions(&error.message, &["`work`", why]);
    }
    assert_eq!(rig.counts(), [7, 0, 0]);

    for (count, joined) in [(0, "Join ".to_owned()), (16, format!("Join {}", "[x=1]".repeat(16)))] {
        rig.a.once(Turn::text(&tasks(count)));
        rig.ask("Hi").send().await.answer();
        assert_eq!((heard(&rig.b), rig.c.count()), (joined, count));
    }
}

#[tokio::test]
async fn one_failure_or_a_client_that_leaves_cancels_every_other_task() {
    let (rig, gate) = (start(&planned("")).await, Gate::default());
    rig.a.always(Turn::text(r#"{"tasks": ["never", "never", "never"]}"#));
    let leaving = rig.gateway.chat_stream("flow", "Hi").spawn();
    rig.c.wait_for_requests(3).await;
    leaving.abort();
    rig.c.wait_for_cancelled(3).await;

    rig.c.once(Turn::error(500).held(Point::Head, &gate));
    let failing = rig.ask("Hi").spawn();
    rig.c.wait_for_requests(6).await;
    gate.open();
    assert_mentions(&failing.await.unwrap().error(502).message, &["`work`"]);
    rig.c.wait_for_cancelled(5).await;
    assert_eq!(rig.b.count(), 0);
}

#[tokio::test]
async fn a_failed_task_can_be_skipped_in_its_place() {
    let rig = start(&planned("on_error = 'skip'; max_items = 3")).await;
    for (tasks, joined) in [
        (json!(["x", "bad", "yy"]), "Join [x=1][bad=true][yy=2]"),
        (json!(["bad"]), "Join "),
        (json!(["x", "x", "x", "x"]), "Join "),
    ] {
        rig.a.once(Turn::text(&json!({ "tasks": tasks }).to_string()));
        rig.ask("Hi").send().await.answer();
        assert_eq!(heard(&rig.b), joined);
    }
    assert_eq!(rig.c.count(), 4);
}

#[tokio::test]
async fn as_the_last_step_its_answers_are_the_reply_and_each_needs_room_in_the_budget() {
    let each = "model = 'c'; for_each = 'input | split'; prompt = 'Do {{ item }}'";
    let key = key_block("small") + "budget = { usd = 0.06 }";
    let (mock, workflow) = (Mock::start().await, FLOW.to_owned() + &step("work", each) + &key);
    let gateway = Gateway::start(&(mock.model("c", "openai") + PRICE + &workflow)).await;
    mock.choose(|asked| Turn::text(asked.conversation.last_text()));
    let ask = |text| gateway.chat_stream("flow", text).bearer("secret-of-small").send();

    assert_eq!(ask("x y").await.answer().text, "Do x\n\nDo y");
    ask("p q r s").await.error(429);
    assert_eq!(mock.count(), 3);
}
