//! Keeping the keys' identities where their sessions are: in `data_dir`, and in a cluster's Redis.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::services::Services;
use crate::access::Identities;
use crate::config::Config;
use crate::store::Redis;

/// The number in both names is the version of the layout.
const FILE_NAME: &str = "key-identities-1.json";
const REDIS_KEY: &str = "agentrouter:key-identities:1";

#[derive(Clone)]
pub struct KeyIdentities {
    pub identities: Identities,
    data_dir: PathBuf,
    in_file: Identities,
    /// A Redis that could not be read is not written, since it may know more.
    in_redis: Option<(Arc<Redis>, Identities)>,
}

impl KeyIdentities {
    pub async fn load(config: &Config, services: &Services, previous: Option<&Self>) -> Self {
        let parse = |json: Option<Vec<u8>>| -> Identities {
            json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
        };
        let data_dir = config.server.data_dir.clone();
        let in_file = parse(tokio::fs::read(data_dir.join(FILE_NAME)).await.ok());
        let mut identities = in_file.clone();
        previous.inspect(|previous| identities.update(previous.identities.clone()));
        let mut in_redis = None;
        if let Some(redis) = &services.cluster
            && !(services.is_offline || config.keys.is_empty())
            && let Some(json) = redis.run(redis::cmd("GET").arg(REDIS_KEY)).await
        {
            let shared = parse(json);
            identities.update(shared.clone());
            in_redis = Some((redis.clone(), shared));
        }
        Self { identities, data_dir, in_file, in_redis }
    }

    /// Only a config that is served may be saved, since the next one is compared with it.
    pub async fn save(&self) {
        let json = serde_json::to_vec(&self.identities).expect("it holds only strings");
        if let Some((redis, _)) = self.in_redis.as_ref().filter(|it| it.1 != self.identities) {
            redis.run::<()>(redis::cmd("SET").arg(REDIS_KEY).arg(&json)).await;
        }
        if self.in_file == self.identities {
            return;
        }
        let data_dir = self.data_dir.clone();
        let write = move || -> Result<()> {
            std::fs::create_dir_all(&data_dir)?;
            let mut file = tempfile::NamedTempFile::new_in(&data_dir)?;
            file.write_all(&json)?;
            Ok(file.persist(data_dir.join(FILE_NAME)).map(drop)?)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            tracing::warn!(%error, "cannot keep {FILE_NAME}, so a restart may undo a key's renaming");
        }
    }
}
