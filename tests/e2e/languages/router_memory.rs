use futures_util::{StreamExt, stream};

use super::{config_of, with_plugin};

/// A request with no `X-Route` passes this many rules, and each calls the router.
const RULES: usize = 99;
/// Well below the growth at which the gateway would replace a leaking instance.
const MAX_GROWTH_BYTES: u64 = 2 << 20;
const STRETCHES: usize = 10;

#[tokio::test]
async fn calls_through_the_python_router_leave_memory_flat() {
    let calls = std::env::var("ROUTER_CALLS").map_or(100_000, |count| count.parse().unwrap());
    let mut config = config_of("host/templates/router") + "[log]\nlevel = 'warn'\n";
    config += "[server]\nworkers = 1\n";
    for rule in 1..RULES {
        config += &format!("[[routing_rules]]\nname = 'rule-{rule}'\nplugin = 'my-router'\n");
    }
    let gateway = with_plugin("router-python", &config).start().await;
    let round = async |_| {
        assert_eq!(gateway.chat("any", "Hi").send().await.served_by(), "general");
        let routed = gateway.chat("any", "Hi").header("X-Route", "coder").send().await;
        assert_eq!(routed.served_by(), "coder");
    };
    let memory_after = async |calls: usize| {
        stream::iter(0..calls / (RULES + 1)).for_each(&round).await;
        gateway.anonymous_bytes()
    };

    let mut sizes = vec![memory_after(20_000).await];
    for _ in 0..STRETCHES {
        sizes.push(memory_after(calls / STRETCHES).await);
    }
    println!("anonymous bytes over {calls} calls: {sizes:?}");

    // Every rise counts, so that memory given back after start-up cannot hide a leak.
    let growth: u64 = sizes.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).sum();
    assert!(growth < MAX_GROWTH_BYTES, "it grew by {growth} bytes");
}
