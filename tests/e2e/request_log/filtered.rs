//! What a filter took out of a request or a reply is not captured.

use super::*;

const PASSWORD: &str = "Zq7hunter2Lm9x";
const REDACT: &str = "\n[[filters]]\nname = 'secrets'\nplugin = 'redact'\n";

fn prompt() -> String {
    format!("Use postgres://app:{PASSWORD}@db.example/app")
}

/// A model that repeats what it was told, in its text and in a call.
async fn parrot() -> Mock {
    let mock = Mock::start().await;
    mock.choose(|received| {
        let text = received.conversation.last_text();
        Turn::text(text).call("c1", "write", json!({ "text": text }))
    });
    mock
}

async fn assert_never_stored(gateway: Gateway, text: &str) {
    let stored = stored_text(&restarted(gateway).await);
    assert!(!stored.to_lowercase().contains(&text.to_lowercase()), "{stored}");
}

#[tokio::test]
async fn a_masked_secret_is_in_neither_the_prompt_nor_the_reply() {
    let mock = parrot().await;
    let flow = "[[workflows]]\nname = 'flow'\n[[workflows.steps]]\nname = 'only'\nmodel = 'gpt'\n";
    let models = mock.model("gpt", "openai") + &mock.model("claude", "anthropic");
    let gateway =
        Gateway::start(&(models + flow + REDACT + CAPTURE + "[cache]\nenabled = true")).await;
    for (api, model) in
        Api::ALL.into_iter().flat_map(|api| ["gpt", "claude", "flow"].map(|it| (api, it)))
    {
        for stream in [false, true] {
            let asked = Conversation::new(model).user(&format!("{} for {model}", prompt()));
            let reply = gateway.ask(api, &asked.tool("write").streamed(stream)).send().await;
            assert_mentions(&reply.answer().text, &[PASSWORD]);

            let record = record_of(&gateway, reply.header("x-request-id").unwrap()).await;
            let reply = &record["capture"]["reply"];
            for text in
                [&record["capture"]["body"], &reply["text"], &reply["tool_calls"][0]["arguments"]]
            {
                assert_mentions(&text.to_string(), &["postgres://app:MASKED_"]);
            }
        }
    }
    // A reply from the cache has the secret put back, and no filter sees it.
    recorded(&gateway, gateway.chat("gpt", &prompt())).await;
    let hit = recorded(&gateway, gateway.chat("gpt", &prompt())).await;
    assert_eq!((&hit["cache"], &hit["captured"]), (&json!("hit"), &json!(false)));
    assert_never_stored(gateway, PASSWORD).await;
}

#[tokio::test]
async fn a_fallback_without_the_filter_does_not_bring_the_secret_back() {
    let (failing, backup) = (Mock::start().await, parrot().await);
    failing.always(Turn::error(503));
    let models = failing.model("main", "openai") + &backup.model("backup", "openai");
    let config = format!("retry.attempts = 0{models}{}{CAPTURE}{REDACT}", fallback_block());

    let gateway = Gateway::start(&format!("{config}models = ['main']")).await;
    let capture = recorded(&gateway, gateway.chat("x", &prompt())).await["capture"].take();
    assert_mentions(capture["body"].as_str().unwrap(), &["MASKED_"]);
    assert_eq!((&capture["reply"], &capture["reply_omitted"]), (&Value::Null, &json!("filtered")));
    assert_never_stored(gateway, PASSWORD).await;

    let refusing = "models = ['backup']\noptions = { action = 'refuse' }";
    let gateway = Gateway::start(&format!("{config}{refusing}")).await;
    let record = recorded(&gateway, gateway.chat("x", &prompt())).await;
    assert_eq!((&record["status"], &record["captured"]), (&json!(400), &json!(false)));
    assert_never_stored(gateway, PASSWORD).await;
}

#[tokio::test]
async fn a_reply_is_not_kept_as_it_was_before_a_filter_changed_or_refused_it() {
    let mock = Mock::start().await;
    mock.always(Turn::text("About Nightjar."));
    let unruly = "\n[[filters]]\nname = 'words'\nplugin = 'unruly'\n";
    let config = mock.model("m", "openai") + unruly + REDACT + CAPTURE;
    let gateway = Gateway::start(&(config + &plugin_block("unruly", unruly_filter()))).await;
    let capture = async |text: &str, deed: &str| {
        let request = gateway.chat_stream("m", text).header("x-do", "reply");
        let with = json!([deed, "Nightjar"]).to_string();
        recorded(&gateway, request.header("x-with", &with)).await["capture"].take()
    };

    assert_eq!(capture("Hi", "shout").await["reply"]["text"], "ABOUT NIGHTJAR.");
    assert_eq!(capture("Hi", "refuse").await["reply_omitted"], "filtered");
    // Here the reply is read before `redact` restores anything, and so before the other filter too.
    assert_eq!(capture(&prompt(), "shout").await["reply_omitted"], "filtered");
}
