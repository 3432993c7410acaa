//! The issuer's JWTs as credentials.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use http::{HeaderMap, StatusCode};
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::claims::{Jwt, Person};
use super::{Issuer, Record, SignIn, Trouble, now, unstored};
use crate::access::{Key, presented_tokens};
use crate::core::error::Error;
use crate::dispatch::Snapshot;

const TEAM_HEADER: &str = "x-agentrouter-team";
/// Each read goes back this far, for slow commits and for gateways whose clocks differ.
const OVERLAP_MS: i64 = 600_000;
/// How long the first JWTs after a start may wait for the database.
const FIRST_READ_WAIT: Duration = Duration::from_secs(1);

/// The people whose earlier JWTs say more than is still true. They are kept in memory, so that no
/// request waits on the database.
#[derive(Default)]
pub struct Narrowings {
    by_person: RwLock<HashMap<Arc<str>, Narrowing>>,
    read_at: AtomicI64,
    first_read: OnceCell<()>,
}

struct Narrowing {
    at: i64,
    removed_at: i64,
    /// The groups that remain.
    groups: Vec<String>,
}

impl Narrowings {
    pub fn note(&self, records: impl IntoIterator<Item = Record>) {
        let mut by_person = self.by_person.write();
        for Record { person, removed_at, narrowed_at: at, .. } in records {
            if by_person.get(&person.id).is_none_or(|known| known.at < at) {
                by_person.insert(person.id, Narrowing { at, removed_at, groups: person.groups });
            }
        }
    }

    /// The JWT's person, without what they have lost since it was issued.
    fn apply<'a>(&self, jwt: &'a Jwt) -> Result<Cow<'a, Person>, Trouble> {
        let by_person = self.by_person.read();
        let later = by_person.get(&jwt.person.id).filter(|it| jwt.issued_at <= it.at);
        let Some(narrowing) = later else { return Ok(Cow::Borrowed(&jwt.person)) };
        if narrowing.removed_at > 0 && jwt.issued_at <= narrowing.removed_at {
            return Err(Trouble::Refused("its person has since lost access".into()));
        }
        let mut person = jwt.person.clone();
        person.groups.retain(|group| narrowing.groups.contains(group));
        Ok(Cow::Owned(person))
    }
}

impl Trouble {
    /// The status and the message for a caller whose JWT has met this trouble.
    pub fn of_jwt(&self) -> (StatusCode, String) {
        match self {
            Self::Refused(why) => {
                (StatusCode::UNAUTHORIZED, format!("The JWT is not valid: {why}."))
            }
            _ => {
                let message = "The JWT cannot be checked at the moment. Try again shortly.";
                (StatusCode::SERVICE_UNAVAILABLE, message.to_owned())
            }
        }
    }
}

impl SignIn {
    pub(super) async fn read_narrowings(&self) -> Result<()> {
        let (began, read_at) = (now(), &self.narrowings.read_at);
        let since = (read_at.load(Ordering::Relaxed) - OVERLAP_MS).max(1);
        self.narrowings
            .note(self.database.read(move |tx| Record::narrowed_since(tx, since)).await?);
        read_at.store(began, Ordering::Relaxed);
        Ok(())
    }

    /// None if no token in the headers claims to be the issuer's.
    async fn jwt(&self, issuer: &Issuer, headers: &HeaderMap) -> Option<Result<Arc<Jwt>, Trouble>> {
        let (mut found, tokens) = (None, Vec::from_iter(presented_tokens(headers)));
        for token in tokens {
            if !matches!(found, Some(Ok(_))) {
                found = issuer.jwt(token).await.or(found);
            }
        }
        if let Some(Ok(_)) = found {
            let read = || async {
                _ = tokio::time::timeout(FIRST_READ_WAIT, self.read_narrowings()).await;
            };
            self.narrowings.first_read.get_or_init(read).await;
        }
        found
    }

