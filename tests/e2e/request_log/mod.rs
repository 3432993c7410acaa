//! The request log, and what it captures.

mod capture;
mod filtered;
mod records;
mod scale;
mod storage;

use agentrouter_harness::*;

const CAPTURE: &str = "\n[request_log]\ncapture = true\n";

async fn read(gateway: &Gateway, path: &str) -> Value {
    let reply = gateway.admin.get(path).send().await;
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.json()
}

/// The ids of the requests that a search finds.
async fn found(gateway: &Gateway, query: &str) -> Vec<String> {
    let list = read(gateway, &format!("/api/requests?{query}")).await;
    list.as_array().unwrap().iter().map(id_of).collect()
}

fn id_of(record: &Value) -> String {
    record["id"].as_str().unwrap().to_owned()
}

/// Waits for a request's record, and returns it with its capture.
async fn record_of(gateway: &Gateway, id: &str) -> Value {
    let path = format!("/api/requests/{id}");
    let is_there = async || gateway.admin.get(&path).send().await.status == 200;
    eventually("the request's record", is_there).await;
    read(gateway, &path).await
}

async fn recorded(gateway: &Gateway, request: Request) -> Value {
    record_of(gateway, request.send().await.header("x-request-id").unwrap()).await
}

/// After this, whatever the gateway shows comes from the database.
async fn restarted(mut gateway: Gateway) -> Gateway {
    gateway.signal(Signal::TERM);
    assert_eq!(gateway.exited().await, Some(0));
    gateway.into_setup().start().await
}

/// The number that a query of the log's tables gives.
async fn number(engine: &Engine, gateway: &Gateway, sql: &str) -> i64 {
    match engine {
        Engine::Postgres(server) => server.query(sql).await.parse().unwrap(),
        Engine::Sqlite => file_of(gateway).query_row(sql, [], |row| row.get(0)).unwrap(),
    }
}

fn file_of(gateway: &Gateway) -> rusqlite::Connection {
    let path = gateway.setup.data_dir().join("requests.sqlite");
    assert!(path.exists());
    rusqlite::Connection::open(path).unwrap()
}

/// All that the SQLite file's tables hold, inflated.
fn stored_text(gateway: &Gateway) -> String {
    let file = file_of(gateway);
    let sql = "SELECT frames FROM request_tail UNION ALL SELECT frames FROM request_records
        UNION ALL SELECT content FROM request_captures UNION ALL SELECT content FROM request_parts";
    let mut statement = file.prepare(sql).unwrap();
    let rows = statement.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    let inflated = rows.map(Result::unwrap).flat_map(|it| zstd::decode_all(&*it).unwrap_or(it));
    String::from_utf8_lossy(&inflated.collect::<Vec<u8>>()).into_owned()
}

/// Text that does not compress.
fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|at| if at % 9 == 8 { ' ' } else { random.alphanumeric() }).collect()
}
