use futures_util::{StreamExt, stream};

use super::{config_of, with_plugin};

/// A request with no `X-Route` passes this many rules, and each calls the router.
const RULES: usize = 99;
/// Well below the growth at which the gateway would replace a leaking instance.
const MAX_GROWTH_BYTES: u64 = 3 << 20;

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
        gateway.resident_bytes()
    };

    let warm = memory_after(20_000).await;
    for quarter in 1..=4 {
        let now = memory_after(calls / 4).await;
        println!("{} calls: {} KB, from {} KB", quarter * calls / 4, now >> 10, warm >> 10);
        assert!(now < warm + MAX_GROWTH_BYTES, "memory grew from {warm} to {now} bytes");
    }
}
