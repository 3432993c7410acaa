//! Follows the primary that Redis Sentinels name.
//!
//! A demoted primary goes on taking writes for many seconds, or for as long as it is cut off, and
//! then discards them. No error would tell of that, so every Sentinel is asked all the time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{ConnectionInfo, ErrorKind, RedisConnectionInfo, RedisError, RedisResult};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::node::{open, sibling, timed_out};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// A Sentinel's answer outlasts a short silence, so that one which lags cannot bring back the old
/// primary. It does not last for ever, because Sentinels that are set up anew count from zero.
const ANSWER_LIFETIME: Duration = Duration::from_secs(30);

type Address = (String, u16);

pub struct Sentinels {
    /// Each has the credentials and the database number of the data.
    nodes: Vec<ConnectionInfo>,
    name: String,
    credentials: RedisConnectionInfo,
    polling: Once,
    state: watch::Sender<State>,
    failovers: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The last answer and the last failure of each Sentinel, by its position.
    answers: HashMap<usize, Answer>,
    failures: HashMap<usize, RedisError>,
    primary: Option<Address>,
}

struct Answer {
    /// Each failover has a higher epoch than the one before.
    epoch: u64,
    primary: Address,
    at: Instant,
}

impl Sentinels {
    pub fn new(
        nodes: Vec<ConnectionInfo>,
        name: String,
        credentials: RedisConnectionInfo,
    ) -> Arc<Self> {
        let (polling, state, failovers) = (Once::new(), Default::default(), AtomicU64::new(0));
        Arc::new(Self { nodes, name, credentials, polling, state, failovers })
    }

    pub fn failovers(&self) -> u64 {
        self.failovers.load(Ordering::Acquire)
    }

    /// The first call waits until a majority of the Sentinels has answered, or all that can.
    pub async fn primary(self: &Arc<Self>) -> RedisResult<ConnectionInfo> {
        let count = self.nodes.len();
        self.polling.call_once(|| {
            (0..count).for_each(|position| _ = tokio::spawn(poll(Arc::downgrade(self), position)));
        });
        let is_settled = |state: &State| {
            let has_spoken =
                |it: usize| state.answers.contains_key(&it) || state.failures.contains_key(&it);
            state.answers.len() > count / 2 || (0..count).all(has_spoken)
        };
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(is_settled).await.expect("`self` holds the sender");
        let (host, port) = state.primary.clone().ok_or_else(|| {
            let failures = (self.nodes.iter().enumerate())
                .map(|(position, node)| format!("{}: {}", node.addr(), state.failures[&position]));
            let failures = failures.collect::<Vec<_>>().join("; ");
            let detail = format!("`{}`: {failures}", self.name);
            RedisError::from((ErrorKind::Client, "no Sentinel names the primary", detail))
        })?;
        Ok(sibling(&self.nodes[0], host, port))
    }

    async fn ask(
        &self,
        node: &ConnectionInfo,
        kept: &mut Option<MultiplexedConnection>,
    ) -> RedisResult<Answer> {
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => self.sign_in(node).await?,
        };
        // During a failover, the first reply has the new epoch but still the old address.
        let mut questions = redis::pipe();
        questions.cmd("SENTINEL").arg("MASTER").arg(&self.name);
        questions.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
        let (facts, primary): (HashMap<String, String>, Address) =
            questions.query_async(&mut connection).await?;
        *kept = Some(connection);
        let epoch = facts.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        Ok(Answer { epoch, primary, at: Instant::now() })
    }

    /// A Sentinel that wants a password, and was given none of its own, gets that of the data.
    async fn sign_in(&self, node: &ConnectionInfo) -> RedisResult<MultiplexedConnection> {
        let mut connection =
            open(node.clone().set_redis_settings(self.credentials.clone())).await?;
        match redis::cmd("PING").exec_async(&mut connection).await {
            Err(error) if error.code() == Some("NOAUTH") => {
                open(node.clone().set_redis_settings(node.redis_settings().clone().set_db(0))).await
            }
            _ => Ok(connection),
        }
    }

    fn record(&self, state: &mut State, position: usize, outcome: RedisResult<Answer>) {
        match outcome {
            Ok(answer) => _ = state.answers.insert(position, answer),
            Err(error) => _ = state.failures.insert(position, error),
        }
        let current = state.primary.as_ref();
        let recent = state.answers.values().filter(|it| it.at.elapsed() < ANSWER_LIFETIME);
        let newest = recent.max_by_key(|it| (it.epoch, Some(&it.primary) == current));
        let Some(newest) = newest.filter(|it| Some(&it.primary) != current) else { return };
        let (host, port) = &newest.primary;
        if state.primary.replace(newest.primary.clone()).is_some() {
            self.failovers.fetch_add(1, Ordering::Release);
            tracing::warn!(host, port, "Redis has a new primary");
        }
    }
}

async fn poll(sentinels: Weak<Sentinels>, position: usize) {
    let mut kept = None;
    while let Some(sentinels) = sentinels.upgrade() {
        let asking = sentinels.ask(&sentinels.nodes[position], &mut kept);
        let outcome = timeout(ANSWER_TIMEOUT, asking).await.unwrap_or_else(|_| Err(timed_out()));
        sentinels.state.send_modify(|state| sentinels.record(state, position, outcome));
        sleep(POLL_INTERVAL).await;
    }
}
