//! A second opinion on confident decisions.

use super::*;

/// `judge` reviews every confident decision, and `local` is a model of the operator's.
async fn start(settings: &str, more: &str) -> (Gateway, Mock, Mock) {
    let (judge, local) = (Mock::start().await, Mock::start().await);
    judge.always(Turn::text("summary"));
    let models = local.model("local", "openai") + &judge.model("judge", "openai") + PRICE;
    let config = config(&format!("llm = 'judge'\n{settings}")) + &models + more;
    (Gateway::start(&config).await, judge, local)
}

fn first_rule(condition: &str) -> String {
    rule_block("keep", "local") + &format!("priority = 9\ncondition = \"{condition}\"\n")
}

async fn flagged(gateway: &Gateway) -> Vec<Value> {
    let reply = gateway.admin.get("/api/samples?status=flagged").send().await;
    reply.json()["samples"].as_array().unwrap().clone()
}

async fn wait_for_lines(gateway: &Gateway, text: &str, count: usize) {
    eventually(text, async || gateway.log().matches(text).count() == count).await;
}

#[tokio::test]
async fn a_review_holds_up_nothing_is_charged_and_flags_only_a_disagreement() {
    let key = key_block("ann") + "max_concurrent = 1";
    let ((gateway, judge, _), gate) =
        (start("review = 1\nkeep_samples = true", &key).await, Gate::default());
    let ask = async |text: &str| gateway.chat("general", text).bearer("secret-of-ann").send().await;
    judge.once(Turn::text("summary").held(Point::Head, &gate)).always(Turn::text("Translation."));

    let disputed = ask(TRANSLATE).await;
    assert_eq!(disputed.served_by(), "translator");
    judge.wait_for_requests(1).await;
    assert_eq!(ask("Please translate this into French").await.served_by(), "translator");
    gateway.logged("agrees=true").await;
    gate.open();

    eventually("the sample", async || flagged(&gateway).await.len() == 1).await;
    let sample = flagged(&gateway).await.remove(0);
    let shown = ["text", "decided", "intent", "stage", "request_id"].map(|field| &sample[field]);
    let id = disputed.header("x-request-id").unwrap();
    assert_eq!(shown, [TRANSLATE, "translation", "summary", "review", id]);
    let rows = gateway.stop().await.usage("key").await;
    assert_eq!((&rows[0]["name"], &rows[0]["cost_usd"]), (&json!("ann"), &json!(0.05)));
}

#[tokio::test]
async fn it_waits_for_the_reply_keeps_no_text_unasked_and_leaves_out_a_tool_loops_later_turns() {
    let (gateway, judge, local) = start("review = 1", &first_rule("intent == 'translation'")).await;
    let (asked, gate) =
        (Conversation::new("general").user(TRANSLATE).tool("weather"), Gate::default());
    let call = Turn::text("early late").call("call_1", "weather", json!({}));
    local.once(call.held(Point::AfterOutput, &gate));
    let mut stream = gateway.ask(Api::Chat, &asked.clone().streamed(true)).open().await;
    stream.until("early").await;
    assert_eq!(judge.count(), 0);
    gate.open();
    let answer = stream.finish().await.answer();
    gateway.logged("agrees=false").await;

    gateway
        .ask(Api::Chat, &asked.assistant(&answer).result("call_1", "sunny"))
        .send()
        .await
        .answer();
    judge.once(Turn::error(400));
    gateway.chat("general", TRANSLATE).send().await.answer();
    gateway.logged("llm_failed").await;
    assert_eq!(judge.count(), 2);
    assert!(!gateway.setup.data_dir().join("samples.sqlite").exists());
}

#[tokio::test]
async fn what_a_rule_a_key_or_a_filter_keeps_from_the_model_does_not_reach_it() {
    let rules = first_rule("intent == 'translation' and request.body contains 'SECRET'");
    let limited = key_block("bob") + "models = ['general', 'translator']";
    let filter = "\n[[filters]]\nname = 'f'\nplugin = 'redact'\nmodels = ['judge']\n\
        condition = \"request.headers['x-mask'] == 'yes'\"\noptions = { patterns = ['Polish'] }\n";
    let (gateway, judge, _) =
        start("review = 1", &(rules + &key_block("ann") + &limited + filter)).await;
    let secret = Conversation::new("general").system("SECRET").user(TRANSLATE);

    let kept = gateway.ask(Api::Chat, &secret).bearer("secret-of-ann").send().await;
    assert_eq!(kept.served_by(), "local");
    gateway.chat("general", TRANSLATE).bearer("secret-of-bob").send().await.answer();
    wait_for_lines(&gateway, "llm_not_permitted", 2).await;
    assert_eq!(judge.count(), 0);

    let masked = gateway.chat("general", TRANSLATE).bearer("secret-of-ann").header("x-mask", "yes");
    masked.send().await.answer();
    judge.wait_for_requests(1).await;
    assert_mentions(&judge.last().text, &["translate this into MASKED_"]);
}

#[tokio::test]
async fn an_intent_that_stays_on_the_operators_models_is_not_shown_to_a_provider() {
    let judge = Mock::start().await;
    let provider = format!(
        "\n[[providers]]\nname = 'openai'\nendpoint = '{}'\napi_key = '{UPSTREAM_KEY}'\n",
        judge.url
    );
    let gateway =
        Gateway::start(&(config("llm = 'openai/gpt-6.2-sol'\nreview = 1") + &provider)).await;
    assert_eq!(intent_of(&gateway, TRANSLATE).await.as_deref(), Some("translation"));
    gateway.logged("llm_not_permitted").await;
    assert_eq!(judge.count(), 0);
}

#[tokio::test]
async fn only_its_share_is_reviewed_and_only_so_many_at_once() {
    let (gateway, judge, _) = start("review = 0.25", "").await;
    for _ in 0..120 {
        intent_of(&gateway, TRANSLATE).await;
    }
    judge.wait_for_requests(5).await;
    assert!(judge.count() < 70, "{} of 120 were reviewed", judge.count());

    let (gateway, judge, _) = start("review = 1", "").await;
    judge.always(Turn::text("summary").at(Point::Head, Fault::Hang));
    for _ in 0..40 {
        intent_of(&gateway, TRANSLATE).await;
    }
    judge.wait_for_requests(16).await;
    assert_eq!(judge.count(), 16);
}
