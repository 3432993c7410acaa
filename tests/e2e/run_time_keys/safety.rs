//! Whatever becomes of the database or the config, known keys work and access does not widen.

use std::fs;

use super::*;

/// The statuses of a client with no key, and of an admin with no token.
async fn strangers(gateway: &Gateway) -> [u16; 2] {
    let admin = Client::new(&gateway.admin.url).get("/api/keys").send().await;
    [gateway.chat("m", "Hi").send().await.status, admin.status]
}

fn remove_files(setup: &Setup, prefix: &str) {
    for file in fs::read_dir(setup.data_dir()).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with(prefix) {
            fs::remove_file(file.path()).unwrap();
        }
    }
}

#[tokio::test]
async fn the_first_key_closes_both_ports_and_they_stay_closed_without_it() {
    let [one, two] = pair(&echo_block("m"), &Engine::Sqlite).await;
    admin(&one, "POST", "/api/teams", json!({ "name": "t" })).await;
    assert_eq!(strangers(&one).await, [200, 200]);
    let made = admin(&one, "POST", "/api/keys", json!({ "name": "ci" })).await;
    assert_eq!(strangers(&one).await, [401, 401]);
    assert_mentions(&made["warnings"].to_string(), &["agentrouter console"]);
    eventually("the other to close", async || strangers(&two).await == [401, 401]).await;
    drop(two);

    admin(&one, "DELETE", "/api/keys/ci", Value::Null).await;
    reload(&one, &echo_block("m")).await;
    assert_eq!(strangers(&one).await, [401, 401]);
    let mut gateway = one;
    for lost in ["access-copy", "access.sqlite"] {
        let setup = gateway.stop().await;
        remove_files(&setup, lost);
        gateway = setup.start().await;
        assert_eq!(strangers(&gateway).await, [401, 401], "without {lost}");
    }
    reload(&gateway, &format!("server.allow_anonymous = true\n{}", echo_block("m"))).await;
    assert_eq!(strangers(&gateway).await, [200, 200]);
}

#[tokio::test]
async fn known_keys_work_while_postgres_is_away_and_across_a_restart() {
    let mut server = Postgres::start().await;
    let config = echo_block("m") + &server.block();
    let gateway = Gateway::start(&config).await;
    let kept = add_key(&gateway, json!({ "name": "kept" })).await;
    let revoked = add_key(&gateway, json!({ "name": "revoked" })).await;
    admin(&gateway, "DELETE", "/api/keys/revoked", Value::Null).await;

    server.stop().await;
    gateway.logged("those last read keep working").await;
    let refused = send(&gateway, "DELETE", "/api/keys/kept", Value::Null).await;
    assert!(refused.status == 503 && !refused.text().contains(Postgres::PASSWORD), "{refused:?}");
    let gateway = gateway.into_setup().start().await;
    chat(&gateway, &kept).await.answer();
    chat(&gateway, &revoked).await.error(401);
    assert_eq!(strangers(&gateway).await, [401, 401]);
    assert!(read(&gateway, "/api/status").await["keys_error"].is_string());

    let newcomer = Gateway::start(&format!("server.allow_anonymous = true\n{config}")).await;
    assert_eq!(strangers(&newcomer).await, [503, 401]);
    assert_eq!(chat(&newcomer, &kept).await.error(503).code, "keys_unknown");
    assert_eq!(newcomer.get("/readyz").send().await.status, 503);
    server.revive().await;
    until_status(&newcomer, &kept, 200).await;
    admin(&newcomer, "DELETE", "/api/keys/kept", Value::Null).await;
    until_status(&gateway, &kept, 401).await;
}

#[tokio::test]
async fn a_damaged_file_loses_no_known_key_and_lets_no_stranger_in() {
    let gateway = Gateway::start(&echo_block("m")).await;
    let key = add_key(&gateway, json!({ "name": "ci" })).await;
    let setup = gateway.stop().await;
    remove_files(&setup, "access.sqlite");
    let gateway = setup.start().await;
    let refused = send(&gateway, "POST", "/api/keys", json!({ "name": "other" })).await;
    assert_mentions(refused.text(), &["access.sqlite is missing"]);
    chat(&gateway, &key).await.answer();

    let setup = gateway.stop().await;
    fs::write(setup.data_dir().join("access.sqlite"), "not a database ".repeat(100)).unwrap();
    let gateway = setup.start().await;
    chat(&gateway, &key).await.answer();
    assert_eq!(strangers(&gateway).await, [401, 401]);

    let setup = gateway.stop().await;
    fs::write(setup.data_dir().join("access-copy.json"), "{").unwrap();
    let gateway = setup.start().await;
    assert_eq!(strangers(&gateway).await, [503, 401]);
    reload(&gateway, &(echo_block("m") + &key_block("ann"))).await;
    chat(&gateway, "secret-of-ann").await.answer();
    assert_eq!(gateway.get("/readyz").send().await.status, 200);
}

#[tokio::test]
async fn the_config_hides_a_stored_name_and_a_key_is_refused_without_its_team() {
    let gateway = Gateway::start(&(echo_block("m") + &team_block("t"))).await;
    let member = add_key(&gateway, json!({ "name": "member", "team": "t" })).await;
    let hidden = add_key(&gateway, json!({ "name": "ann" })).await;

    reload(&gateway, &(echo_block("m") + &key_block("ann"))).await;
    chat(&gateway, &member).await.error(401);
    chat(&gateway, &hidden).await.error(401);
    chat(&gateway, "secret-of-ann").await.answer();
    let states = column(&read(&gateway, "/api/keys").await, "state");
    assert_eq!(states, json!(["active", "shadowed", "no_team"]));
    let warnings = read(&gateway, "/api/status").await["warnings"].to_string();
    assert_mentions(&warnings, &["a stored key has this name", "no team `t`"]);

    admin(&gateway, "DELETE", "/api/keys/ann", Value::Null).await;
    chat(&gateway, "secret-of-ann").await.answer();
    admin(&gateway, "POST", "/api/teams", json!({ "name": "t", "models": [] })).await;
    chat(&gateway, &member).await.error(403);
}

#[tokio::test]
async fn a_gateway_beyond_loopback_with_teams_needs_no_key_in_its_file() {
    let exposed =
        format!("server.host = '0.0.0.0'\n{}", model_block("m", "openai", "http://127.0.0.1:9"));
    let validate = async |config: &str| Setup::new(config).run(&["--validate", "--offline"]).await;
    assert_eq!(validate(&exposed).await.code, Some(1));
    let exposed = exposed + &team_block("t");
    assert_eq!(validate(&exposed).await.code, Some(0));
    let connect = Setup::new(&exposed.replace("server.host", "server.port = 8123\nserver.host"));
    assert_mentions(&connect.run(&["connect", "codex"]).await.stdout, &["env_key"]);

    // A reload changes the rules but not the listener, so this one stays on loopback.
    let gateway = Gateway::start(&echo_block("m")).await;
    reload(&gateway, &exposed).await;
    assert_eq!(strangers(&gateway).await, [401, 401]);
}
