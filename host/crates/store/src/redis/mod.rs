//! A Redis that may be slow or gone without slowing requests down.

mod connection;
mod node;
mod script;
mod sentinel;
mod shards;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use agentrouter_config as config;
use redis::aio::ConnectionLike;
use redis::{Cmd, ErrorKind, FromRedisValue, Pipeline, RedisResult};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

pub use script::Script;

use self::connection::{Connection, Connector};
use self::node::timed_out;
use self::script::Call;

/// Timeouts are counted in ticks. However long the thread did not run, that costs only one tick,
/// and so is not taken for an outage of Redis.
const TICK: Duration = Duration::from_millis(100);
const ANSWER_TICKS: u32 = 5;
/// No request waits for a check, so it has time to find its way past a node that is silent.
const CHECK_TICKS: u32 = 25;
const TRANSFER_TICKS: u32 = 300;
const RECOVERY_INTERVAL: Duration = Duration::from_millis(250);
/// This many keys reach every primary of a Redis Cluster, unless it has dozens.
const CLUSTER_PROBES: usize = 64;

/// A connection, once it is needed, with the count of failovers when it was opened.
type Place = Mutex<Option<(u64, Connection)>>;

pub struct Redis {
    connector: Connector,
    connections: Vec<Place>,
    /// Large transfers have connections of their own, as they would hold up the commands behind
    /// them.
    for_transfers: Vec<Place>,
    down: AtomicBool,
}

#[derive(Clone, Copy)]
enum Query<'a> {
    Command(&'a Cmd),
    Script(&'a Call<'a>),
    Pipeline(&'a Pipeline),
    Transfer(&'a Pipeline),
}

impl Redis {
    pub fn new(config: &config::Redis) -> RedisResult<Arc<Self>> {
        let address = config.address().map_err(|fault| (ErrorKind::InvalidClientConfig, fault))?;
        let pool = || (0..config.pool_size).map(|_| Mutex::default()).collect();
        let (connector, down) = (Connector::new(address), AtomicBool::new(false));
        Ok(Arc::new(Self { connector, connections: pool(), for_transfers: pool(), down }))
    }

    /// Runs a command, or returns `None` if Redis fails. After a failure Redis is not asked until
    /// it takes a write again.
    pub async fn run<T: FromRedisValue>(self: &Arc<Self>, command: &Cmd) -> Option<T> {
        self.unless_down(Query::Command(command)).await
    }

    /// As [`run`](Self::run), for a Lua script, which is sent only if Redis does not have it.
    pub async fn eval<T: FromRedisValue>(self: &Arc<Self>, call: &Call<'_>) -> Option<T> {
        self.unless_down(Query::Script(call)).await
    }

    /// As [`run`](Self::run), for commands whose first argument is their one key. On a Redis
    /// Cluster, a transaction is atomic only within each slot, and takes the slots in order.
    pub async fn run_all<T: FromRedisValue>(self: &Arc<Self>, commands: &Pipeline) -> Option<T> {
        self.unless_down(Query::Pipeline(commands)).await
    }

    /// As [`run_all`](Self::run_all), for commands that may carry megabytes. They may take their
    /// time for as long as Redis answers a ping.
    pub async fn transfer<T: FromRedisValue>(self: &Arc<Self>, commands: &Pipeline) -> Option<T> {
        let silence = async {
            loop {
                sleep(TICK).await;
                self.run::<()>(&redis::cmd("PING")).await?;
            }
        };
        tokio::select! {
            biased;
            answer = self.unless_down(Query::Transfer(commands)) => answer,
            none = silence => none,
        }
    }

    pub fn is_down(&self) -> bool {
        self.down.load(Ordering::Relaxed)
    }

    pub async fn ping(&self) -> RedisResult<()> {
        self.ask(Query::Command(&redis::cmd("PING")), CHECK_TICKS).await
    }

    /// Fails for a user who may connect but may not run scripts.
    pub async fn try_script(&self) -> RedisResult<()> {
        let script = Script::new("redis.call('TIME')");
        self.ask(Query::Script(&script.call(Vec::new())), CHECK_TICKS).await
    }

    async fn unless_down<T: FromRedisValue>(self: &Arc<Self>, query: Query<'_>) -> Option<T> {
        if self.is_down() {
            return None;
        }
        let ticks = if matches!(query, Query::Transfer(_)) { TRANSFER_TICKS } else { ANSWER_TICKS };
        let outcome = self.ask(query, ticks).await;
        if let Err(error) = &outcome
            && !self.down.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(%error, "Redis is not answering; going on without it");
            tokio::spawn(recover(Arc::downgrade(self)));
        }
        outcome.ok()
    }

    async fn ask<T: FromRedisValue>(&self, query: Query<'_>, ticks: u32) -> RedisResult<T> {
        let is_transfer = matches!(query, Query::Transfer(_));
        let pool = if is_transfer { &self.for_transfers } else { &self.connections };
        // A thread keeps to one connection, so that a reply need not wake another thread. A Redis
        // Cluster's connection takes long to open while a node is silent, so all share the one
        // that recovery has opened.
        let position = if self.connector.is_sharded() { 0 } else { crate::thread_index() };
        let place = &pool[position % pool.len()];
        let current = |kept: &Option<(u64, Connection)>| {
            let kept = kept.as_ref().filter(|kept| kept.0 == self.connector.failovers());
            kept.map(|(_, connection)| connection.clone())
        };
        let mut asking = pin!(async {
            let kept = current(&*place.lock().await);
            if let Some(connection) = kept {
                match query.send(connection).await {
                    // Servers close idle connections, which is no outage.
                    Err(error) if error.is_connection_dropped() => *place.lock().await = None,
                    outcome => return outcome,
                }
            }
            let mut kept = place.lock().await;
            let connection = match current(&kept) {
                Some(connection) => connection,
                None => {
                    let failovers = self.connector.failovers();
                    kept.insert((failovers, Box::pin(self.connector.connect()).await?)).1.clone()
                }
            };
            drop(kept);
            query.send(connection).await
        });
        for _ in 0..ticks {
            if let Ok(outcome) = timeout(TICK, &mut asking).await {
                return outcome;
            }
        }
        Err(timed_out())
    }

    /// A Redis that is full or read-only still answers a ping.
    async fn try_write(&self) -> RedisResult<()> {
        let mut probes = redis::pipe();
        for number in 0..if self.connector.is_sharded() { CLUSTER_PROBES } else { 1 } {
            probes.set_ex(format!("agentrouter:probe:{number}"), 1, 1);
        }
        self.ask(Query::Pipeline(&probes), CHECK_TICKS).await
    }
}

impl Query<'_> {
    async fn send<T: FromRedisValue>(self, to: Connection) -> RedisResult<T> {
        match to {
            Connection::Single(server) => self.send_on(server, false).await,
            Connection::Sharded(shards) => Box::pin(self.send_on(shards, true)).await,
        }
    }

    async fn send_on<T: FromRedisValue>(
        self,
        mut to: impl ConnectionLike,
        is_sharded: bool,
    ) -> RedisResult<T> {
        match self {
            Self::Command(command) => command.query_async(&mut to).await,
            Self::Script(call) => call.send(&mut to, is_sharded).await,
            Self::Pipeline(all) | Self::Transfer(all) => all.query_async(&mut to).await,
        }
    }
}

