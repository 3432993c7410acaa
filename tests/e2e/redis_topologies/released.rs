//! What 0.1.0 left in a Redis.

use super::*;

/// Commands that put back what the released binary stored for one turn, which cost `ann` $1.20.
const STORED: &str = include_str!("../../fixtures/released/redis.txt");

#[tokio::test]
async fn sessions_and_spending_open_whole_also_once_sentinels_watch_the_server() {
    let (mock, redis) = (Mock::start().await, Watched::start(REDIS).await);
    let month = std::process::Command::new("date").args(["-u", "+%Y-%m-01"]).output().unwrap();
    let month = String::from_utf8(month.stdout).unwrap();
    let replies = redis.primary.query(STORED.replace("2027-01-01", month.trim()).trim()).await;
    assert!(!replies.contains("-ERR"), "{replies}");
    let start = async |url: &str, usd: u32| {
        let key = key_block("ann") + &format!("budget.usd = {usd}\n[sessions]\nhistory = true\n");
        Gateway::start(&(mock.model("m", "openai") + PRICE + &key + &cluster_block(url))).await
    };
    let ask =
        |gateway: &Gateway| by("ann", gateway.chat("m", "two")).header("x-session-id", "kept");

    let plain = start(&format!("redis://{}", redis.primary.addr()), 1).await;
    assert_eq!(ask(&plain).send().await.error(429).code, "insufficient_quota");

    ask(&start(&redis.url(), 2).await).send().await.answer();
    assert_eq!(heard(&mock), ["one", "one", "two"]);
}
