//! `/metrics`, and the dashboard that reads it.

use regex::Regex;

use super::*;

const DASHBOARD: &str = include_str!("../../../examples/grafana-dashboard.json");

/// Has served three requests, of which one fell back, and one came from the cache.
async fn busy() -> Gateway {
    let key = key_block("ann") + "budget = { usd = 1, period = 'day' }\n";
    let more = format!("{ROUND_PRICE}capacity = 2\n[cache]\nenabled = true\n{key}");
    let Failover { gateway, main, .. } = Failover::start("openai", &more).await;
    main.once(Turn::error(503)).always(Turn::text("Done.").usage(Usage::new(1000, 50)));
    for text in ["first", "second", "second"] {
        recorded(&gateway, gateway.chat_stream("any", text).bearer("secret-of-ann")).await;
    }
    recorded(&gateway, gateway.chat("any", "no key")).await;
    gateway
}

#[tokio::test]
async fn counters_add_up_over_workers() {
    let metrics = scrape(&busy().await).await;
    let expected = [
        (r#"requests_total{model="main",status="200"}"#, 2.0),
        (r#"requests_total{model="backup",status="200"}"#, 1.0),
        (r#"requests_total{model="",status="401"}"#, 1.0),
        (r#"errors_total{model="",kind="refused"}"#, 1.0),
        (r#"attempts_total{model="main",outcome="unavailable"}"#, 1.0),
        (r#"attempts_total{model="main",outcome="ok"}"#, 1.0),
        (r#"fallbacks_total{model="backup",reason="unavailable"}"#, 1.0),
        (r#"cache_lookups_total{model="main",result="hit"}"#, 1.0),
        (r#"tokens_total{model="main",kind="input"}"#, 1000.0),
        (r#"tokens_total{model="main",kind="output"}"#, 50.0),
        (r#"cost_usd_total{model="main"}"#, 0.0025),
        (r#"rule_matches_total{rule="everything"}"#, 3.0),
        (r#"key_requests_total{key="ann",status="200"}"#, 3.0),
        (r#"key_cost_usd_total{key="ann"}"#, 0.0025),
        (r#"key_budget_left_usd{key="ann"}"#, 0.9975),
        (r#"request_duration_seconds_bucket{le="+Inf",model="main"}"#, 2.0),
        (r#"time_to_first_token_seconds_count{model="main"}"#, 1.0),
        (r#"model_up{model="main"}"#, 1.0),
        (r#"model_capacity{model="main"}"#, 2.0),
        (r#"model_in_flight{model="main"}"#, 0.0),
        (r#"plugin_faults_total{plugin="openai"}"#, 0.0),
    ];
    for (series, value) in expected {
        assert_eq!(sample(&metrics, series), Some(value), "{series} in\n{metrics}");
    }
    assert_mentions(&metrics, &[r#"plugin_seconds_total{plugin="messages"} 0.0"#]);
    assert!(metrics.lines().all(|line| line.starts_with("agentrouter_") || line.starts_with("# ")));
}

#[tokio::test]
async fn the_dashboard_queries_only_series_and_labels_that_exist() {
    let metrics = scrape(&busy().await).await;
    let (names, groupings) =
        (Regex::new(r"agentrouter_\w+").unwrap(), Regex::new(r"by \(([^)]*)\)").unwrap());
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() >= 10);
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        let labels =
            groupings.captures_iter(query).flat_map(|by| by.get(1).unwrap().as_str().split(", "));
        let labels: Vec<String> = labels.map(|label| format!("{label}=")).collect();
        assert!(names.is_match(query), "{query}");
        for name in names.find_iter(query) {
            let found = metrics.lines().any(|line| {
                line.split(['{', ' ']).next() == Some(name.as_str())
                    && labels.iter().all(|label| line.contains(label))
            });
            assert!(found, "nothing answers {query}");
        }
    }
}

#[tokio::test]
async fn the_manual_lists_every_metric() {
    let manual = include_str!("../../../docs/telemetry.md");
    let metrics = scrape(&Gateway::start(&echo_block("m")).await).await;
    let families = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE agentrouter_"));
    let listed: Vec<String> = families
        .map(|family| family.replace(" counter", "_total"))
        .map(|family| format!("`{}`", family.split(' ').next().unwrap()))
        .collect();
    assert!(listed.len() > 20);
    assert_mentions(manual, &listed.iter().map(String::as_str).collect::<Vec<_>>());
}

#[tokio::test]
async fn labels_come_from_the_current_config_alone() {
    let odd = r#"a"b\c 模型"#;
    let gateway = Gateway::start(&(echo_block("kept") + &echo_block(odd))).await;
    let requests = [
        gateway.chat("kept", "Hi").bearer("invented-token"),
        gateway.chat(odd, "Hi"),
        gateway.chat("invented-model", "Hi"),
        gateway.request("INVENTED", "/invented-path"),
    ];
    gateway.get("/healthz").send().await;
    for request in requests {
        recorded(&gateway, request).await;
    }
    let (metrics, escaped) =
        (scrape(&gateway).await, r#"requests_total{model="a\"b\\c 模型",status="200"}"#);
    assert!(!metrics.to_lowercase().contains("invented"), "{metrics}");
    assert_eq!(sample(&metrics, escaped), Some(1.0));
    assert_eq!(sample(&metrics, r#"requests_total{model="",status="404"}"#), Some(2.0));
    assert_eq!(sample(&metrics, r#"requests_total{model="",status="200"}"#), None);

    gateway.setup.rewrite_config(&echo_block("kept"));
    gateway.logged("config reloaded").await;
    let metrics = scrape(&gateway).await;
    assert!(!metrics.contains("模型"), "{metrics}");
    assert_eq!(sample(&metrics, r#"requests_total{model="kept",status="200"}"#), Some(1.0));
}
