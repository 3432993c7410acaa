//! `/api/send`.

use super::*;

fn send(gateway: &Gateway, key: Option<&str>, model: &str) -> Request {
    let body = Api::Chat.write(&Conversation::new(model).user("Hi"));
    gateway.admin.post("/api/send", &json!({ "key": key, "body": body }))
}

#[tokio::test]
async fn a_named_key_brings_its_rights_limits_and_account() {
    let key = key_block("ann") + "models = ['m']\nrequests_per_minute = 1\nburst = 2\n";
    let gateway = Gateway::start(&(echo_block("m") + &echo_block("other") + &key)).await;
    let outcomes = [
        (None, "m", "401"),
        (Some("ann"), "other", "403"),
        (Some("ann"), "m", "200"),
        (Some("ann"), "m", "429"),
    ];
    for (key, model, status) in outcomes {
        let reply = send(&gateway, key, model).send().await;
        assert_eq!((reply.status, reply.header("x-agentrouter-status")), (200, Some(status)));
    }
    assert_has(&read(&gateway, "/api/usage").await, &json!([{ "name": "ann", "requests": 1 }]));

    let mistaken = send(&gateway, Some("secret-of-ann"), "m").send().await;
    assert_eq!(mistaken.status, 400);
    assert!(!mistaken.text().contains("secret-of-ann"));
}

#[tokio::test]
async fn a_reply_is_never_a_page_and_the_admin_token_stays_behind() {
    let mock = Mock::start().await;
    mock.always(Turn::raw(200, "text/html", "<b>Hi</b>").header("set-cookie", "a=b"));
    let config =
        format!("admin.token = 'admin-token'{}{}", mock.model("m", "http"), rule_block("all", "m"));
    let gateway = Gateway::start(&config).await;

    let draft = json!({ "path": "/page", "body": "plain text", "headers": { "x-note": "kept" } });
    let reply = gateway.admin.post("/api/send", &draft).bearer("admin-token").send().await;

    assert_eq!((reply.text(), reply.header("set-cookie")), ("<b>Hi</b>", None));
    assert_eq!(reply.header("content-type"), Some("text/plain; charset=utf-8"));
    assert_eq!(
        (mock.last().text.as_str(), mock.last().header("x-note")),
        ("plain text", Some("kept"))
    );
    assert!(!format!("{:?}", mock.last()).contains("admin-token"));
}

#[tokio::test]
async fn a_bad_draft_is_refused_with_its_cause() {
    let gateway = Gateway::start(&echo_block("m")).await;
    let drafts = [
        (json!({ "messages": [] }), "`body`"),
        (json!({ "body": {}, "path": "v1 chat" }), "path"),
        (json!({ "body": {}, "method": "P T" }), "method"),
        (json!({ "body": {}, "headers": { "a b": "c" } }), "header"),
        (json!({ "body": {}, "headers": { "x-a": "b\nc" } }), "x-a"),
    ];
    for (draft, cause) in drafts {
        let reply = gateway.admin.post("/api/send", &draft).send().await;
        assert_eq!(reply.status, 400, "{draft}");
        assert_mentions(reply.text(), &[cause]);
    }
}
