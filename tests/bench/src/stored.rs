//! Gives a running AgentRouter the past that a row needs.

use std::sync::Arc;

use agentrouter_harness::{Client, eventually};
use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use crate::content::passage;
use crate::gateways::{AGENTROUTER, YEAR_DATA_DIR};
use crate::load::Load;
use crate::requests::question;
use crate::rig::{Rig, Server};
use crate::rows::{Row, SMALL};

const DAYS: u32 = 365;
const KEYS: u32 = 200;
const MODELS: u32 = 5;
const REQUESTS_A_DAY: u32 = 100;
pub const REQUESTS_OF_A_KEY: u32 = DAYS * MODELS * REQUESTS_A_DAY;

/// Stores a conversation turn by turn, and returns a load that goes on from its end without
/// making it longer. Only the first turn has the words without which the mock refuses a request.
pub async fn turns(server: &Server, row: &Row, count: usize) -> Result<Arc<Load>> {
    let client = Client::new(&format!("http://{}", server.address));
    let key = row.access.keys().next().context("no key")?;
    let mut body = json!({ "model": AGENTROUTER.model, "input": question(row.script) });
    for turn in 0..count {
        let request = client.post(row.client.path(), &body).bearer(&key);
        let reply = request.header("x-language", "python").send().await;
        let id = reply.json()["id"].take();
        anyhow::ensure!(id.is_string(), "turn {turn} failed: {reply:?}");
        body["previous_response_id"] = id;
        body["input"] =
            json!(format!("```python\n{}```\nAnd this one?", passage(row.script, turn)));
    }
    body["store"] = json!(false);
    Load::with_body(server.address, row, &AGENTROUTER, &body)
}

/// Every key has used every model on every day.
pub async fn year_of_usage(rig: &Rig, server: &Server) -> Result<()> {
    // The gateway makes the ledger once it has something to write.
    Load::new(server.address, &SMALL, &AGENTROUTER)?.once().await?;
    let file = rig.folder().join(YEAR_DATA_DIR).join("ledger.sqlite");
    let open = || Connection::open_with_flags(&file, OpenFlags::SQLITE_OPEN_READ_WRITE);
    let has_table = || open().and_then(|ledger| ledger.table_exists(None, "usage"));
    eventually("the ledger", async || has_table().unwrap_or(false)).await;
    open()?.execute(
        "WITH RECURSIVE line(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM line LIMIT ?1 * ?2 * ?3)
         INSERT INTO usage
         SELECT date('now', (n / ?3 / ?2 - ?1) || ' days'), printf('team-%03d', n / ?3 % ?2),
             'model-' || (n % ?3), 0, '0123456789abcdef', ?4, 250000, 50000, 20000, 90000000, 0, '',
             0, 0, 0, 0, 0, '', ''
         FROM line",
        [DAYS, KEYS, MODELS, REQUESTS_A_DAY],
    )?;
    Ok(())
}
