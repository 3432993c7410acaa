//! Keys and teams through the admin API.

use std::fs;

use futures_util::future::join_all;

use super::*;

on_both_engines!(a_key_is_made_changed_rotated_and_revoked_on_every_gateway);
async fn a_key_is_made_changed_rotated_and_revoked_on_every_gateway(engine: Engine) {
    let config = echo_block("m") + &echo_block("other") + &key_block("ann");
    let [one, two] = pair(&config, &engine).await;
    admin(&one, "POST", "/api/teams", json!({ "name": "t" })).await;
    // The second gateway has had no time to hear of the team.
    let budget = json!({ "usd": 5, "alert_url": "http://127.0.0.1:9/private-path" });
    let entry = json!({ "name": "c/i é", "team": "t", "expires": "2999-06-30", "budget": budget });
    let (first, path) = (add_key(&two, entry).await, "/api/keys/c%2Fi%20%C3%A9");
    until_status(&one, &first, 200).await;
    assert_eq!(usage(&two, &first).await["team"]["name"], "t");

    let patch = json!({ "budget": { "period": "day" }, "expires": null });
    let changed = admin(&one, "PATCH", path, patch).await;
    assert_eq!(changed["budget"], json!({ "usd": 5.0, "period": "day", "alert_url": "[hidden]" }));
    assert_eq!(
        json!([changed["expires"], changed["team"], changed["key"]]),
        json!([null, "t", null])
    );
    admin(&one, "PATCH", "/api/teams/t", json!({ "models": ["other"] })).await;
    chat(&one, &first).await.error(403);
    eventually("the team's change", async || chat(&two, &first).await.status == 403).await;
    assert_eq!(send(&two, "DELETE", "/api/teams/t", Value::Null).await.status, 409);

    let rotated = admin(&two, "POST", &format!("{path}/rotate"), Value::Null).await;
    let second = rotated["key"].as_str().unwrap();
    chat(&two, &first).await.error(401);
    until_status(&one, second, 200).await;
    chat(&one, &first).await.error(401);
    let listed = read(&one, "/api/keys").await;
    assert_eq!(column(&listed, "source"), json!(["config", "database"]));

    let mut kept = listed.to_string() + &one.log() + &two.log();
    for file in fs::read_dir(one.setup.data_dir()).unwrap() {
        kept += &String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap_or_default());
    }
    if let Engine::Postgres(server) = &engine {
        kept += &server.query("SELECT * FROM access_entries, access_audit").await;
    }
    assert!(kept.contains("key_sha256") && !kept.contains(&first) && !kept.contains(second));

    admin(&one, "DELETE", path, Value::Null).await;
    chat(&one, second).await.error(401);
    until_status(&two, second, 401).await;
    admin(&two, "DELETE", "/api/teams/t", Value::Null).await;

    let trail = read(&one, "/api/audit").await;
    let actions = json!(["remove", "revoke", "rotate", "change", "change", "add", "add"]);
    assert_eq!((column(&trail, "action"), &trail[0]["actor"]), (actions, &json!("admin")));
    assert!(!format!("{trail}{listed}").contains("private-path"));
    let page = read(&two, "/api/audit?name=t&before=7&limit=1").await;
    assert_eq!(column(&page, "settings"), json!([{ "name": "t", "models": ["other"] }]));
    assert!(!one.log().contains("config reloaded"));

    let racing =
        [&one, &two, &one, &two].map(|it| send(it, "POST", "/api/keys", json!({ "name": "x" })));
    let mut statuses: Vec<_> = join_all(racing).await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409]);
}

