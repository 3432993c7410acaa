//! Teams, and the keys that are made while the gateway runs.

mod alerts;
mod api;
mod commands;
mod safety;
mod team_limits;

use agentrouter_harness::*;

/// A model `m` whose every answer costs $0.30.
fn priced(mock: &Mock) -> String {
    mock.always(Turn::text("Paid for.").usage(Usage::new(100, 100)));
    mock.model("m", "openai") + PRICE
}

fn team_block(name: &str) -> String {
    format!("\n[[teams]]\nname = '{name}'\n")
}

/// A key of the config, `secret-of-NAME`, in a team.
fn member(name: &str, team: &str) -> String {
    key_block(name) + &format!("team = '{team}'\n")
}

fn cluster_block(redis: &Redis) -> String {
    format!("\n[cluster]\nredis = {{ addr = '{}' }}\n", redis.addr())
}

/// Two gateways with one database. With SQLite, that takes one `data_dir`.
async fn pair(config: &str, engine: &Engine) -> [Gateway; 2] {
    let config = config.to_owned() + &engine.block();
    let one = Gateway::start(&config).await;
    let shared = match engine {
        Engine::Sqlite => format!("server.data_dir = {:?}\n", one.setup.data_dir()),
        Engine::Postgres(_) => String::new(),
    };
    let other = Gateway::start(&(shared + &config)).await;
    [one, other]
}

async fn send(gateway: &Gateway, method: &str, path: &str, body: Value) -> Reply {
    gateway.admin.request(method, path).body(body.to_string()).send().await
}

/// A call of the admin API that must succeed.
async fn admin(gateway: &Gateway, method: &str, path: &str, body: Value) -> Value {
    let reply = send(gateway, method, path, body).await;
    assert!([200, 201].contains(&reply.status), "{reply:?}");
    reply.json()
}

async fn read(gateway: &Gateway, path: &str) -> Value {
    admin(gateway, "GET", path, Value::Null).await
}

/// Returns the key's secret.
async fn add_key(gateway: &Gateway, entry: Value) -> String {
    admin(gateway, "POST", "/api/keys", entry).await["key"].as_str().unwrap().to_owned()
}

async fn chat(gateway: &Gateway, key: &str) -> Reply {
    gateway.chat("m", "Hi").bearer(key).send().await
}

async fn usage(gateway: &Gateway, key: &str) -> Value {
    let reply = gateway.get("/v1/usage").bearer(key).send().await;
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.json()
}

/// Waits for a key's status on a path that costs nothing.
async fn until_status(gateway: &Gateway, key: &str, status: u16) {
    let has_it = async || gateway.get("/v1/models").bearer(key).send().await.status == status;
    eventually(&format!("a key to get {status}"), has_it).await;
}

async fn reload(gateway: &Gateway, config: &str) {
    gateway.setup.rewrite_config(config);
    admin(gateway, "POST", "/api/reload", Value::Null).await;
}

/// One field of each entry of a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}
