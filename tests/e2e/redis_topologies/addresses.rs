//! How a Redis is named: passwords, TLS, and mistakes.

use super::*;

/// It has characters that a URL must escape.
const PASSWORD: &str = "Zq7/Wx@p4ss";
const ESCAPED: &str = "Zq7%2FWx%40p4ss";
const SENTINEL_PASSWORD: &str = "Kv9-watchword";

fn setup(redis: &str) -> Setup {
    let key = key_block("ann") + "requests_per_minute = 1\n";
    Setup::new(&format!("{}{key}[cluster.redis]\n{redis}", echo_block("m"))).trusting_mocks()
}

/// What `--validate` says, which is nothing if it passes.
async fn faults(redis: &str) -> String {
    let output = setup(redis).run(&["--validate"]).await;
    let secrets = ["Zq7", "p4ss", "watchword", "not-it"];
    assert!(!secrets.iter().any(|secret| output.text().contains(secret)), "{output:?}");
    assert_eq!(output.code == Some(0), output.stderr.is_empty(), "{output:?}");
    output.stderr
}

/// A server's settings for TLS on `port`.
fn tls(files: &Setup, port: &ClosedPort) -> String {
    let [cert, key] = ["cert", "key"].map(|name| files.path(name).display().to_string());
    format!(
        "tls-port {}\ntls-auth-clients no\ntls-replication yes\n\
         tls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}\n",
        port.addr.port()
    )
}

fn certificate_files() -> Setup {
    Setup::new("").file("cert", &CERTIFICATE.pem).file("key", &CERTIFICATE.key_pem)
}

async fn assert_counted_in(server: &Redis, db: u32, redis: &str) {
    let gateway = setup(redis).start().await;
    assert_eq!(status("ann", gateway.chat("m", "Hi")).await, 200);
    let keys = server.query(&format!("AUTH {PASSWORD}\r\nSELECT {db}\r\nKEYS *")).await;
    assert_mentions(&keys, &["key:ann"]);
}

#[tokio::test]
async fn sentinels_are_reached_with_tls_and_either_password() {
    let (files, [data, own, same]) = (certificate_files(), [(); 3].map(|()| ClosedPort::reserve()));
    let primary = format!("{}requirepass {PASSWORD}", tls(&files, &data));
    let primary = Redis::configured(REDIS, &primary).await;
    let sentinel = async |port: &ClosedPort, password: &str| {
        let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", data.addr.port());
        let config = format!("{}requirepass {password}\n{monitor}", tls(&files, port));
        Redis::configured(REDIS, &config).await
    };
    let _sentinels = (sentinel(&own, SENTINEL_PASSWORD).await, sentinel(&same, PASSWORD).await);
    let (own, same, closed) = (own.addr, same.addr, ClosedPort::reserve());
    let url = |rest: String| format!("url = 'rediss+sentinel://:{ESCAPED}@{rest}'\n");

    let by_url = format!("{},{own}/main/3?sentinel_password={SENTINEL_PASSWORD}", closed.addr);
    assert_counted_in(&primary, 3, &url(by_url)).await;
    assert_counted_in(&primary, 0, &url(format!("{same}/main"))).await;
    let by_keys = format!(
        "url = 'rediss+sentinel://{own}/main'\ndb = 5\n\
         password = '{PASSWORD}'\nsentinel_password = '{SENTINEL_PASSWORD}'"
    );
    assert_counted_in(&primary, 5, &by_keys).await;

    let refused = faults(&url(format!("{own}/main?sentinel_password=not-it"))).await;
    assert_mentions(&refused, &["no Sentinel names the primary", &own.to_string(), "assword"]);
    assert_mentions(&faults(&url(format!("{same}/other"))).await, &["`other`", "No such master"]);
    let direct = faults(&format!("url = 'rediss://:{ESCAPED}@{same}'")).await;
    assert_mentions(&direct, &["this is a Sentinel", "redis+sentinel://"]);
}

#[tokio::test]
async fn a_cluster_is_reached_with_tls_a_password_and_a_database_past_a_dead_node() {
    let (files, [port, bus, closed]) =
        (certificate_files(), [(); 3].map(|()| ClosedPort::reserve()));
    let config = format!(
        "{}requirepass {PASSWORD}\ncluster-enabled yes\ncluster-port {}\ncluster-databases 4",
        tls(&files, &port),
        bus.addr.port()
    );
    let node = Redis::configured(VALKEY, &config).await;
    let ask = async |command: &str| node.query(&format!("AUTH {PASSWORD}\r\n{command}")).await;
    ask("CLUSTER ADDSLOTSRANGE 0 16383").await;
    eventually("the cluster", async || ask("CLUSTER INFO").await.contains("state:ok")).await;

    let url = |password: &str| {
        format!("url = 'rediss+cluster://default:{password}@{},{}/2'", closed.addr, port.addr)
    };
    assert_counted_in(&node, 2, &url(ESCAPED)).await;
    assert_mentions(&faults(&url("not-it")).await, &["cluster.redis", "assword"]);
}

#[tokio::test]
async fn a_mistake_in_an_address_is_named_without_its_password() {
    let plain = Redis::start().await;
    let at = plain.addr();
    for (url, fault) in [
        (format!("redis+cluster://{at}"), "cluster support disabled"),
        (format!("redis+sentinel://{at}/main"), "no Sentinel names the primary"),
        (format!("redis+sentinel://:not-it@{at}"), "the primary's name"),
        (format!("redis+sentinel://{at}/main?password=not-it"), "`sentinel_password`"),
        (format!("redis+sentinel://{at}/main/first"), "a database that are numbers"),
        (format!("redis+sentinel://:{PASSWORD}@{at}/main"), "percent-encoded"),
        (format!("redis+cluster://{at},"), "a URL with a host"),
        (format!("redis://:not-it@{at},{at}"), "several hosts need"),
        (format!("sentinel://:not-it@{at}"), "`redis+sentinel://`"),
    ] {
        assert_mentions(&faults(&format!("url = '{url}'")).await, &["cluster.redis", fault]);
    }
    let needless = faults(&format!("addr = '{at}'\nsentinel_password = 'not-it'")).await;
    assert_mentions(&needless, &["cluster.redis.sentinel_password", "redis+sentinel://"]);
}
