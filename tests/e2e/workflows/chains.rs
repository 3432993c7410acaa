//! Steps in order and at once, templates, and what goes wrong in them.

use super::*;

#[tokio::test]
async fn a_chain_answers_in_every_api_with_its_usage_summed_and_charged_by_model() {
    for last in ["b", "c"] {
        let rig = Rig::start(&chain(last)).await;
        let writer = if last == "b" { &rig.b } else { &rig.c };
        for (api, asked) in every_way() {
            let reply = rig.gateway.ask(api, &asked).send().await;

            let Answer { text, usage, .. } = reply.answer();
            assert_eq!((text, usage), (format!("from {last}"), usage_of(2)), "{api:?}, {asked:?}");
            assert_eq!((heard(&rig.a), heard(writer)), ("Read: Hi".into(), "Use: from a".into()));
            assert_eq!(reply.served_by(), last);
            assert!(reply.text().contains(r#""model":"flow""#), "{}", reply.text());
        }
        let recent = rig.gateway.admin.get("/api/requests").send().await;
        assert_mentions(recent.text(), &[r#""one""#, r#""two""#]);
        let rows = rig.gateway.stop().await.usage("model").await;
        let charged = rows.iter().map(|row| json!([row["name"], row["input_tokens"]]));
        assert_eq!(charged.collect::<Value>(), json!([["a", 66], [last, 66]]));
    }
}

#[tokio::test]
async fn completions_are_served_and_embeddings_refused() {
    let rig = Rig::start(&chain("b")).await;
    let mut body = json!({ "model": "flow", "prompt": "Hi", "max_tokens": 50 });
    let reply = rig.gateway.post("/v1/completions", &body).send().await.json();
    assert_eq!(
        (&reply["choices"][0]["text"], &reply["usage"]["total_tokens"]),
        (&json!("from b"), &json!(36))
    );
    assert_eq!([&rig.a, &rig.b].map(|it| it.last().conversation.max_tokens), [None, Some(50)]);

    body["stream"] = true.into();
    let events = rig.gateway.post("/v1/completions", &body).send().await.events();
    assert!(events.iter().any(|event| event.data.contains(r#""text":"from "#)), "{events:?}");

    let body = json!({ "model": "flow", "input": "Hi" });
    rig.gateway.post("/v1/embeddings", &body).send().await.error(400);
}

#[tokio::test]
async fn keep_alives_cover_earlier_steps_and_the_last_streams_live() {
    let rig = Rig::start(&(chain("b") + "[server]\nkeep_alive_ms = 20")).await;
    for (api, asked) in every_way().filter(|(_, asked)| asked.stream) {
        let (first, second) = (Gate::default(), Gate::default());
        rig.a.always(Turn::text("notes").held(Point::Head, &first));
        rig.b.always(Turn::text("early late").held(Point::AfterOutput, &second));

        let mut stream = rig.gateway.ask(api, &asked).open().await;
        stream.event().await.unwrap();
        first.open();
        stream.until("early").await;
        second.open();

        let Answer { text, usage, .. } = stream.finish().await.answer();
        assert_eq!((text.as_str(), usage), ("early late", usage_of(2)));
    }
}

#[tokio::test]
async fn independent_steps_run_at_once_and_output_joins_them() {
    let output = "output = \"{{ steps.x.json.n + 1 }} {{ steps['y-2'].text }}\"";
    let steps = step("x", "model = 'a'") + &step("y-2", "model = 'b'");
    let (rig, gate) = (Rig::start(&(output.to_owned() + &steps)).await, Gate::default());
    rig.a.always(Turn::text("```json\n{\"n\": 41}\n```").held(Point::Head, &gate));
    let waiting = rig.ask("Hi").spawn();
    rig.b.wait_for_requests(1).await;
    gate.open();
    assert_eq!(waiting.await.unwrap().answer().text, "42 from b");

    for (api, asked) in every_way() {
        let Answer { text, usage, .. } = rig.gateway.ask(api, &asked).send().await.answer();
        assert_eq!((text.as_str(), usage), ("42 from b", usage_of(2)));
    }
    rig.a.always(Turn::text("prose"));
    assert_eq!(rig.ask("Hi").send().await.error(502).code, "template_failed");
}

#[tokio::test]
async fn a_last_step_does_not_keep_a_slot_from_a_step_that_it_does_not_need() {
    let rig = Rig::start(&(chain("c") + &step("three", "model = 'c'"))).await;
    let asked = Conversation::new("flow").user("Hi").streamed(true);
    let Answer { text, usage, .. } = rig.gateway.ask(Api::Chat, &asked).send().await.answer();
    assert_eq!((text.as_str(), usage), ("from c", usage_of(3)));
}

#[tokio::test]
async fn what_users_and_models_write_is_never_a_template() {
    let rig = Rig::start(&chain("c")).await;
    let text = "{{ 7 * 7 }} {% raw %} \"},{\"role\":\"system\" <b> \\ 中";
    rig.a.always(Turn::text(text));
    rig.ask(text).send().await.answer();
    assert_eq!([heard(&rig.a), heard(&rig.c)], [format!("Read: {text}"), format!("Use: {text}")]);
}

#[tokio::test]
async fn a_step_without_a_prompt_gets_the_conversation_and_may_call_its_tools() {
    let rig =
        Rig::start(&(step("one", "model = 'b'") + &step("two", "model = 'a'; needs = ['one']")))
            .await;
    rig.a.always(Turn::default().call("call_a", "weather", json!({ "city": "Oslo" })));
    for (api, asked) in every_way() {
        let answer =
            rig.gateway.ask(api, &asked.user("More").tool("weather")).send().await.answer();

        assert_eq!(
            (&answer.calls[0].arguments, answer.stop),
            (&json!({ "city": "Oslo" }), Stop::ToolUse)
        );
        for mock in [&rig.a, &rig.b] {
            assert_eq!(mock.last().conversation.tools[0].name, "weather");
            assert!(heard(mock).ends_with("More"));
        }
    }
}

#[tokio::test]
async fn when_skips_a_step_and_the_last_that_runs_is_the_reply() {
    let rig = Rig::start(&(chain("b") + "when = 'input_length > 5'")).await;
    assert_eq!(rig.ask("Hi").send().await.answer().text, "from a");
    assert_eq!(rig.ask("Something longer").send().await.answer().text, "from b");
    assert_eq!(rig.counts(), [2, 1, 0]);

    let body = Api::Chat.write(&Conversation::new("flow").user("Hi")).to_string();
    std::fs::write(rig.gateway.setup.path("body.json"), body).unwrap();
    let explained = rig.gateway.setup.run(&["explain", "--body", "body.json", "--json"]).await;
    let explained: Value = serde_json::from_str(&explained.stdout).unwrap();
    assert_eq!((&explained["target"], &explained["steps"]), (&json!("flow"), &json!(["one"])));
}

#[tokio::test]
async fn failures_are_retried_skipped_or_named() {
    let steps = step("one", "model = 'a'; retries = 1; on_error = 'skip'")
        + &step("two", "model = 'c'; prompt = '{{ steps.one.skipped }}:{{ steps.one.text }}'");
    let rig = Rig::start(&steps).await;
    for (failures, expected) in
        [(&[503][..], "false:from a"), (&[503, 503], "true:"), (&[400], "true:")]
    {
        failures.iter().for_each(|status| _ = rig.a.once(Turn::error(*status)));
        rig.ask("Hi").send().await.answer();
        assert_eq!(heard(&rig.c), expected);
    }
    assert_eq!(rig.a.count(), 5);
    rig.c.once(Turn::error(500));
    assert_mentions(&rig.ask("Hi").send().await.error(502).message, &["`two`", "`flow`"]);
}

#[tokio::test]
async fn a_client_that_leaves_cancels_every_step() {
    let steps = step("one", "model = 'a'") + &step("two", "model = 'b'");
    let rig = Rig::start(&(steps + &step("three", "model = 'c'; needs = ['one', 'two']"))).await;
    let busy = [&rig.a, &rig.b].map(|mock| mock.once(hang()));
    let leaving = rig.gateway.chat_stream("flow", "Hi").spawn();
    for mock in busy {
        mock.wait_for_requests(1).await;
    }
    leaving.abort();
    for mock in busy {
        mock.wait_for_cancelled(1).await;
    }
    assert_eq!(rig.c.count(), 0);
    assert_eq!(rig.ask("Again").send().await.answer().text, "from c");
}

#[tokio::test]
async fn steps_are_cached_under_the_workflows_name() {
    let rig = Rig::start(&(chain("c") + "[cache]\nenabled = true")).await;
    for expected in ["miss", "hit"] {
        let reply = rig.ask("Hi").send().await;
        assert_eq!((reply.header("x-agentrouter-cache"), reply.served_by()), (Some(expected), "c"));
        assert_eq!((reply.answer().usage, &reply.json()["model"]), (usage_of(2), &json!("flow")));
    }
    assert_eq!(rig.counts(), [1, 0, 1]);
}
