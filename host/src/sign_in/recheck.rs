//! Asking the issuer about each person again and again, and taking away what they have lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::calls::CALL_TIMEOUT;
use super::{Issuer, Person, Record, SignIn, Trouble, flow, now};
use crate::store::sql::Transaction;

const TICK: Duration = Duration::from_secs(1);
const CHECKS_PER_TICK: u32 = 200;
const CHECKS_AT_ONCE: usize = 8;
/// A refresh token may be good for one use, so no other gateway checks the person for this long.
/// It is longer than all the calls of one check can take.
const TURN_MS: i64 = 120_000;
/// People who have been gone for long are checked this many times less often.
const GONE_FACTOR: i64 = 12;
/// A gateway that has been off for long may start before its network does.
const START_GRACE: Duration = Duration::from_secs(3600);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// Who the audit trail says has revoked the keys.
const ACTOR: &str = "sign-in";

/// What the issuer has made of a refresh token.
enum Verdict {
    Accepted { renewed: Option<Vec<u8>>, person: Result<Person, Trouble> },
    Failed(Trouble),
}

impl Issuer {
    /// When a person loses their keys, unless the issuer confirms them first.
    pub fn lapses_at(&self, record: &Record) -> i64 {
        record.confirmed_at + self.config.max_unconfirmed_ms as i64
    }

    pub fn can_check(&self, record: &Record) -> bool {
        self.refresh_token(record).is_some()
    }

    fn refresh_token(&self, record: &Record) -> Option<String> {
        self.open(&record.person.id, record.refresh_token.as_ref()?)
    }

    async fn ask_about(&self, id: &str, refresh_token: &str) -> Verdict {
        match self.refresh(refresh_token).await {
            Ok(tokens) => Verdict::Accepted {
                renewed: flow::refresh_token(&tokens).and_then(|token| self.seal(id, token)),
                person: self.refreshed(id, &tokens).await,
            },
            Err(trouble) => Verdict::Failed(trouble),
        }
    }
}

impl Verdict {
    fn apply(self, tx: &Transaction, record: &mut Record, recheck_ms: u64) -> Result<()> {
        let name = record.person.name.clone();
        match self {
            Self::Accepted { renewed, person } => {
                record.refresh_token = renewed.or(record.refresh_token.take());
                record.is_in_doubt = false;
                person.into_iter().for_each(|person| record.confirm(person, recheck_ms));
            }
            Self::Failed(Trouble::Unavailable(_)) => {}
            Self::Failed(Trouble::Unanswered(_)) => record.is_in_doubt = true,
            Self::Failed(Trouble::Refused(cause)) if record.is_in_doubt => {
                tracing::info!(person = &*name, cause, "a person must sign in again");
                record.refresh_token = None;
                record.end_sessions(tx)?;
            }
            Self::Failed(Trouble::Refused(cause)) => {
                tracing::info!(person = &*name, cause, "the issuer no longer accepts a person");
                record.remove(tx)?;
            }
        }
        Ok(())
    }
}

impl SignIn {
    pub fn start(self: &Arc<Self>) {
        tokio::spawn(self.clone().keep_checking_people());
        tokio::spawn(self.clone().keep_reading_narrowings());
        tokio::spawn(self.clone().keep_fresh());
    }

    /// Lets the checks that are under way save their new refresh tokens, and allows no more.
    pub async fn stop(&self) {
        std::mem::forget(tokio::time::timeout(CALL_TIMEOUT, self.checking.write()).await);
    }

    /// Waits a moment, and then for as long as the config has no `[oidc]`.
    async fn next_tick(&self) -> Arc<Issuer> {
        loop {
            let recheck = self.issuer().map(|it| Duration::from_millis(it.config.recheck_ms));
            tokio::time::sleep(recheck.map_or(TICK, |recheck| TICK.min(recheck / 2))).await;
            if let Some(issuer) = self.issuer() {
                return issuer;
            }
        }
    }

