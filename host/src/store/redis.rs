//! A Redis that may be slow or gone without slowing requests down.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, RedisResult,
    ScriptInvocation,
};
use tokio::sync::Mutex;

use crate::config::{self, Secret};

const TIMEOUT: Duration = Duration::from_millis(500);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(250);

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// A thread keeps to one connection, so that a reply need not wake another thread.
    static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed);
}

pub struct Redis {
    client: Client,
    /// Each is opened when first needed, and carries many commands at once.
    connections: Vec<Mutex<Option<MultiplexedConnection>>>,
    down: AtomicBool,
}

#[derive(Clone, Copy)]
enum Query<'a> {
    Command(&'a Cmd),
    Script(&'a ScriptInvocation<'a>),
}

impl Redis {
    pub fn new(config: &config::Redis) -> RedisResult<Arc<Self>> {
        let address = || format!("redis://{}", config.addr.as_deref().unwrap_or("127.0.0.1:6379"));
        let info = config
            .url
            .as_ref()
            .map_or_else(address, |url| url.expose().to_owned())
            .into_connection_info()?;
        let mut settings = info.redis_settings().clone();
        let password = config.password.as_ref().map(Secret::expose);
        if let Some(password) = password.filter(|password| !password.is_empty()) {
            settings = settings.set_password(password);
        }
        if let Some(db) = config.db {
            settings = settings.set_db(db.into());
        }
        let client = Client::open(info.set_redis_settings(settings))?;
        let connections = (0..config.pool_size).map(|_| Mutex::default()).collect();
        Ok(Arc::new(Self { client, connections, down: AtomicBool::new(false) }))
    }

    /// None if Redis fails. From then on it is not asked until it takes a write again.
    pub async fn run<T: FromRedisValue>(self: &Arc<Self>, command: &Cmd) -> Option<T> {
        self.unless_down(Query::Command(command)).await
    }

    /// As [`run`](Self::run), for a Lua script, which is sent only if Redis does not have it.
    pub async fn eval<T: FromRedisValue>(
        self: &Arc<Self>,
        script: &ScriptInvocation<'_>,
    ) -> Option<T> {
        self.unless_down(Query::Script(script)).await
    }

    pub fn is_down(&self) -> bool {
        self.down.load(Ordering::Relaxed)
    }

    pub async fn ping(&self) -> RedisResult<()> {
        self.ask(Query::Command(&redis::cmd("PING"))).await
    }

    async fn unless_down<T: FromRedisValue>(self: &Arc<Self>, query: Query<'_>) -> Option<T> {
        if self.is_down() {
            return None;
        }
        let outcome = self.ask(query).await;
        if let Err(error) = &outcome
            && !self.down.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(%error, "Redis is not answering; going on without it");
            tokio::spawn(recover(Arc::downgrade(self)));
        }
        outcome.ok()
    }

    async fn ask<T: FromRedisValue>(&self, query: Query<'_>) -> RedisResult<T> {
        let place = &self.connections[THREAD.with(|thread| thread % self.connections.len())];
        let asking = async {
            let kept = place.lock().await.clone();
            if let Some(connection) = kept {
                match query.send(connection).await {
                    // Servers close idle connections, which is no outage.
                    Err(error) if error.is_connection_dropped() => *place.lock().await = None,
                    outcome => return outcome,
                }
            }
            let mut kept = place.lock().await;
            let connection = match &*kept {
                Some(connection) => connection.clone(),
                None => kept.insert(self.connect().await?).clone(),
            };
            drop(kept);
            query.send(connection).await
        };
        tokio::time::timeout(TIMEOUT, asking).await.map_err(std::io::Error::from)?
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        Box::pin(self.client.get_multiplexed_async_connection_with_config(&config)).await
    }
}

impl Query<'_> {
    async fn send<T: FromRedisValue>(self, mut to: MultiplexedConnection) -> RedisResult<T> {
        match self {
            Self::Command(command) => command.query_async(&mut to).await,
            Self::Script(script) => script.invoke_async(&mut to).await,
        }
    }
}

async fn recover(redis: Weak<Redis>) {
    // A Redis that is full or read-only still answers a ping.
    let mut probe = redis::cmd("SET");
    probe.arg(&["agentrouter:probe", "1", "EX", "1"]);
    while let Some(redis) = redis.upgrade() {
        tokio::time::sleep(RECOVERY_INTERVAL).await;
        for connection in &redis.connections {
            connection.lock().await.take();
        }
        if redis.ask::<()>(Query::Command(&probe)).await.is_ok() {
            redis.down.store(false, Ordering::Relaxed);
            return tracing::warn!("Redis is answering again");
        }
    }
}
