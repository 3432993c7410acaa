//! Redis Sentinel, Redis Cluster and Valkey, on real servers, and a whole cluster of gateways on them.

mod addresses;
mod failovers;
mod features;
mod released;
mod servers;
mod three_gateways;

use std::time::{Duration, Instant};

use agentrouter_harness::*;

use self::servers::{REDIS, Sharded, VALKEY, Watched, spent};

/// How long gateways may take to follow, once a replica has been promoted.
const FOLLOWING: Duration = Duration::from_secs(8);

fn cluster_block(url: &str) -> String {
    format!("\n[cluster]\nredis.url = '{url}'\n")
}

fn by(key: &str, request: Request) -> Request {
    request.bearer(&format!("secret-of-{key}"))
}

async fn status(key: &str, request: Request) -> u16 {
    by(key, request).send().await.status
}

async fn until_all_log(gateways: &[Gateway], text: &str) {
    let began = Instant::now();
    for gateway in gateways {
        gateway.logged(text).await;
    }
    assert!(began.elapsed() < FOLLOWING, "{:?}", began.elapsed());
}

fn heard(mock: &Mock) -> Vec<String> {
    mock.last().conversation.messages.into_iter().map(|message| message.text).collect()
}

async fn pair(config: &str) -> [Gateway; 2] {
    tokio::join!(Gateway::start(config), Gateway::start(config)).into()
}
