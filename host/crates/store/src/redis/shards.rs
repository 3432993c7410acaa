//! A Redis Cluster. The library routes commands and follows redirections; this adds pipelines that
//! span slots, and a way back in when the configured nodes are gone.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::{select_ok, try_join_all};
use parking_lot::Mutex;
use redis::aio::ConnectionLike;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::Slot;
use redis::{Arg, Cmd, ConnectionInfo, ErrorKind, Pipeline, RedisFuture, RedisResult, Value};

use super::node::{open, sibling};

/// The address of a node that was seen earlier may have passed to another server since, so the
/// configured nodes get this much of a head start.
const HEAD_START: Duration = Duration::from_millis(100);
/// A new connection waits this long for a node that is silent, and then does without it.
const NODE_TIMEOUT: Duration = Duration::from_secs(1);
const RETRIES: u32 = 6;
const RETRY_WAIT_MS: (u64, u64) = (5, 50);

/// The nodes through which a cluster can be found.
pub struct Seeds {
    configured: Vec<ConnectionInfo>,
    seen: Mutex<Vec<ConnectionInfo>>,
}

#[derive(Clone)]
pub struct Shards(ClusterConnection);

impl Seeds {
    pub fn new(configured: Vec<ConnectionInfo>) -> Self {
        Self { configured, seen: Mutex::default() }
    }

    pub fn first(&self) -> &ConnectionInfo {
        &self.configured[0]
    }

    /// Goes through the first node to answer, because the library would wait for all of them.
    pub async fn connect(&self) -> RedisResult<Shards> {
        let seen = self.seen.lock().clone();
        let configured = self.configured.iter().map(|node| (node, Duration::ZERO));
        let surveys = configured.chain(seen.iter().map(|node| (node, HEAD_START)));
        let surveys: Vec<_> = surveys.map(|(node, delay)| Box::pin(survey(node, delay))).collect();
        let ((seed, nodes), _) = select_ok(surveys).await?;
        *self.seen.lock() = nodes;
        let client = ClusterClient::builder([seed.clone()])
            .tcp_settings(seed.tcp_settings().clone())
            .connection_timeout(NODE_TIMEOUT)
            .retries(RETRIES)
            .min_retry_wait(RETRY_WAIT_MS.0)
            .max_retry_wait(RETRY_WAIT_MS.1)
            .build()?;
        client.get_async_connection().await.map(Shards)
    }
}

/// Returns `node` with the nodes that it knows, unless it is cut off from them.
async fn survey(
    node: &ConnectionInfo,
    delay: Duration,
) -> RedisResult<(ConnectionInfo, Vec<ConnectionInfo>)> {
    tokio::time::sleep(delay).await;
    let mut connection = open(node.clone()).await?;
    let ranges: Vec<Vec<Value>> =
        redis::cmd("CLUSTER").arg("SLOTS").query_async(&mut connection).await?;
    // A user may be allowed the slots but not this.
    let info = redis::cmd("CLUSTER").arg("INFO").query_async::<String>(&mut connection).await;
    if info.is_ok_and(|info| info.contains("cluster_state:fail")) {
        return Err((ErrorKind::Client, "the Redis Cluster is down").into());
    }
    // A range is its first and last slot, and then its primary and replicas.
    let members = ranges.iter().flat_map(|range| range.iter().skip(2));
    let mut addresses: Vec<(String, u16)> = members.filter_map(address).collect();
    // A node that has met no other does not know its own address.
    addresses.retain(|(host, _)| !host.is_empty());
    addresses.sort_unstable();
    addresses.dedup();
    let nodes = addresses.into_iter().map(|(host, port)| sibling(node, host, port));
    Ok((node.clone(), nodes.collect()))
}

fn address(member: &Value) -> Option<(String, u16)> {
    let [host, port, ..] = member.as_sequence()? else { return None };
    Some((redis::from_redis_value_ref(host).ok()?, redis::from_redis_value_ref(port).ok()?))
}

impl Shards {
    /// Sends one transaction for each slot. A command's key must be its first argument. If the
    /// pipeline is itself a transaction, each slot waits for those that came before it.
    async fn split(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let (mut parts, mut part_of_slot) = (Vec::<Pipeline>::new(), HashMap::new());
        let mut order = Vec::new();
        for command in commands.cmd_iter() {
            let Some(Arg::Simple(key)) = command.args_iter().nth(1) else {
                return Err((ErrorKind::Client, "a command in a pipeline has no key").into());
            };
            let part = *part_of_slot.entry(Slot::for_key(key)).or_insert_with(|| {
                parts.push(redis::pipe());
                parts.len() - 1
            });
            parts[part].atomic().add_command(command.clone());
            order.push(part);
        }
        let mut replies = Vec::new();
        if commands.is_transaction() {
            for part in &parts {
                replies.push(self.transact(part).await?);
            }
        } else {
            let sending: Vec<_> = parts.iter().map(|part| self.transact(part)).collect();
            replies = try_join_all(sending).await?;
        }
        Ok(order.into_iter().filter_map(|part| replies[part].next()).collect())
    }

    async fn transact(&self, part: &Pipeline) -> RedisResult<std::vec::IntoIter<Value>> {
        part.query_async::<Vec<Value>>(&mut self.0.clone()).await.map(Vec::into_iter)
    }
}

impl ConnectionLike for Shards {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.0.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        _offset: usize,
        _count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let replies = self.split(commands).await?;
            // A transaction has one reply, which is that of its `EXEC`.
            Ok(if commands.is_transaction() { vec![Value::Array(replies)] } else { replies })
        })
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
