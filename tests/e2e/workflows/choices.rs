//! A `when` that reads other steps, and the choice that it makes for a tool loop.

use super::*;

const HARD: &str = r#"{"hard": true}"#;
const EASY: &str = r#"{"hard": false}"#;

/// `a` rates the prompt. `b` answers a hard one if `also` holds, and `c` any other.
fn rated(also: &str) -> String {
    let is_hard = format!("steps.rate.json.hard == true and {also}");
    step("rate", "model = 'a'; prompt = 'Rate {{ input }}'; on_error = 'skip'")
        + &step("cheap", &format!("model = 'c'; when = \"not ({is_hard})\""))
        + &step("strong", &format!("model = 'b'; when = \"{is_hard}\""))
}

/// `c` drafts, `a` checks, and `b` answers if the check fails.
fn checked() -> String {
    step("draft", "model = 'c'")
        + &step(
            "check",
            "model = 'a'; prompt = '{{ steps.draft.text }}{{ steps.draft.tool_calls }}'",
        )
        + &step("strong", "model = 'b'; when = 'steps.check.json.ok == false'")
}

fn calling(id: &str) -> Turn {
    Turn::default().call(id, "weather", json!({ "city": "Oslo" }))
}

fn task(text: &str) -> Conversation {
    Conversation::new("flow").user(text).tool("weather")
}

/// Takes one turn of a tool loop, and returns who served it.
async fn turn(gateway: &Gateway, api: Api, asked: &mut Conversation, result: &str) -> String {
    let reply = gateway.ask(api, asked).send().await;
    let answer = reply.answer();
    *asked = asked.clone().assistant(&answer).result(&answer.calls[0].id, result);
    reply.served_by().to_owned()
}

async fn with_tools(workflow: &str) -> Rig {
    let rig = Rig::start(workflow).await;
    for mock in [&rig.b, &rig.c] {
        mock.choose(|asked| calling(&format!("call_{}", asked.conversation.messages.len())));
    }
    rig
}

#[tokio::test]
async fn whichever_step_is_chosen_streams_live_and_the_verdict_gets_none_of_the_clients_settings() {
    let rig = Rig::start(&rated("true")).await;
    for (api, mut asked) in every_way().filter(|(_, asked)| asked.stream) {
        asked.max_tokens = Some(5);
        for (rating, chosen) in [(HARD, &rig.b), (EASY, &rig.c), ("No idea.", &rig.c)] {
            let gate = Gate::default();
            rig.a.once(Turn::text(rating));
            chosen.once(Turn::text("early late").held(Point::AfterOutput, &gate));

            let mut stream = rig.gateway.ask(api, &asked).open().await;
            stream.until("early").await;
            gate.open();

            assert_eq!(stream.finish().await.answer().usage, usage_of(2));
            assert_eq!(rig.a.last().conversation.max_tokens, None);
        }
    }
    assert_eq!(rig.counts(), [9, 3, 6]);
}

#[tokio::test]
async fn a_draft_that_passes_its_check_is_the_reply_and_the_check_never_is() {
    let rig = Rig::start(&checked()).await;
    for (api, asked) in every_way() {
        for (verdict, model, calls) in [(true, "c", 2), (false, "b", 3)] {
            rig.a.once(Turn::text(&format!("Verdict: {{\"ok\": {verdict}}}")));
            let reply = rig.gateway.ask(api, &asked).send().await;
            let Answer { text, usage, .. } = reply.answer();
            assert_eq!((text, usage), (format!("from {model}"), usage_of(calls)), "{api:?}");
            assert_eq!((reply.served_by(), heard(&rig.a)), (model, "from c".into()));
        }
    }
}

#[tokio::test]
async fn a_condition_reads_any_field_of_a_step_even_of_a_later_one() {
    let each = "model = 'a'; for_each = 'input | split'; prompt = '{{ item }}'; verdict = true";
    let when = "len(steps['my-list'].items) == 2 and steps['my-list'].items[-1].json.n > 1 \
        and steps . first . text contains 'from c' and not steps.first.skipped";
    let steps = step("first", "model = 'c'; prompt = 'Hi'")
        + &step("second", &format!("model = 'b'; prompt = 'Hi'; when = \"{when}\""))
        + &step("my-list", each);
    let rig = Rig::start(&steps).await;
    rig.a.choose(|asked| Turn::text(&format!("{{\"n\": {}}}", asked.conversation.last_text())));
    for (input, expected) in [("1 2", "from b"), ("2 1", "from c"), ("1 2 3", "from c")] {
        assert_eq!(rig.ask(input).send().await.answer().text, expected, "{input}");
    }
}

#[tokio::test]
async fn a_step_may_stand_in_for_one_that_has_failed() {
    let steps = chain("c")
        + "on_error = 'skip'"
        + &step("spare", "model = 'b'; when = 'steps.two.skipped'");
    let rig = Rig::start(&steps).await;
    rig.c.once(Turn::error(500));
    for expected in ["from b", "from c"] {
        assert_eq!(rig.ask("Hi").send().await.answer().text, expected);
    }
}