    /// The key that a JWT on the clients' port stands for. None if the request has no JWT.
    pub async fn key(
        &self,
        snapshot: &Arc<Snapshot>,
        headers: &HeaderMap,
    ) -> Option<Result<Arc<Key>, Error>> {
        let issuer = self.issuer()?;
        let jwt = self.jwt(&issuer, headers).await?;
        let refusal = |trouble: Trouble| {
            let (status, message) = trouble.of_jwt();
            let code =
                if status.is_server_error() { "issuer_unavailable" } else { "invalid_api_key" };
            Error::refused(status, code, message).with_cause(trouble.to_string())
        };
        Some(jwt.map_err(refusal).and_then(|jwt| {
            let person = self.narrowings.apply(&jwt).map_err(refusal)?;
            let asked = headers.get(TEAM_HEADER);
            let groups = person.groups.iter();
            let mut wanted = groups.filter(|group| asked.is_none_or(|asked| asked == *group));
            wanted.find_map(|group| key_in_team(&jwt, snapshot, group)).ok_or_else(|| {
                let message = match asked {
                    Some(_) => format!("`{TEAM_HEADER}` names none of this person's teams."),
                    None => format!(
                        "The JWT's claim `{}` names no team of this gateway, so nobody can be charged.",
                        issuer.config.teams_claim
                    ),
                };
                Error::refused(StatusCode::FORBIDDEN, "no_team", message)
            })
        }))
    }

    /// Whom a JWT on the admin port stands for. None if the request has no JWT.
    pub async fn bearer(
        &self,
        issuer: &Issuer,
        headers: &HeaderMap,
    ) -> Option<Result<Record, Trouble>> {
        let jwt = self.jwt(issuer, headers).await?;
        Some(async { self.record_bearer(issuer, &*jwt?).await }.await)
    }

    /// The person may be about to make a key, and every key's owner must be checked from then on.
    /// While there is no refresh token to check them with, the JWT itself confirms them.
    async fn record_bearer(&self, issuer: &Issuer, jwt: &Jwt) -> Result<Record, Trouble> {
        let person = self.narrowings.apply(jwt)?.into_owned();
        let (issued_at, recheck_ms, mut told) =
            (jwt.issued_at, issuer.config.recheck_ms, person.clone());
        let recording = self.database.transact(move |tx| {
            let mut record = Record::to_change(tx, &told)?;
            let is_checked = record.refresh_token.is_some() && !record.is_in_doubt;
            let is_outdated = record.narrowed_at > 0 && issued_at <= record.narrowed_at;
            if is_checked || is_outdated {
                return Ok(record);
            }
            // An older JWT, or one without the claim, does not show that a group was left.
            if issued_at <= record.confirmed_at || told.groups.is_empty() {
                told.groups.extend(record.person.groups.iter().cloned());
                told.groups.sort_unstable();
                told.groups.dedup();
            }
            let check_at = record.check_at;
            record.confirm(told, recheck_ms);
            // A check that is under way keeps its turn.
            if record.refresh_token.is_some() {
                record.check_at = check_at;
            }
            record.save(tx).map(|()| record)
        });
        Ok(Record { person, ..recording.await.map_err(unstored)? })
    }
}

/// Making a key costs more than a request should, so the JWT keeps the last one.
fn key_in_team(jwt: &Jwt, snapshot: &Arc<Snapshot>, name: &str) -> Option<Arc<Key>> {
    let (team, mut kept) = (snapshot.keys.team(name)?, jwt.key.lock());
    let is_current = kept.as_ref().is_some_and(|(made_under, key)| {
        made_under.as_ptr() == Arc::as_ptr(snapshot)
            && key.team.as_ref().is_some_and(|own| Arc::ptr_eq(own, &team))
    });
    if !is_current {
        let key = snapshot.keys.of_person(&jwt.person.id, &jwt.person.name, name)?;
        *kept = Some((Arc::downgrade(snapshot), key));
    }
    kept.as_ref().map(|(_, key)| key.clone())
}
