//! `agentrouter usage` and `/api/usage`.

use super::*;

on_both_engines!(
    a_report_is_narrowed_and_grouped_as_asked,
    usage_stays_with_the_team_that_a_key_was_in,
    odd_names_are_stored_and_stay_text,
);

const HISTORY: &str = "VALUES
    ('2025-11-30', 'a', 'ann', 'core', 'big', 1, 1000000000),
    ('2025-12-01', 'a', 'ann', 'core', 'big', 2, 2000000000),
    ('2025-12-01', 'b', 'ann', 'core', 'big', 4, 4000000000),
    ('2025-12-15', 'b', 'bob', 'core', 'small', 8, 500000000),
    ('2025-12-31', 'b', 'ci', '', 'small', 16, 250000000),
    ('2026-01-01', 'b', '', '', 'small', 32, 1)";

/// Each row's names and requests.
fn summary(rows: &Value) -> String {
    let row = |row: &Value| {
        let names = ["name", "month", "day", "team", "key", "model"];
        let names = names.iter().filter_map(|name| row[name].as_str());
        format!("{}={}", Vec::from_iter(names).join("/"), row["requests"])
    };
    Vec::from_iter(rows.as_array().unwrap().iter().map(row)).join(" ")
}

fn complaint(reply: &Reply, status: u16) -> String {
    assert_eq!(reply.status, status, "{}", reply.text());
    reply.json()["error"]["message"].as_str().unwrap().to_owned()
}

