//! A Redis that may be slow or gone without slowing requests down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, RedisResult};
use tokio::sync::Mutex;

use crate::config::{self, Secret};

const TIMEOUT: Duration = Duration::from_millis(500);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(500);

pub struct Redis {
    client: Client,
    /// Each is opened when first needed, and carries many commands at once.
    connections: Vec<Mutex<Option<MultiplexedConnection>>>,
    down: AtomicBool,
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
        if let Some(password) = config.password.as_ref().map(Secret::expose) {
            settings = settings.set_password(password);
        }
        if let Some(db) = config.db {
            settings = settings.set_db(db.into());
        }
        let client = Client::open(info.set_redis_settings(settings))?;
        let connections = (0..config.pool_size).map(|_| Mutex::default()).collect();
        Ok(Arc::new(Self { client, connections, down: AtomicBool::new(false) }))
    }

    /// None if Redis fails. From then on it is not asked until it answers a ping again.
    pub async fn run<T: FromRedisValue>(self: &Arc<Self>, command: &Cmd) -> Option<T> {
        if self.down.load(Ordering::Relaxed) {
            return None;
        }
        let outcome = self.try_run(command).await;
        if let Err(error) = &outcome
            && !self.down.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(%error, "Redis is not answering; going on without it");
            tokio::spawn(recover(Arc::downgrade(self)));
        }
        outcome.ok()
    }

    pub async fn ping(&self) -> RedisResult<()> {
        self.try_run(&redis::cmd("PING")).await
    }

    async fn try_run<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let running = async {
            let mut kept = self.connections[fastrand::usize(..self.connections.len())].lock().await;
            let mut connection = match &*kept {
                Some(connection) => connection.clone(),
                None => {
                    let config = AsyncConnectionConfig::new().set_response_timeout(None);
                    kept.insert(
                        self.client.get_multiplexed_async_connection_with_config(&config).await?,
                    )
                    .clone()
                }
            };
            drop(kept);
            command.query_async(&mut connection).await
        };
        tokio::time::timeout(TIMEOUT, running).await.map_err(std::io::Error::from)?
    }
}

async fn recover(redis: std::sync::Weak<Redis>) {
    while let Some(redis) = redis.upgrade() {
        for connection in &redis.connections {
            connection.lock().await.take();
        }
        if redis.ping().await.is_ok() {
            redis.down.store(false, Ordering::Relaxed);
            return tracing::warn!("Redis is answering again");
        }
        tokio::time::sleep(RECOVERY_INTERVAL).await;
    }
}