    /// An outage fails every check, and one line says enough.
    fn warn(&self, what: &str, cause: impl Display) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(cause = format!("{cause:#}"), "{what}");
        }
    }

    async fn keep_fresh(self: Arc<Self>) {
        let mut fetched_at: Option<Instant> = None;
        loop {
            let issuer = self.next_tick().await;
            if fetched_at
                .is_none_or(|at| at.elapsed().as_millis() >= issuer.config.recheck_ms.into())
            {
                fetched_at = Some(Instant::now());
                if let Err(error) = self.adopt_owners().await {
                    self.warn("the database of people cannot be used", error);
                }
                if let Err(trouble) = issuer.discovery.refresh().await {
                    self.warn("the issuer of `[oidc]` cannot be used", trouble);
                }
            }
        }
    }

    /// Keys may have come from another database without their owners. Those must sign in again in
    /// time, as anyone must who cannot be checked.
    async fn adopt_owners(&self) -> Result<()> {
        let mut teams_by_owner = BTreeMap::<String, BTreeSet<String>>::new();
        for key in self.registry.stored().keys.values() {
            if let Some(owner) = key.owner.clone() {
                teams_by_owner.entry(owner).or_default().extend(key.team().map(str::to_owned));
            }
        }
        let people = teams_by_owner.into_iter().map(|(id, teams)| {
            let id = Arc::<str>::from(id);
            Person { name: id.clone(), id, groups: Vec::from_iter(teams) }
        });
        let people = Vec::from_iter(people);
        self.database.transact(move |tx| Record::add_unknown(tx, people)).await
    }

    async fn keep_reading_narrowings(self: Arc<Self>) {
        loop {
            self.next_tick().await;
            if let Err(error) = self.read_narrowings().await {
                self.warn("the database of people cannot be read", error);
            }
        }
    }

    async fn keep_checking_people(self: Arc<Self>) {
        loop {
            let issuer = self.next_tick().await;
            let due = self.database.read(|tx| Record::due(tx, CHECKS_PER_TICK)).await;
            let Some(due) = due.ok().filter(|due| !due.is_empty()) else { continue };
            let owners = self.registry.owners();
            let checks = due.into_iter().map(|id| {
                let (this, issuer, has_keys) = (self.clone(), issuer.clone(), owners.contains(&id));
                async move {
                    if let Err(error) = this.check(issuer, id, has_keys).await {
                        this.warn("a person cannot be checked", error);
                    }
                }
            });
            stream::iter(checks).for_each_concurrent(CHECKS_AT_ONCE, |check| check).await;
        }
    }

    /// Every check makes the keys agree with the record, so a later one mends whatever a crash or
    /// a race has left.
    async fn check(&self, issuer: Arc<Issuer>, id: String, has_keys: bool) -> Result<()> {
        let _checking = self.checking.read().await;
        let (taker, wanted) = (issuer.clone(), id.clone());
        let taking = self.database.transact(move |tx| take_turn(tx, &taker, &wanted, has_keys));
        let Some((mut record, refresh_token)) = taking.await? else { return Ok(()) };
        let mut may_lapse = true;
        if let Some(token) = refresh_token {
            let verdict = issuer.ask_about(&id, &token).await;
            if let Verdict::Accepted { person: Err(trouble), .. }
            | Verdict::Failed(trouble @ (Trouble::Unavailable(_) | Trouble::Unanswered(_))) =
                &verdict
            {
                self.warn("the issuer of `[oidc]` cannot confirm a person", trouble);
                let limit = Duration::from_millis(issuer.config.max_unconfirmed_ms);
                may_lapse = self.started.elapsed() >= START_GRACE.min(limit);
            }
            let recheck_ms = issuer.config.recheck_ms;
            let ending =
                self.database.transact(move |tx| end_turn(tx, &record, verdict, recheck_ms));
            let Some(latest) = ending.await? else { return Ok(()) };
            record = latest;
        }
        let has_lapsed = may_lapse && issuer.lapses_at(&record) <= now();
        if has_lapsed {
            self.database.transact(move |tx| end_lapsed_sessions(tx, &issuer, &id)).await?;
        }
        let Person { id, name, groups } = &record.person;
        let kept = groups.iter().filter(|_| !has_lapsed && !record.is_removed());
        let kept: Vec<Arc<str>> = kept.map(|group| group.as_str().into()).collect();
        let revoked =
            if has_keys { self.registry.revoke_owned(ACTOR, id, &kept).await? } else { 0 };
        if revoked > 0 {
            tracing::info!(person = &**name, revoked, has_lapsed, "a person has lost keys");
        }
        Ok(())
    }
}

/// The record as it was, and the refresh token if the issuer is to be asked. None if another
/// gateway has taken this turn.
fn take_turn(
    tx: &Transaction,
    issuer: &Issuer,
    id: &str,
    has_keys: bool,
) -> Result<Option<(Record, Option<String>)>> {
    let Some(before) = Record::locked(tx, id)?.filter(|it| it.check_at <= now()) else {
        return Ok(None);
    };
    // Someone with nothing to lose is not worth a call.
    let is_active = before.has_sessions(tx)? || has_keys;
    let token = issuer.refresh_token(&before).filter(|_| is_active);
    let recheck_ms = issuer.config.recheck_ms as i64;
    let wait = match token {
        Some(_) => TURN_MS,
        None if !is_active && issuer.lapses_at(&before) <= now() => recheck_ms * GONE_FACTOR,
        None => recheck_ms,
    };
    let is_in_doubt = before.is_in_doubt || token.is_some() || !is_active;
    Record { is_in_doubt, check_at: now() + wait, ..before.clone() }.save(tx)?;
    Ok(Some((before, token)))
}

/// None if the person has signed in or been removed meanwhile, which outdates the verdict.
fn end_turn(
    tx: &Transaction,
    before: &Record,
    verdict: Verdict,
    recheck_ms: u64,
) -> Result<Option<Record>> {
    let record = Record::locked(tx, &before.person.id)?;
    let Some(mut record) = record.filter(|it| it.refresh_token == before.refresh_token) else {
        return Ok(None);
    };
    (record.is_in_doubt, record.check_at) = (before.is_in_doubt, now() + recheck_ms as i64);
    verdict.apply(tx, &mut record, recheck_ms)?;
    record.save(tx).map(|()| Some(record))
}

fn end_lapsed_sessions(tx: &Transaction, issuer: &Issuer, id: &str) -> Result<()> {
    let lapsed = Record::locked(tx, id)?.filter(|record| issuer.lapses_at(record) <= now());
    lapsed.map_or(Ok(()), |record| record.end_sessions(tx))
}
