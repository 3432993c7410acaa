//! Several servers that act as one Redis.

use futures_util::future::join_all;

use super::*;

pub const REDIS: &str = "redis-server";
pub const VALKEY: &str = "valkey-server";
/// No server is taken for dead until a test asks for that, however busy the machine is.
const PATIENCE_MS: u32 = 60_000;

async fn until_says(server: &Redis, command: &str, text: &str) {
    let says = async || server.query(command).await.contains(text);
    eventually(&format!("`{text}` from `{command}`"), says).await;
}

fn addresses(servers: &[Redis]) -> String {
    Vec::from_iter(servers.iter().map(|server| server.addr().to_string())).join(",")
}

async fn tell_all(servers: &[Redis], command: &str) {
    for server in servers {
        assert!(server.query(command).await.starts_with("+OK"), "{command}");
    }
}

/// The nanodollars that a server holds as a key's spending this month.
pub async fn spent(server: &Redis, key: &str) -> Option<u64> {
    let names = server.query(&format!("KEYS *spent*month*:{key}")).await;
    let name = names.lines().find(|line| line.starts_with("agentrouter:"))?;
    server.query(&format!("HGET {name} total")).await.lines().nth(1)?.parse().ok()
}

/// A primary and its replica, under three Sentinels.
pub struct Watched {
    pub primary: Redis,
    pub replica: Redis,
    pub sentinels: Vec<Redis>,
}

impl Watched {
    pub async fn start(program: &'static str) -> Self {
        let primary = Redis::configured(program, "repl-diskless-sync-delay 0").await;
        let place = format!("127.0.0.1 {}", primary.addr().port());
        let replica = Redis::configured(program, &format!("replicaof {place}")).await;
        until_says(&replica, "INFO replication", "master_link_status:up").await;
        let config = format!(
            "sentinel monitor main {place} 2\nsentinel failover-timeout main 2000\n\
             sentinel down-after-milliseconds main {PATIENCE_MS}"
        );
        let sentinels = join_all([(); 3].map(|()| Redis::configured(program, &config))).await;
        Self { primary, replica, sentinels }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", addresses(&self.sentinels))
    }

    /// Waits until the Sentinels have met each other and the replica.
    pub async fn until_ready(&self) {
        for sentinel in &self.sentinels {
            until_says(sentinel, "INFO sentinel", "slaves=1,sentinels=3").await;
        }
    }

    /// The replica is not asked, because its promotion closes its clients' connections.
    async fn until_promoted(&self) {
        let port = self.replica.addr().port().to_string();
        until_says(&self.sentinels[2], "SENTINEL GET-MASTER-ADDR-BY-NAME main", &port).await;
    }

    /// Kills the primary, and returns once the Sentinels have promoted the replica.
    pub async fn lose_primary(&mut self) {
        self.until_ready().await;
        tell_all(&self.sentinels, "SENTINEL SET main down-after-milliseconds 1000").await;
        self.primary.stop().await;
        self.until_promoted().await;
    }

    /// Has the last Sentinel promote the replica, while the primary goes on running.
    pub async fn demote_primary(&self) {
        until_says(&self.sentinels[2], "SENTINEL FAILOVER main", "+OK").await;
        self.until_promoted().await;
    }
}

/// A Redis Cluster of three primaries. The first has the slot of the limits.
pub struct Sharded {
    pub nodes: Vec<Redis>,
}

impl Sharded {
    pub async fn start(program: &'static str) -> Self {
        Self::of(program, 3).await
    }

    /// With a fourth node, which is a replica of the first.
    pub async fn with_replica(program: &'static str) -> Self {
        let cluster = Self::of(program, 4).await;
        let id = cluster.nodes[0].query("CLUSTER MYID").await;
        let follow = format!("CLUSTER REPLICATE {}", id.lines().nth(1).unwrap());
        tell_all(&cluster.nodes[3..], &follow).await;
        until_says(&cluster.nodes[3], "INFO replication", "master_link_status:up").await;
        // The primaries vote only for a node that they know as a replica.
        for node in &cluster.nodes {
            until_says(node, "CLUSTER NODES", "slave").await;
        }
        cluster
    }

    async fn of(program: &'static str, count: usize) -> Self {
        let buses = Vec::from_iter((0..count).map(|_| ClosedPort::reserve()));
        let start = async |bus: &ClosedPort| {
            let config = format!(
                "cluster-enabled yes\ncluster-port {}\ncluster-node-timeout {PATIENCE_MS}\n\
                 cluster-replica-validity-factor 0\nrepl-diskless-sync-delay 0",
                bus.addr.port()
            );
            Redis::configured(program, &config).await
        };
        let nodes = join_all(buses.iter().map(start)).await;
        let slot = nodes[0].query("CLUSTER KEYSLOT limits").await;
        let slot: usize = slot.lines().next().unwrap()[1..].parse().unwrap();
        let mut ranges = [(0, 5460), (5461, 10922), (10923, 16383)];
        ranges.sort_by_key(|(first, last)| !(first..=last).contains(&&slot));
        for (position, (first, last)) in ranges.into_iter().enumerate() {
            let node = &nodes[position..=position];
            tell_all(node, &format!("CLUSTER SET-CONFIG-EPOCH {}", position + 1)).await;
            tell_all(node, &format!("CLUSTER ADDSLOTSRANGE {first} {last}")).await;
        }
        for (position, (node, bus)) in nodes.iter().zip(&buses).enumerate() {
            let meet = format!("CLUSTER MEET 127.0.0.1 {} {}", node.addr().port(), bus.addr.port());
            tell_all(&nodes[..position], &meet).await;
        }
        for node in &nodes {
            until_says(node, "CLUSTER INFO", "cluster_state:ok").await;
        }
        Self { nodes }
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", addresses(&self.nodes))
    }

    /// Freezes the first node, and returns once the others have promoted its replica.
    pub async fn lose_first(&self) {
        self.nodes[0].freeze();
        tell_all(&self.nodes[1..], "CONFIG SET cluster-node-timeout 1000").await;
        until_says(&self.nodes[3], "ROLE", "master").await;
    }
}
