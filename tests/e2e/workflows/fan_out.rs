//! One step, several models, one answer.

use super::*;

async fn selecting(keys: &str) -> Rig {
    Rig::start(&step("ask", keys)).await
}

#[tokio::test]
async fn first_cancels_the_rest_and_survives_a_failure() {
    let rig = selecting("models = ['a', 'b', 'c']; select = 'first'").await;
    rig.a.always(hang());
    rig.c.always(Turn::error(500));
    for ((api, asked), round) in every_way().zip(1..) {
        let gate = Gate::default();
        rig.b.always(Turn::text("Won").held(Point::Head, &gate));
        let racing = rig.gateway.ask(api, &asked).spawn();
        rig.a.wait_for_requests(round).await;
        gate.open();
        assert_eq!(racing.await.unwrap().answer().text, "Won");
        rig.a.wait_for_cancelled(round).await;
    }
}

#[tokio::test]
async fn a_vote_takes_the_commonest_text_or_tool_call() {
    let rig = selecting("models = ['a', 'b', 'c']; select = 'vote'").await;
    for (api, asked) in every_way() {
        for (mock, text) in
            [(&rig.a, "It is Lyon"), (&rig.b, "It is Paris."), (&rig.c, "it is  paris")]
        {
            mock.once(Turn::text(text));
        }
        let Answer { text, usage, .. } = rig.gateway.ask(api, &asked).send().await.answer();
        assert_eq!((text.as_str(), usage), ("It is Paris.", usage_of(3)), "{api:?}, {asked:?}");

        for (mock, city) in [(&rig.a, "Lyon"), (&rig.b, "Paris"), (&rig.c, "Paris")] {
            mock.once(Turn::default().call("call_a", "weather", json!({ "city": city })));
        }
        let answer = rig.gateway.ask(api, &asked.tool("weather")).send().await.answer();
        assert_eq!(answer.calls[0].arguments["city"], "Paris", "{api:?}");
    }
    rig.a.always(Turn::error(500));
    assert_eq!(rig.ask("Hi").send().await.answer().text, "from b");
    [&rig.b, &rig.c].iter().for_each(|mock| _ = mock.always(Turn::error(500)));
    rig.ask("Hi").send().await.error(502);
}

#[tokio::test]
async fn a_judge_names_the_answer() {
    let rig =
        selecting("models = ['a', 'b']; select = 'judge'; judge = 'c'; prompt = 'Do {{ input }}'")
            .await;
    for (verdict, expected) in [("Answer 2.", "b"), ("1", "a"), ("Both are fine.", "a")] {
        rig.c.always(Turn::text(verdict));
        let reply = rig.ask("this").send().await;

        assert_eq!(
            (reply.answer().text, reply.served_by()),
            (format!("from {expected}"), expected)
        );
        assert_eq!(reply.answer().usage, usage_of(3));
        assert_mentions(&heard(&rig.c), &["Do this", "from a", "from b"]);
    }
}

#[tokio::test]
async fn a_merge_is_the_judges_own_answer() {
    let rig = selecting("models = ['a', 'b']; select = 'merge'; judge = 'c'").await;
    for (api, asked) in every_way() {
        let Answer { text, usage, .. } = rig.gateway.ask(api, &asked).send().await.answer();
        assert_eq!((text.as_str(), usage), ("from c", usage_of(3)));
        assert_mentions(&heard(&rig.c), &["Hi", "from a", "from b"]);
    }
}

#[tokio::test]
async fn a_selector_picks_writes_or_refuses() {
    let plugin = plugin_block("longest", longest_selector()) + "options.separator = ' | '";
    let rig = Rig::start(&(step("ask", "models = ['a', 'b']; select = 'longest'") + &plugin)).await;
    rig.b.always(Turn::text("a longer one"));
    let select = |how| rig.ask("Hi").header("x-select", how).send();

    assert_eq!(select("longest").await.answer().text, "a longer one");
    let Answer { text, usage, .. } = select("all").await.answer();
    assert_eq!((text.as_str(), usage), ("a: from a | b: a longer one", usage_of(2)));
    assert_mentions(&select("none").await.error(502).message, &["all are too short"]);
    assert_mentions(&select("beyond").await.error(500).message, &["`longest`"]);

    let file = longest_selector();
    let checked = rig.gateway.setup.run(&["plugin", "check", file.to_str().unwrap()]).await;
    assert_mentions(&checked.text(), &["world    selector", "`select`"]);
}