async fn recover(redis: Weak<Redis>) {
    while let Some(redis) = redis.upgrade() {
        sleep(RECOVERY_INTERVAL).await;
        for connection in redis.connections.iter().chain(&redis.for_transfers) {
            connection.lock().await.take();
        }
        if redis.try_write().await.is_ok() {
            redis.down.store(false, Ordering::Relaxed);
            return tracing::warn!("Redis is answering again");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn start() -> (agentrouter_harness::Redis, Arc<Redis>) {
        let server = agentrouter_harness::Redis::start().await;
        let addr = Some(server.addr().to_string());
        (server, Redis::new(&config::Redis { addr, ..Default::default() }).unwrap())
    }

    #[tokio::test]
    async fn a_thread_that_is_held_up_does_not_blame_redis() {
        let ((_server, redis), ping) = (start().await, redis::cmd("PING"));
        let mut asking = pin!(redis.run::<()>(&ping));
        assert!(futures_util::poll!(&mut asking).is_pending());
        std::thread::sleep(TICK * (ANSWER_TICKS + 1));
        assert_eq!(asking.await, Some(()));
    }

    #[tokio::test]
    async fn a_slow_transfer_is_waited_for_unless_redis_falls_silent() {
        let ((server, redis), mut slow) = (start().await, redis::pipe());
        slow.cmd("BLPOP").arg("an empty list").arg(1);
        assert_eq!(redis.transfer(&slow).await, Some(()));

        server.freeze();
        let failing = timeout(TICK * TRANSFER_TICKS / 3, redis.transfer::<()>(&slow));
        assert_eq!((failing.await, redis.is_down()), (Ok(None), true));
    }
}
