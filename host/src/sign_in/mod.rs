//! People who prove who they are through an OpenID Connect issuer: in a browser, or with a JWT.

mod bearer;
mod calls;
mod claims;
mod discovery;
mod flow;
mod issuer;
mod people;
mod recheck;

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::RwLock;

pub use calls::Trouble;
pub use claims::Person;
pub use flow::Attempt;
pub use issuer::Issuer;
pub use people::{Record, SCHEMA, copy_people};

use self::bearer::Narrowings;
use crate::access::{Keys, Registry};
use crate::config::{Config, Oidc};
use crate::store::Digest;
use crate::store::sql::Database;

/// It outlives a reload, and touches its database only while the config has `[oidc]`.
pub struct SignIn {
    issuer: ArcSwapOption<Issuer>,
    database: Database,
    registry: Arc<Registry>,
    narrowings: Narrowings,
    /// Each check of a person shares this lock, and a stopping gateway takes it.
    checking: RwLock<()>,
    started: Instant,
    warned_at: Mutex<Option<Instant>>,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn random_secret() -> String {
    let mut random = [0; 32];
    getrandom::fill(&mut random).expect("the system has random numbers");
    hex::encode(random)
}

fn unstored(error: anyhow::Error) -> Trouble {
    Trouble::Unavailable(format!("the database of people cannot be used: {error:#}"))
}

fn session_hash(issuer: &Issuer, session: &str) -> Digest {
    issuer.fingerprint("session").and(session).finish()
}

impl Person {
    /// The groups that are teams of the gateway's.
    pub fn teams(&self, keys: &Keys) -> Vec<Arc<str>> {
        self.groups.iter().filter_map(|group| Some(keys.team(group)?.name.clone())).collect()
    }
}

impl SignIn {
    pub fn new(config: &Config, registry: Arc<Registry>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            issuer: ArcSwapOption::empty(),
            database: Database::new(config, &SCHEMA)?,
            registry,
            narrowings: Narrowings::default(),
            checking: RwLock::default(),
            started: Instant::now(),
            warned_at: Mutex::default(),
        }))
    }

    /// It calls nobody, so an issuer that is down holds up neither a start nor a reload.
    pub fn configure(&self, config: Option<&Oidc>) {
        let previous = self.issuer();
        self.issuer.store(config.map(|config| Arc::new(Issuer::new(config, previous.as_deref()))));
    }

    pub fn issuer(&self) -> Option<Arc<Issuer>> {
        self.issuer.load_full()
    }

    /// Redeems the code that a browser has brought, and returns the secret of a new session.
    pub async fn finish(
        &self,
        issuer: &Issuer,
        attempt: &Attempt,
        code: &str,
        named_issuer: Option<&str>,
    ) -> Result<String, Trouble> {
        let (person, tokens) = issuer.redeem(attempt, code, named_issuer).await?;
        let sealed = flow::refresh_token(&tokens).and_then(|token| issuer.seal(&person.id, token));
        let (session, name) = (random_secret(), person.name.clone());
        let (hash, &Oidc { session_ms, recheck_ms, .. }) =
            (session_hash(issuer, &session), &issuer.config);
        let saving = self.database.transact(move |tx| {
            let mut record = Record::to_change(tx, &person)?;
            record.confirm(person, recheck_ms);
            // Some issuers give a refresh token only the first time.
            if sealed.is_some() {
                (record.refresh_token, record.is_in_doubt) = (sealed, false);
            }
            record.save(tx)?;
            record.begin_session(tx, &hash, session_ms)?;
            Ok(record.refresh_token.is_some())
        });
        let has_refresh_token = saving.await.map_err(unstored)?;
        tracing::info!(person = &*name, has_refresh_token, "a person has signed in");
        Ok(session)
    }

    /// The database is asked each time, so a session ends on every gateway at once.
    pub async fn session(&self, issuer: &Issuer, session: &str) -> Result<Option<Record>, Trouble> {
        let hash = session_hash(issuer, session);
        self.database.read(move |tx| Record::of_session(tx, &hash)).await.map_err(unstored)
    }

    pub async fn sign_out(&self, issuer: &Issuer, session: &str) -> Result<(), Trouble> {
        let hash = session_hash(issuer, session);
        self.database.transact(move |tx| people::end_session(tx, &hash)).await.map_err(unstored)
    }

    pub async fn people(&self) -> Result<Vec<Record>> {
        self.database.read(|tx| Record::narrowed_since(tx, 0)).await
    }

    /// Ends the person's sessions, keys and JWTs. Returns how many keys, or None for an unknown id.
    pub async fn remove(&self, actor: &str, id: &str) -> Result<Option<usize>> {
        let wanted = id.to_owned();
        let removing = self.database.transact(move |tx| {
            let Some(mut record) = Record::locked(tx, &wanted)? else { return Ok(None) };
            record.remove(tx)?;
            record.save(tx).map(|()| Some(record))
        });
        let Some(record) = removing.await? else { return Ok(None) };
        tracing::info!(person = &*record.person.name, actor, "an admin has removed a person");
        self.narrowings.note([record]);
        self.registry.revoke_owned(actor, id, &[]).await.map(Some)
    }
}
