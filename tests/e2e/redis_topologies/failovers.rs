//! A replica takes over, or a slot moves, while gateways run.

use super::*;

/// Each answer costs `ann` $0.30, and `bob` may ask once.
async fn start(url: &str) -> (Mock, [Gateway; 2]) {
    let mock = Mock::start().await;
    mock.always(Turn::text("Paid for.").usage(Usage::new(100, 100)));
    let keys = key_block("ann") + "budget.usd = 100\n" + &key_block("bob");
    let config = mock.model("m", "openai") + PRICE + &keys + "requests_per_minute = 1\n";
    let gateways = pair(&(config + "[sessions]\nhistory = true\n" + &cluster_block(url))).await;
    (mock, gateways)
}

async fn spend_on_each(gateways: &[Gateway]) {
    for gateway in gateways {
        assert_eq!(status("ann", gateway.chat("m", "Hi")).await, 200);
    }
}

async fn until_spent(server: &Redis, cents: u64) {
    let is_all = async || spent(server, "ann").await == Some(cents * 10_000_000);
    eventually("all spending, counted once", is_all).await;
}

/// Breaks a replica's link for good, so that it misses all later writes.
async fn cut_off(replica: &Redis) {
    replica.query("CONFIG SET masterauth wrong\r\nCLIENT KILL TYPE master").await;
}

async fn assert_act_as_one([one, other]: &[Gateway; 2]) {
    assert_eq!(status("bob", one.chat("m", "Hi")).await, 200);
    assert_eq!(status("bob", other.chat("m", "Hi")).await, 429);
}

#[tokio::test]
async fn a_demoted_primary_is_left_at_once_and_what_its_replica_missed_is_restored() {
    let redis = Watched::start(REDIS).await;
    let (_mock, gateways) = start(&redis.url()).await;
    spend_on_each(&gateways).await;
    until_spent(&redis.replica, 60).await;
    redis.until_ready().await;
    cut_off(&redis.replica).await;
    spend_on_each(&gateways).await;
    until_spent(&redis.primary, 120).await;
    until_spent(&redis.replica, 60).await;

    // The first Sentinel is silent, so a gateway that waited for it would not follow.
    redis.sentinels[0].freeze();
    redis.demote_primary().await;

    until_all_log(&gateways, "Redis has a new primary").await;
    until_spent(&redis.replica, 120).await;
    redis.primary.query("CONFIG RESETSTAT").await;
    spend_on_each(&gateways).await;
    assert_act_as_one(&gateways).await;
    until_spent(&redis.replica, 180).await;
    assert!(!redis.primary.query("INFO commandstats").await.contains("cmdstat_eval"));
    assert!(gateways.iter().all(|gateway| !gateway.log().contains("Redis is not answering")));

    let newcomer = gateways.into_iter().next().unwrap().stop().await.start().await;
    assert_eq!(status("bob", newcomer.chat("m", "Hi")).await, 429);
}

#[tokio::test]
async fn a_sentinel_that_lags_is_not_believed() {
    let (old, new) = (Redis::start().await, Redis::start().await);
    let sentinel = async |primary: &Redis, epoch: u32| {
        let port = primary.addr().port();
        let config =
            format!("sentinel monitor main 127.0.0.1 {port} 2\nsentinel config-epoch main {epoch}");
        Redis::configured(REDIS, &config).await
    };
    let (lagging, mut knowing) = (sentinel(&old, 1).await, sentinel(&new, 2).await);
    let url = format!("redis+sentinel://{},{}/main", lagging.addr(), knowing.addr());
    let (_mock, gateways) = start(&url).await;
    spend_on_each(&gateways).await;
    knowing.stop().await;
    pause(500).await;
    spend_on_each(&gateways).await;
    until_spent(&new, 120).await;
    assert!(old.query("DBSIZE").await.starts_with(":0\r"));
}

#[tokio::test]
async fn a_cluster_is_followed_when_the_one_node_in_the_config_falls_silent() {
    let cluster = Sharded::with_replica(REDIS).await;
    let (_mock, gateways) = start(&format!("redis://{}", cluster.nodes[0].addr())).await;
    cut_off(&cluster.nodes[3]).await;
    spend_on_each(&gateways).await;
    until_spent(&cluster.nodes[0], 60).await;

    cluster.lose_first().await;
    spend_on_each(&gateways).await;

    until_all_log(&gateways, "Redis is answering again").await;
    until_spent(&cluster.nodes[3], 120).await;
    assert_act_as_one(&gateways).await;
}

#[tokio::test]
async fn limits_move_with_their_slot() {
    let cluster = Sharded::start(REDIS).await;
    let (_mock, gateways) = start(&cluster.url()).await;
    spend_on_each(&gateways).await;
    assert_act_as_one(&gateways).await;

    let [from, to] = [&cluster.nodes[0], &cluster.nodes[1]];
    let id =
        async |node: &Redis| node.query("CLUSTER MYID").await.lines().nth(1).unwrap().to_owned();
    let slot = from.query("CLUSTER KEYSLOT limits").await;
    let set_slot = format!("CLUSTER SETSLOT {}", &slot.lines().next().unwrap()[1..]);
    to.query(&format!("{set_slot} IMPORTING {}", id(from).await)).await;
    from.query(&format!("{set_slot} MIGRATING {}", id(to).await)).await;
    let keys = from.query("KEYS *{limits}*").await;
    let keys = Vec::from_iter(keys.lines().filter(|line| line.starts_with("agentrouter:")));
    let port = to.addr().port();
    from.query(&format!("MIGRATE 127.0.0.1 {port} \"\" 0 5000 KEYS {}", keys.join(" "))).await;
    for node in [to, from] {
        assert!(node.query(&format!("{set_slot} NODE {}", id(to).await)).await.starts_with("+OK"));
    }

    spend_on_each(&gateways).await;
    until_spent(to, 120).await;
    assert_eq!(status("bob", gateways[1].chat("m", "Hi")).await, 429);
}