#[tokio::test]
async fn a_tool_loop_keeps_its_model_and_pays_once_for_the_choice() {
    let rig = with_tools(&rated("true")).await;
    for (number, api) in Api::ALL.into_iter().enumerate() {
        // Two conversations of one caller end in the same words, and take turns.
        let begin = |opening: &str| {
            let earlier = Conversation::new("flow").user(&format!("{opening} {number}"));
            earlier.with(Message::new(Role::Assistant, "Shall I?")).user("Yes").tool("weather")
        };
        let (mut hard, mut easy) = (begin("Prove it").streamed(true), begin("Greet me"));
        rig.a.once(Turn::text(HARD)).once(Turn::text(EASY)).forget_requests();
        for _ in 0..3 {
            assert_eq!(turn(&rig.gateway, api, &mut hard, "sunny").await, "b");
            assert_eq!(turn(&rig.gateway, api, &mut easy, "sunny").await, "c");
        }
        assert_eq!(rig.a.count(), 2);

        // The same opening, sent again, is rated again and leaves the first loop alone.
        let mut again = begin("Prove it");
        rig.a.once(Turn::error(500));
        rig.c.once(calling("call_other"));
        for _ in 0..2 {
            assert_eq!(turn(&rig.gateway, api, &mut again, "sunny").await, "c");
            assert_eq!(turn(&rig.gateway, api, &mut hard, "sunny").await, "b");
        }
        let mut next = hard.with(Message::new(Role::Assistant, "Done.")).user("Yes");
        rig.a.once(Turn::text(EASY));
        assert_eq!(turn(&rig.gateway, api, &mut next, "sunny").await, "c");
        assert_eq!(rig.a.count(), 4);
    }
}

#[tokio::test]
async fn after_a_checked_draft_only_the_model_that_answered_serves_the_loop() {
    let rig = with_tools(&checked()).await;
    for (verdict, model, counts) in [(true, "c", [1, 0, 3]), (false, "b", [2, 3, 4])] {
        let mut asked = task(&format!("Is it {verdict}?")).streamed(true);
        rig.a.once(Turn::text(&json!({ "ok": verdict }).to_string()));
        for _ in 0..3 {
            assert_eq!(turn(&rig.gateway, Api::Messages, &mut asked, "sunny").await, model);
        }
        assert_eq!(rig.counts(), counts);
        assert_mentions(&heard(&rig.a), &["weather", "Oslo"]);
    }
}

#[tokio::test]
async fn the_choice_holds_across_a_cluster_and_still_yields_to_a_condition_on_the_content() {
    let redis = Redis::start().await;
    let cluster = format!("\n[cluster]\nredis.addr = '{}'\n", redis.addr());
    let workflow = rated("not (request.body contains 'SECRET')") + &cluster;
    let (one, other) = tokio::join!(with_tools(&workflow), with_tools(&workflow));
    one.a.always(Turn::text(HARD));
    let mut asked = task("Prove it");

    assert_eq!(turn(&one.gateway, Api::Chat, &mut asked, "sunny").await, "b");
    assert_eq!(turn(&other.gateway, Api::Chat, &mut asked, "sunny").await, "b");
    assert_eq!(turn(&one.gateway, Api::Chat, &mut asked, "SECRET").await, "b");
    assert_eq!(turn(&other.gateway, Api::Chat, &mut asked, "sunny").await, "c");
    assert_eq!((one.counts(), other.counts()), ([1, 2, 0], [0, 1, 1]));
}

#[tokio::test]
async fn a_key_needs_the_model_of_a_step_that_only_might_run() {
    let key = key_block("some") + "models = ['flow', 'a', 'c']";
    let rig = Rig::start(&(rated("true") + &key)).await;
    let refusal = rig.ask("Hi").bearer("secret-of-some").send().await.error(403);
    assert_mentions(&refusal.message, &["`strong`"]);
    assert_eq!(rig.counts(), [0; 3]);
}

#[tokio::test]
async fn a_loop_that_goes_on_by_response_ids_keeps_its_choice() {
    let rig = with_tools(&(rated("true") + "[sessions]\nhistory = true")).await;
    rig.a.once(Turn::text(HARD));
    let tools =
        json!([{ "type": "function", "name": "weather", "parameters": { "type": "object" } }]);
    let mut body = json!({ "model": "flow", "input": "Prove it", "tools": tools });
    for _ in 0..3 {
        let reply = rig.gateway.post("/v1/responses", &body).send().await;
        let call = reply.answer().calls.remove(0).id;
        body["previous_response_id"] = reply.json()["id"].clone();
        body["input"] =
            json!([{ "type": "function_call_output", "call_id": call, "output": "sunny" }]);
    }
    assert_eq!(rig.counts(), [1, 3, 0]);
}
