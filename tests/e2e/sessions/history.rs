//! Stored history. What does not depend on the store is tested on both.

use super::*;

#[tokio::test]
async fn text_reasoning_and_calls_come_back_in_every_api_relayed_or_translated() {
    on_both_stores("", async |gateway, mock| {
        for (model, (api, stream)) in ["m", "claude"]
            .into_iter()
            .flat_map(|model| every_form().map(move |form| (model, form)))
        {
            let id = format!("{model} {api:?} {stream}");
            let start = Conversation::new(model).tool("weather").streamed(stream);
            let send = async |conversation: Conversation| {
                in_session(gateway, &id, api, &conversation).send().await.answer()
            };
            let turn = Turn::text("Let me look.").reasoning("They ask twice.", "signed");
            let turn = turn.call("call_1", "weather", json!({ "city": "Oslo" }));
            mock.once(turn.call("call_2", "weather", json!({ "city": "東京" })).interleaved());
            mock.once(Turn::text("Rain and sun."));

            let calling = send(start.clone().system("Be brief.").user("Weather?")).await;
            let results =
                |before: Conversation| before.result("call_1", "rain").result("call_2", "sun");
            let telling = send(results(start.clone())).await;
            send(start.clone().user("Thanks.")).await;
            let from_store = mock.last().conversation;

            let whole = results(start.system("Be brief.").user("Weather?").assistant(&calling));
            gateway.ask(api, &whole.assistant(&telling).user("Thanks.")).send().await.answer();
            let mut resent = mock.last().conversation;
            // This client drops signatures in chat, where the store keeps them.
            resent.messages[2].reasoning.clone_from(&from_store.messages[2].reasoning);
            assert_eq!(from_store, resent, "{id}");
            let signature = (model == "claude" || api != Api::Chat).then_some("signed");
            let reasoning = [Reasoning::new("They ask twice.", signature)];
            assert_eq!(from_store.messages[2].reasoning, reasoning, "{id}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_bodys_session_id_names_a_session_and_stays_behind() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        for (id, text) in [(json!("7"), "a"), (json!(7), "b")] {
            let message = json!({ "role": "user", "content": text, "x_note": text });
            let body = json!({ "model": "m", "session_id": id, "messages": [message] });
            gateway.post(Api::Chat.path(), &body).send().await.answer();
        }
        assert_eq!(heard(mock), ["a", "re a", "b"]);
        assert_eq!(mock.last().body["messages"][0]["x_note"], "a");
        assert!(!mock.last().text.contains("session_id"));

        let body = json!({ "model": "m", "session_id": {}, "messages": [] });
        let error = gateway.post(Api::Chat.path(), &body).send().await.error(400);
        assert_mentions(&error.message, &["session_id"]);
    })
    .await;
}

#[tokio::test]
async fn a_system_prompt_is_sent_once_and_the_newest_counts() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        for api in Api::ALL {
            let id = format!("{api:?}");
            for (system, text) in [("Old.", "a"), ("Old.", "b"), ("New.", "c")] {
                let conversation = Conversation::new("m").system(system).user(text);
                in_session(gateway, &id, api, &conversation).send().await.answer();
            }
            assert_eq!(heard(mock), ["New.", "a", "re a", "b", "re b", "c"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_request_with_its_own_turns_replaces_the_history_even_in_another_api() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        say(gateway, "s", "old").await;
        let send = async |conversation| {
            in_session(gateway, "s", Api::Messages, &conversation).send().await
        };

        let error = send(Conversation::new("m").user("b")).await.error(400);
        assert_mentions(&error.message, &["`chat` API", "whole conversation"]);

        let own = Conversation::new("m").user("a").with(Message::new(Role::Assistant, "edited"));
        send(own.user("b")).await.answer();
        send(Conversation::new("m").user("c")).await.answer();
        assert_eq!(heard(mock), ["a", "edited", "b", "re b", "c"]);
    })
    .await;
}

#[tokio::test]
async fn no_caller_reads_anothers_session() {
    for keys in [String::new(), key_block("ann") + &key_block("bob")] {
        on_both_stores(&keys, async |gateway, mock| {
            answer_with_re(mock);
            for (key, text, expected) in
                [("ann", "a", &["a"][..]), ("bob", "b", &["b"]), ("ann", "c", &["a", "re a", "c"])]
            {
                let request = gateway.chat("m", text).header("x-session-id", "same");
                request.bearer(&format!("secret-of-{key}")).send().await.answer();
                assert_eq!(heard(mock), expected);
            }
        })
        .await;
    }
}

#[tokio::test]
async fn an_agents_own_header_stores_nothing() {
    on_both_stores("", async |gateway, mock| {
        for header in ["x-claude-code-session-id", "session-id"].repeat(2) {
            gateway.chat("m", "a").header(header, "s").send().await.answer();
            assert_eq!(heard(mock), ["a"]);
        }
    })
    .await;
}

#[tokio::test]
async fn concurrent_turns_lose_no_message() {
    on_both_stores("", async |gateway, mock| {
        let gate = Gate::default();
        let held = gate.clone();
        mock.choose(move |request| {
            Turn::text(&format!("re {}", request.conversation.last_text())).held(Point::Head, &held)
        });
        let turn = |number: u32| {
            let conversation = Conversation::new("m").user(&number.to_string());
            in_session(gateway, "s", Api::Chat, &conversation.streamed(number < 10)).spawn()
        };
        let turns: Vec<_> = (0..20).map(turn).collect();
        mock.wait_for_requests(20).await;
        gate.open();
        for turn in turns {
            turn.await.unwrap().answer();
        }

        say(gateway, "s", "last").await;

        let heard = heard(mock);
        assert_eq!(heard.len(), 41);
        for number in 0..20 {
            assert!(
                heard.chunks(2).any(|pair| pair == [format!("{number}"), format!("re {number}")])
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_call_meets_its_result_despite_other_turns_and_retries() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        for api in Api::ALL {
            let (id, start) = (format!("{api:?}"), || Conversation::new("m").tool("weather"));
            let send = async |conversation| {
                in_session(gateway, &id, api, &conversation).send().await.answer()
            };
            mock.once(weather_call("call_1"));
            send(start().user("a")).await;

            send(start().user("b")).await;
            assert_eq!(heard(mock), ["a", "", "The call was not carried out.", "b"]);
            for result in ["rain", "snow"] {
                send(start().result("call_1", result)).await;
                assert_eq!(heard(mock), ["b", "re b", "a", "", result]);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn only_a_complete_turn_is_stored_and_before_the_client_sees_it_stop() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        let stream = |text| gateway.chat_stream("m", text).header("x-session-id", "s");
        mock.once(Turn::text("one two").at(Point::AfterOutput, Fault::Close));
        stream("cut").send().await.error(200);
        mock.once(Turn::text("whole").at(Point::BeforeLast, Fault::DelayMs(300)));
        stream("a").open().await.until("\"stop\"").await;

        say(gateway, "s", "b").await;

        assert_eq!(heard(mock), ["a", "whole", "b"]);
    })
    .await;
}

#[tokio::test]
async fn stored_history_is_part_of_the_caches_key_and_a_hit_is_a_turn() {
    on_both_stores("[cache]\nenabled = true", async |gateway, mock| {
        answer_with_re(mock);
        for (id, text) in [("s", "a"), ("t", "a"), ("t", "a")] {
            say(gateway, id, text).await;
        }
        assert_eq!(mock.count(), 2);
        assert_eq!(heard(mock), ["a", "re a", "a"]);
    })
    .await;
}

#[tokio::test]
async fn counting_tokens_includes_the_history_and_adds_nothing_to_it() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        let turn = |text| Conversation::new("claude").user(text);
        in_session(gateway, "s", Api::Messages, &turn("a")).send().await.answer();
        let count = gateway.post("/v1/messages/count_tokens", &Api::Messages.write(&turn("b")));
        count.header("x-session-id", "s").send().await;
        assert_mentions(&mock.last().text, &["re a"]);
        in_session(gateway, "s", Api::Messages, &turn("c")).send().await.answer();
        assert_eq!(heard(mock), ["a", "re a", "c"]);
    })
    .await;
}

#[tokio::test]
async fn an_unused_session_expires() {
    on_both_stores("ttl_seconds = 1", async |gateway, mock| {
        say(gateway, "s", "a").await;
        pause(1100).await;
        say(gateway, "s", "b").await;
        assert_eq!(heard(mock), ["b"]);
    })
    .await;
}

#[tokio::test]
async fn a_history_over_its_limit_loses_its_oldest_turns_but_not_its_system_prompt() {
    on_both_stores("[server]\nmax_body_bytes = 10000", async |gateway, mock| {
        let first = Conversation::new("m").system("Be brief.").user("first");
        in_session(gateway, "s", Api::Chat, &first).send().await.answer();
        for number in 0..20 {
            say(gateway, "s", &format!("{number:1000}")).await;
            assert!(mock.last().text.len() < 13_000);
        }
        let heard = heard(mock);
        assert_eq!((heard[0].as_str(), heard[heard.len() - 3].trim()), ("Be brief.", "18"));
    })
    .await;
}

#[tokio::test]
async fn history_survives_a_kill() {
    let mock = Mock::start().await;
    answer_with_re(&mock);
    let gateway = Gateway::start(&(mock.model("m", "openai") + HISTORY)).await;
    say(&gateway, "s", "a").await;

    say(&gateway.into_setup().start().await, "s", "b").await;

    assert_eq!(heard(&mock), ["a", "re a", "b"]);
}

#[tokio::test]
async fn a_cluster_shares_history_and_refuses_only_what_needs_it_while_redis_is_down() {
    let (mock, redis, gate) = (Mock::start().await, Redis::start().await, Gate::default());
    answer_with_re(&mock);
    let config = mock.model("m", "openai") + HISTORY + &cluster(&redis);
    let (one, other) = (Gateway::start(&config).await, Gateway::start(&config).await);
    say(&one, "s", "a").await;
    say(&other, "s", "b").await;
    assert_eq!(heard(&mock), ["a", "re a", "b"]);

    mock.once(Turn::text("one two").held(Point::AfterOutput, &gate));
    let under_way = one.chat_stream("m", "c").header("x-session-id", "s").open().await;
    redis.freeze();
    gate.open();
    assert_eq!(under_way.finish().await.error(200).code, "history_unavailable");
    let needy = other.chat("m", "d").header("x-session-id", "s");
    let refused = needy.clone().send().await;
    assert_eq!(
        (refused.error(503).code.as_str(), refused.retry_after()),
        ("history_unavailable", 1)
    );
    other.chat("m", "no session").send().await.answer();

    redis.thaw();
    eventually("recovery", async || needy.clone().send().await.status == 200).await;
    assert_eq!(heard(&mock)[..4], ["a", "re a", "b", "re b"]);
}
