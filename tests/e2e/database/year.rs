//! A month's report from a long ledger. `make bench-reports` runs this on a year of 1,000 keys.

use std::time::{Duration, Instant};

use super::*;

on_both_engines!(a_month_is_reported_quickly);

const MODELS: u64 = 5;
const GATEWAYS: u64 = 3;

async fn a_month_is_reported_quickly(engine: Engine) {
    let given = std::env::var("REPORT_KEYS").ok().map(|keys| keys.parse::<u64>().unwrap());
    let (keys, days) = given.map_or((4, 40), |keys| (keys, 365));
    let setup = with_empty_ledger(&(echo_block("m") + &engine.block())).await;
    // Every key uses every model on every gateway each day, and each gateway restarts weekly.
    let numbers = |name: &str, count: u64| {
        format!("{name}(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM {name} LIMIT {count})")
    };
    let lists = [("d", days), ("g", GATEWAYS), ("k", keys), ("m", MODELS)];
    let rows = format!(
        "WITH RECURSIVE {} SELECT date('2025-12-31', -d.n || ' days'),
             printf('%08x%08x', d.n / 7, g.n), printf('key-%04d', k.n), 'team-' || (k.n % 40),
             'model-' || m.n, 10, 90000000
         FROM d CROSS JOIN g CROSS JOIN k CROSS JOIN m",
        lists.map(|(name, count)| numbers(name, count)).join(", ")
    );
    seed(&setup, &rows);
    let mut name = "SQLite";
    if let Engine::Postgres(postgres) = &engine {
        let (began, mut copy) = (Instant::now(), setup.command(&["database", "copy"]));
        assert!(copy.output().await.unwrap().status.success());
        println!("copying {} rows took {:.1?}", days * keys * MODELS * GATEWAYS, began.elapsed());
        postgres.query("VACUUM ANALYZE").await;
        name = "PostgreSQL";
    }

    for (options, keys) in [
        ("--by key", keys),
        ("--by team,key,model", keys),
        ("--by day,model", keys),
        ("--by month,team", keys),
        ("--by day --key key-0003", 1),
    ] {
        let command = format!("usage --from 2025-12-01 --to 2025-12-31 --format json {options}");
        let began = Instant::now();
        let printed = run(&setup, &command).await;
        let took = began.elapsed();
        let rows: Vec<Value> = serde_json::from_str(&printed).unwrap();
        let requests: u64 = rows.iter().map(|row| row["requests"].as_u64().unwrap()).sum();
        assert_eq!(requests, 31 * keys * MODELS * GATEWAYS * 10, "{options}");
        println!("{name}, {options}: {} rows in {took:.0?}", rows.len());
        assert!(given.is_none() || took < Duration::from_secs(1), "{options} took {took:?}");
    }
}
