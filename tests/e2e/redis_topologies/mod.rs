//! Redis Sentinel, Redis Cluster and Valkey, on real servers, and a whole cluster of gateways on them.

mod addresses;
mod failovers;
mod features;
mod servers;
mod three_gateways;

use agentrouter_harness::*;

use self::servers::{REDIS, Sharded, VALKEY, Watched, spent};

fn cluster_block(url: &str) -> String {
    format!("\n[cluster]\nredis.url = '{url}'\n")
}

fn by(key: &str, request: Request) -> Request {
    request.bearer(&format!("secret-of-{key}"))
}

async fn status(key: &str, request: Request) -> u16 {
    by(key, request).send().await.status
}

async fn pair(config: &str) -> [Gateway; 2] {
    tokio::join!(Gateway::start(config), Gateway::start(config)).into()
}