async fn a_report_is_narrowed_and_grouped_as_asked(engine: Engine) {
    let setup = with_empty_ledger(&(echo_block("m") + &key_block("ann") + &engine.block())).await;
    seed(&setup, HISTORY);
    let gateway = setup.start().await;
    let api = async |query: &str| gateway.admin.get(&format!("/api/usage?{query}")).send().await;
    for (query, expected) in [
        ("by=key", "(no key)=32 ann=7 bob=8 ci=16"),
        ("by=month", "2025-11=1 2025-12=30 2026-01=32"),
        ("by=team&from=2025-12-01&to=2025-12-31", "(no team)=16 core=14"),
        ("by=day&from=2025-12-31&to=2025-12-31", "2025-12-31=16"),
        ("by=model&to=2025-12-14", "big=7"),
        ("by=month,team,key&team=core", "2025-11/core/ann=1 2025-12/core/ann=6 2025-12/core/bob=8"),
        ("by=day,model&key=ann&from=2025-12-01", "2025-12-01/big=6"),
        ("by=key&key=ci&team=core", ""),
        ("by=key&key='OR'1", ""),
    ] {
        let rows = api(query).await.json();
        assert_eq!(summary(&rows), expected, "{query}");
        let command = format!("usage --format json --{}", query.replace('&', " --"));
        let printed: Value = serde_json::from_str(&run(&gateway.setup, &command).await).unwrap();
        assert_eq!(printed, rows, "{command}");
    }
    assert_eq!(summary(&api("team=(no%20team)&from=&key=").await.json()), "(no key)=32 ci=16");

    let csv = run(&gateway.setup, "usage --by month,team --format csv --from 2025-12-01").await;
    let starts = [
        "month,team,requests,input_tokens,cached_input_tokens,output_tokens,cost_usd,",
        "2025-12,(no team),16,160,0,0,0.25,",
        "2025-12,core,14,140,0,0,6.5,",
        "2026-01,(no team),32,320,0,0,0.000000001,",
    ];
    assert_eq!(csv.lines().count(), starts.len());
    assert!(csv.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{csv}");
    let download = api("by=month,team&format=csv&from=2025-12-01").await;
    assert_eq!(download.text(), csv);
    assert_eq!(download.header("content-type"), Some("text/csv; charset=utf-8"));
    let table = run(&gateway.setup, "usage --by team,key").await;
    assert_mentions(&table, &["(USD)  team       key\n", "7.000000  core       ann\n"]);

    for (query, why) in [
        ("from=2025-02-30", "2027-01-31"),
        ("to=2025-12-01T10:00", "2027-01-31"),
        ("from=2025-12-02&to=2025-12-01", "after the last"),
        ("by=key,week", "month"),
        ("by=key,key", "twice"),
    ] {
        assert_mentions(&complaint(&api(query).await, 400), &[why]);
        let command = format!("usage --{}", query.replace('&', " --"));
        let output = gateway.setup.run(&Vec::from_iter(command.split(' '))).await;
        assert!(output.code != Some(0) && output.stderr.contains(why), "{output:?}");
    }
}

async fn usage_stays_with_the_team_that_a_key_was_in(engine: Engine) {
    let mock = mock().await;
    let teams = "[[teams]]\nname = 'red'\n[[teams]]\nname = 'blue'\n";
    let in_team = |team| config(&mock, &format!("team = '{team}'")) + teams + &engine.block();
    let gateway = Gateway::start(&in_team("red")).await;
    serve(&gateway, "ann", 2).await;
    gateway.setup.rewrite_config(&in_team("blue"));
    gateway.logged("config reloaded").await;
    serve(&gateway, "ann", 1).await;

    let rows = gateway.stop().await.usage("team,key").await;

    assert_eq!(summary(&json!(rows)), "blue/ann=1 red/ann=2");
    assert_eq!([&rows[0]["cost_usd"], &rows[1]["cost_usd"]], [0.3, 0.6]);
}

async fn odd_names_are_stored_and_stay_text(engine: Engine) {
    let setup = with_empty_ledger(&(echo_block("m") + &engine.block())).await;
    // The last two names have a NUL, and more bytes than an index of PostgreSQL holds.
    seed(
        &setup,
        "VALUES ('2025-12-01', 'a', '=1+1', ' @x', 'a,\"b\"', 1, 0),
            ('2025-12-01', 'a', 'nul' || char(0), '', 'm', 2, 0),
            ('2025-12-01', 'a', 'z' || hex(randomblob(5000)), '', 'm', 4, 0)",
    );
    let csv = run(&setup, "usage --by key,team,model --format csv").await;
    assert_mentions(
        &csv,
        &["\n'=1+1,' @x,\"a,\"\"b\"\"\",1,", "\nnul\u{fffd},(no team),m,2,", ",m,4,"],
    );
}

#[tokio::test]
async fn a_report_covers_every_gateway_of_a_cluster_or_says_that_it_cannot() {
    let (mock, redis, mut postgres) = (mock().await, Redis::start().await, Postgres::start().await);
    let alone = config(&mock, "") + &format!("[cluster]\nredis.addr = '{}'\n", redis.addr());
    let first = Gateway::start(&alone).await;
    serve(&first, "ann", 1).await;
    let reply = first.admin.get("/api/usage").send().await;
    assert_mentions(reply.header("x-agentrouter-incomplete").unwrap(), &["[database]"]);
    let setup = first.stop().await;
    assert_mentions(&refused(&setup, "usage").await, &["every gateway", "[database]", "--local"]);
    assert_mentions(&run(&setup, "usage --local").await, &["0.300000  ann"]);

    let shared = alone + &postgres.block();
    setup.rewrite_config(&shared);
    let (first, second) = tokio::join!(setup.start(), Gateway::start(&shared));
    serve(&first, "ann", 2).await;
    serve(&second, "ann", 4).await;
    assert_arrived(&postgres, 7).await;
    let reply = second.admin.get("/api/usage").send().await;
    assert_eq!(
        (summary(&reply.json()), reply.header("x-agentrouter-incomplete")),
        ("ann=7".into(), None)
    );
    let elsewhere = Setup::new(&shared);
    assert_mentions(&run(&elsewhere, "usage").await, &["2.100000  ann"]);

    postgres.stop().await;
    assert_mentions(&refused(&elsewhere, "usage").await, &["every gateway", "PostgreSQL"]);
    assert_mentions(&complaint(&first.admin.get("/api/usage").send().await, 503), &["PostgreSQL"]);
}
