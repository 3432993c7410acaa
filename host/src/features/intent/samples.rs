//! Prompts kept for review, and those that have been accepted as examples.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::core::classification::Classification;
use crate::store::sql::{Database, Migration, Row, Schema, Transaction, Value, values};

static SCHEMA: Schema = Schema { name: "samples", migrations: &[Migration::sqlite(VERSION_1)] };

const VERSION_1: &str = "CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL DEFAULT (unixepoch()),
    request_id TEXT NOT NULL,
    text TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    intent TEXT,
    decided TEXT,
    confidence REAL,
    stage TEXT NOT NULL
); CREATE INDEX by_status ON samples (status, id)";

/// This many samples are kept of each kind, so that none crowds out another: the unsure, those that
/// callers flag, and those that a review flags.
pub(super) const MAX_WAITING: u32 = 1000;
const MAX_ACCEPTED: u32 = 10_000;
/// The `stage` of a sample that `intent.review` has flagged.
const REVIEW: &str = "review";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Unsure,
    Flagged,
    Accepted,
}

#[derive(Serialize)]
pub struct Sample {
    pub id: i64,
    /// Unix seconds.
    time: i64,
    request_id: String,
    pub text: String,
    pub status: String,
    /// The intent that the sample has been, or would be, accepted as.
    pub intent: Option<String>,
    /// The intent by which the request was routed.
    decided: Option<String>,
    confidence: Option<f64>,
    stage: String,
}

/// The file is made when the first sample is kept.
#[derive(Clone)]
pub struct Samples(Database);

impl Status {
    fn as_str(self) -> &'static str {
        match self {
            Self::Unsure => "unsure",
            Self::Flagged => "flagged",
            Self::Accepted => "accepted",
        }
    }
}

impl Samples {
    pub fn new(data_dir: &Path) -> Self {
        Self(Database::in_folder(data_dir, &SCHEMA).erasing())
    }

    /// Keeps an unsure prompt, or with `flagged_as` a flagged one. A prompt is kept once: a flag
    /// replaces what is waiting, and nothing replaces what is accepted. False if it was not kept.
    pub async fn keep(
        &self,
        request_id: String,
        text: String,
        classification: Classification,
        flagged_as: Option<String>,
    ) -> Result<bool> {
        let status = if flagged_as.is_some() { Status::Flagged } else { Status::Unsure }.as_str();
        let writing = move |transaction: &Transaction| {
            let Classification { intent: decided, best, confidence, stage, .. } = &classification;
            let (decided, stage) = (decided.as_deref(), stage.as_str());
            let intent = flagged_as.as_deref().or(decided).or(best.as_deref());
            transaction.execute(
                "DELETE FROM samples WHERE text = $1 AND status != 'accepted' AND $2 = 'flagged'",
                &values![&text, status],
            )?;
            let row = &values![request_id, text, status, intent, decided, *confidence, stage];
            add(transaction, row, status, false)
        };
        self.0.transact(writing).await
    }

    /// Flags a prompt for which a review chose `intent`, or none. It replaces only an unsure sample,
    /// because a person's word counts for more.
    pub async fn dispute(
        &self,
        request_id: String,
        text: String,
        decision: Classification,
        intent: Option<String>,
    ) -> Result<()> {
        let writing = move |transaction: &Transaction| {
            let (decided, confidence) = (decision.intent.as_deref(), decision.confidence);
            transaction.execute(
                "DELETE FROM samples WHERE text = $1 AND status = 'unsure'",
                &values![&text],
            )?;
            let row = &values![request_id, text, "flagged", intent, decided, confidence, REVIEW];
            add(transaction, row, "flagged", true).map(drop)
        };
        self.0.transact(writing).await
    }

    /// Lists samples, newest first. With no `status`, it lists those that wait for review.
    pub async fn list(&self, status: Option<Status>) -> Result<Vec<Sample>> {
        let reading = move |transaction: &Transaction| {
            let select = "SELECT * FROM samples WHERE coalesce(status = $1, status != 'accepted')
                ORDER BY id DESC";
            let rows = transaction.query(select, &values![status.map(Status::as_str)])?;
            rows.into_iter().map(sample).collect()
        };
        self.0.transact_if_any(reading).await
    }

    pub async fn get(&self, id: i64) -> Result<Option<Sample>> {
        self.one("SELECT * FROM samples WHERE id = $1", id).await
    }

    pub async fn remove(&self, id: i64) -> Result<Option<Sample>> {
        let sample = self.one("DELETE FROM samples WHERE id = $1 RETURNING *", id).await?;
        // The sample is gone either way, and the caller must go on to unlearn it.
        if let Err(error) = self.0.erase_deleted(true).await {
            tracing::warn!("cannot erase a discarded sample from its file: {error:#}");
        }
        Ok(sample)
    }

    pub async fn accept(&self, id: i64, intent: String) -> Result<Option<Sample>> {
        let writing = move |transaction: &Transaction| {
            let others = "SELECT count(*) FROM samples WHERE status = 'accepted' AND id != $1";
            let others: u32 = transaction.query(others, &values![id])?[0].get(0)?;
            ensure!(others < MAX_ACCEPTED, "{MAX_ACCEPTED} samples are accepted already");
            let update =
                "UPDATE samples SET status = 'accepted', intent = $1 WHERE id = $2 RETURNING *";
            transaction.query_row(update, &values![intent, id])?.map(sample).transpose()
        };
        self.0.transact_if_any(writing).await
    }

    async fn one(&self, statement: &'static str, id: i64) -> Result<Option<Sample>> {
        let query =
            move |it: &Transaction| it.query_row(statement, &values![id])?.map(sample).transpose();
        self.0.transact_if_any(query).await
    }
}

/// Adds a row unless its text is there already, and drops the oldest of its kind past the limit.
fn add(transaction: &Transaction, row: &[Value], status: &str, is_review: bool) -> Result<bool> {
    let added = transaction.execute(
        "INSERT OR IGNORE INTO samples (request_id, text, status, intent, decided, confidence, stage)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
        row,
    )?;
    transaction.execute(
        "DELETE FROM samples WHERE id IN (SELECT id FROM samples
         WHERE status = $1 AND (stage = $2) = $3 ORDER BY id DESC LIMIT -1 OFFSET $4)",
        &values![status, REVIEW, is_review, MAX_WAITING],
    )?;
    Ok(added > 0)
}

fn sample(row: Row) -> Result<Sample> {
    Ok(Sample {
        id: row.get(0)?,
        time: row.get(1)?,
        request_id: row.get(2)?,
        text: row.get(3)?,
        status: row.get(4)?,
        intent: row.get(5)?,
        decided: row.get(6)?,
        confidence: row.get(7)?,
        stage: row.get(8)?,
    })
}
