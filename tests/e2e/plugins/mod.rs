//! Real components in a real gateway.

mod capabilities;
mod commands;
mod faults;
mod isolation;
mod precompiled;
mod released;
mod reload;
mod routers;
mod sharing;
mod swaps;

use agentrouter_harness::*;

/// Tells a test plugin what to do with a request.
fn ordered(request: Request, deed: &str, with: &[&str]) -> Request {
    request.header("x-do", deed).header("x-with", &json!(with).to_string())
}

fn order(gateway: &Client, deed: &str, with: &[&str]) -> Request {
    ordered(gateway.chat("main", "Hi"), deed, with)
}

/// A rule that leaves every request to the plugin `unruly`.
const ROUTER_RULE: &str = "\n[[routing_rules]]\nname = 'by-plugin'\nplugin = 'unruly'\n";

/// One worker, the test router, and the echo model `main`. `more` goes in the plugin's table.
async fn routed(more: &str) -> Gateway {
    let config = format!("server.workers = 1\n{}{ROUTER_RULE}", echo_block("main"));
    Gateway::start(&(config + &plugin_block("unruly", unruly_router()) + more)).await
}

/// One worker, and the test adapter on `main`, whose breaker opens at the first failure. `more`
/// goes in the plugin's table.
async fn adapted(more: &str) -> Failover {
    let main = "circuit_breaker = { failure_threshold = 1 }\n[server]\nworkers = 1\n".to_owned();
    Failover::start("unruly", &(main + &plugin_block("unruly", unruly_adapter()) + more)).await
}

/// What a test router said in refusing.
async fn told(request: Request) -> String {
    request.send().await.error(418).message
}

async fn reload(gateway: &Gateway) -> Reply {
    gateway.admin.request("POST", "/api/reload").send().await
}