#[tokio::test]
async fn an_entry_is_checked_as_the_file_is_and_the_files_own_are_read_only() {
    let config = echo_block("m") + &team_block("platform") + &key_block("ann");
    let gateway = Setup::new(&config).env("PRIVATE", "from-the-environment").start().await;
    add_key(&gateway, json!({ "name": "ci" })).await;
    let bad_entries = [
        (json!({}), "`name`: this key is required"),
        (json!([]), "JSON object"),
        (json!({ "name": " x" }), "a space"),
        (json!({ "name": "x\u{0}" }), "control character"),
        (json!({ "name": "x".repeat(129) }), "128 bytes"),
        (json!({ "name": ".." }), "its own use"),
        (json!({ "name": "person:ann" }), "its own use"),
        (json!({ "name": "x", "key": "chosen" }), "the gateway makes the key"),
        (json!({ "name": "x", "modles": ["m"] }), "did you mean `models`"),
        (json!({ "name": "x", "models": ["nothing"] }), "`models[0]`"),
        (json!({ "name": "x", "models": [null] }), "cannot be read"),
        (json!({ "name": "x", "models": vec!["m"; 5000] }), "16384 bytes"),
        (json!({ "name": "x", "team": "platfrom" }), "did you mean `platform`"),
        (json!({ "name": "x", "expires": "2027-02-30" }), "a date such as"),
        (json!({ "name": "x", "burst": 2 }), "needs `requests_per_minute`"),
        (json!({ "name": "x", "max_concurrent": 0 }), "at least 1"),
        (json!({ "name": "x", "budget": { "usd": -1 } }), "`budget.usd`: must be at least 0"),
        (json!({ "name": "x", "budget": { "usd": 1, "alert_url": "file:///a" } }), "scheme"),
    ];
    let bad_entries = bad_entries.map(|(entry, why)| ("POST", "/api/keys", entry, 400, why));
    let others = [
        ("POST", "/api/keys", json!({ "name": "ann" }), 409, "already"),
        ("POST", "/api/teams", json!({ "name": "platform" }), 409, "already"),
        ("POST", "/api/teams", json!({ "name": "x", "expires": "2999-01-01" }), 400, "unknown key"),
        ("PATCH", "/api/keys/ci", json!({ "name": "renamed" }), 400, "cannot be changed"),
        ("PATCH", "/api/keys/ci", json!({ "team": "nobody" }), 400, "no team"),
        ("PATCH", "/api/keys/ci", json!({ "modles": null }), 400, "unknown key"),
        ("PATCH", "/api/keys/ci", json!(null), 400, "JSON object"),
        ("PATCH", "/api/keys/ann", json!({}), 409, "in the config"),
        ("POST", "/api/keys/ann/rotate", json!({}), 409, "in the config"),
        ("DELETE", "/api/keys/ann", json!({}), 409, "in the config"),
        ("DELETE", "/api/teams/platform", json!({}), 409, "in the config"),
        ("DELETE", "/api/keys/nobody", json!({}), 404, "No key"),
    ];
    for (method, path, body, status, why) in bad_entries.into_iter().chain(others) {
        let reply = send(&gateway, method, path, body).await;
        assert_eq!(reply.status, status, "{why}: {reply:?}");
        assert_mentions(reply.text(), &[why]);
    }
    assert_eq!(column(&read(&gateway, "/api/audit").await, "name"), json!(["ci"]));

    let name = "${PRIVATE} $${PRIVATE} ${file:config.toml}";
    let key = add_key(&gateway, json!({ "name": name })).await;
    assert_eq!(usage(&gateway, &key).await["key"], name);
}

#[tokio::test]
async fn rotation_keeps_spending_and_sessions_and_a_reused_name_gets_no_sessions() {
    let mock = Mock::start().await;
    let gateway = Gateway::start(&(priced(&mock) + "[sessions]\nhistory = true\n")).await;
    let opening = async |gateway: &Gateway, key: &str, text: &str| {
        gateway.chat("m", text).header("x-session-id", "s").bearer(key).send().await.answer();
        mock.last().conversation.messages[0].text.clone()
    };
    let first = add_key(&gateway, json!({ "name": "ci", "budget": { "usd": 0.6 } })).await;
    opening(&gateway, &first, "From the first").await;
    let created = json!({ "model": "m", "input": "Hi", "store": true });
    admin(&gateway, "PATCH", "/api/keys/ci", json!({ "budget": { "usd": 0.9 } })).await;
    let created = gateway.post("/v1/responses", &created).bearer(&first).send().await.json();
    let stored = format!("/v1/responses/{}", created["id"].as_str().unwrap());

    let rotated = admin(&gateway, "POST", "/api/keys/ci/rotate", Value::Null).await;
    let second = rotated["key"].as_str().unwrap();
    assert_eq!(gateway.get(&stored).bearer(second).send().await.status, 200);
    assert_eq!(opening(&gateway, second, "From the second").await, "From the first");
    assert_eq!(chat(&gateway, second).await.error(429).code, "insufficient_quota");

    admin(&gateway, "DELETE", "/api/keys/ci", Value::Null).await;
    let third = add_key(&gateway, json!({ "name": "ci" })).await;
    assert_eq!(opening(&gateway, &third, "From the third").await, "From the third");
    assert_eq!(gateway.get(&stored).bearer(&third).send().await.status, 404);

    let gateway = gateway.stop().await.start().await;
    assert_eq!(opening(&gateway, &third, "After a restart").await, "From the third");
    assert_eq!(usage(&gateway, &third).await["cost_usd"], 1.5);
}
