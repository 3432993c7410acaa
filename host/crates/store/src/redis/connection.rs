//! Finding the servers that hold the data, whatever the topology.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agentrouter_config::{RedisAddress, RedisTopology};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{ErrorKind, RedisResult, Value};

use super::node::open;
use super::sentinel::Sentinels;
use super::shards::{Seeds, Shards};

/// TCP keep-alives go out before NATs and load balancers silently forget an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// A connection carries many commands at once.
#[derive(Clone)]
pub enum Connection {
    Single(MultiplexedConnection),
    Sharded(Shards),
}

pub enum Connector {
    Direct {
        seeds: Seeds,
        /// The URL or the server has said that the seeds are part of a Redis Cluster.
        is_sharded: AtomicBool,
    },
    Sentinel(Arc<Sentinels>),
}

impl Connector {
    pub fn new(RedisAddress { nodes, topology }: RedisAddress) -> Self {
        // By default a command would wait until the one before it is acknowledged.
        let tcp = TcpSettings::default().set_nodelay(true);
        let tcp = tcp.set_keepalive(TcpKeepalive::new().with_time(KEEP_ALIVE));
        let nodes = nodes.into_iter().map(|node| node.set_tcp_settings(tcp.clone())).collect();
        let is_sharded = matches!(topology, RedisTopology::Cluster).into();
        match topology {
            RedisTopology::Sentinel { name, credentials } => {
                Self::Sentinel(Sentinels::new(nodes, name, credentials))
            }
            _ => Self::Direct { seeds: Seeds::new(nodes), is_sharded },
        }
    }

    pub fn is_sharded(&self) -> bool {
        matches!(self, Self::Direct { is_sharded, .. } if is_sharded.load(Ordering::Relaxed))
    }

    /// A connection that was opened at a lower count leads to a primary that has been demoted.
    pub fn failovers(&self) -> u64 {
        match self {
            Self::Sentinel(sentinels) => sentinels.failovers(),
            Self::Direct { .. } => 0,
        }
    }

    pub async fn connect(&self) -> RedisResult<Connection> {
        let (seeds, is_sharded) = match self {
            Self::Direct { seeds, is_sharded } => (seeds, is_sharded),
            Self::Sentinel(sentinels) => {
                return open(sentinels.primary().await?).await.map(Connection::Single);
            }
        };
        if !self.is_sharded() {
            let mut connection = open(seeds.first().clone()).await?;
            match mode(&mut connection).await?.as_deref() {
                Some("cluster") => is_sharded.store(true, Ordering::Relaxed),
                Some("sentinel") => {
                    let fault = "this is a Sentinel, so write `redis+sentinel://HOST:PORT/NAME`";
                    return Err((ErrorKind::InvalidClientConfig, fault).into());
                }
                _ => return Ok(Connection::Single(connection)),
            }
        }
        seeds.connect().await.map(Connection::Sharded)
    }
}

/// What kind of server this is. Old servers and proxies do not say.
async fn mode(connection: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    match redis::cmd("HELLO").query_async::<HashMap<String, Value>>(connection).await {
        Ok(mut facts) => Ok(facts.remove("mode").and_then(|it| redis::from_redis_value(it).ok())),
        Err(error) if error.is_io_error() => Err(error),
        Err(_) => Ok(None),
    }
}
