//! What budgets learn from the ledger, on either engine.

use super::*;

on_both_engines!(a_team_and_its_keys_keep_their_spending, calls_open_at_a_kill_are_charged_once);

async fn a_team_and_its_keys_keep_their_spending(engine: Engine) {
    let mock = mock().await;
    let others = key_block("bob") + "team = 'red'\n[[teams]]\nname = 'red'\nbudget.usd = 1.2\n";
    let config = config(&mock, "team = 'red'\nbudget.usd = 0.6") + &others + &engine.block();
    let gateway = Gateway::start(&config).await;
    serve(&gateway, "ann", 1).await;
    serve(&gateway, "bob", 1).await;
    let setup = gateway.stop().await;

    // With PostgreSQL, the next gateway needs no file of the last.
    let setup = if matches!(engine, Engine::Sqlite) { setup } else { Setup::new(&config) };
    let gateway = setup.start().await;
    serve(&gateway, "ann", 1).await;
    assert_spent(&gateway, "ann").await;
    let gateway = gateway.stop().await.start().await;
    serve(&gateway, "bob", 1).await;
    assert_spent(&gateway, "bob").await;
}

async fn calls_open_at_a_kill_are_charged_once(engine: Engine) {
    let mock = mock().await;
    let gateway = Gateway::start(&(config(&mock, "") + &engine.block())).await;
    serve(&gateway, "ann", 2).await;
    mock.once(Turn::text("Begun and never ended").at(Point::AfterOutput, Fault::Hang));
    let _stream = gateway.chat_stream("m", "Hi").bearer("secret-of-ann").open().await;
    on_disk(&gateway.setup, 2).await;
    let is_listed = || ledger_file(&gateway.setup).prepare("SELECT * FROM open_calls")?.exists([]);
    eventually("the open call", async || is_listed() == Ok(true)).await;

    let gateway = kill(gateway).await.start().await;

    if let Engine::Postgres(postgres) = &engine {
        assert_arrived(postgres, 3).await;
    }
    let row = gateway.stop().await.usage("key").await.remove(0);
    assert_eq!([&row["requests"], &row["estimated_requests"], &row["output_tokens"]], [3, 1, 200]);
}

#[tokio::test]
async fn spending_that_the_file_redis_and_postgresql_all_hold_counts_once() {
    let (mock, redis, postgres) = (mock().await, Redis::start().await, Postgres::start().await);
    let stores = format!("[cluster]\nredis.addr = '{}'\n{}", redis.addr(), postgres.block());
    let team = "team = 'red'\nbudget.usd = 1.2\n[[teams]]\nname = 'red'\nbudget.usd = 1.2";
    let config = config(&mock, team) + &stores;
    let mut gateway = Gateway::start(&config).await;
    serve(&gateway, "ann", 1).await;
    gateway = gateway.stop().await.start().await;
    serve(&gateway, "ann", 1).await;
    for loses_redis in [false, true] {
        gateway.stop().await;
        if loses_redis {
            redis.query("FLUSHALL").await;
        }
        gateway = Gateway::start(&config).await;
        serve(&gateway, "ann", 1).await;
    }
    assert_spent(&gateway, "ann").await;
    assert_arrived(&postgres, 4).await;
}

#[tokio::test]
async fn gateways_without_redis_learn_what_the_others_spend_under_any_name() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let with_key = |name: &str, secret: &str| {
        let key =
            format!("[[keys]]\nname = '{name}'\nkey = 'secret-of-{secret}'\nbudget.usd = 0.3\n");
        mock.model("m", "openai") + PRICE + &key + &postgres.block()
    };
    let config = with_key("ann", "ann");
    let (first, second) = tokio::join!(Gateway::start(&config), Gateway::start(&config));
    serve(&first, "ann", 1).await;
    // The model does not exist, so asking spends nothing.
    let probe = second.chat("unknown", "Hi").bearer("secret-of-ann");
    eventually("a refusal", async || probe.clone().send().await.status == 429).await;

    for (name, secret) in [("bea", "ann"), ("bea", "new"), ("cat", "new")] {
        let gateway = Gateway::start(&with_key(name, secret)).await;
        assert_spent(&gateway, secret).await;
        gateway.stop().await;
    }
}
