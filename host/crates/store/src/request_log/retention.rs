//! Deleting what is older than `days`, or beyond `max_size_mb`, a bounded amount at a time.

use std::time::Duration;

use agentrouter_config::RequestLog;
use anyhow::Result;
use jiff::tz::TimeZone;

use super::{batches, now};
use crate::earliest_today;
use crate::sql::{Transaction, values};

const MAX_SLACK: Duration = Duration::from_secs(3600);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const BATCHES_PER_STEP: usize = 64;
const ROWS_PER_STEP: u64 = 500;

#[derive(Clone, Copy)]
pub struct Retention {
    period: Duration,
    pub max_bytes: u64,
}

/// One sweep deletes what is older than these times.
#[derive(Clone, Copy)]
pub struct Cutoff {
    requests: i64,
    parts: i64,
}

pub struct Deleted {
    pub has_deleted_text: bool,
    pub has_more: bool,
}

impl Retention {
    pub fn of(config: &RequestLog) -> Self {
        Self { period: config.retention(), max_bytes: config.max_size_mb << 20 }
    }

    /// A clock that jumps ahead for a moment must not expire the whole log.
    pub fn expired_before(self) -> i64 {
        let tomorrow = earliest_today().tomorrow().ok();
        let midnight = tomorrow.and_then(|day| TimeZone::UTC.to_timestamp(day.into()).ok());
        let now = midnight.map_or(i64::MAX, |time| time.as_microsecond()).min(now());
        now - self.period.as_micros() as i64
    }

    /// How long something may stay past its time, because it is stored with newer things.
    pub fn slack(self) -> i64 {
        (self.period / 24).min(MAX_SLACK).as_micros() as i64
    }

    pub fn sweep_interval(self) -> Duration {
        (self.period / 24).min(MAX_SWEEP_INTERVAL)
    }

    /// `new_bytes` have been stored since this gateway last counted.
    pub fn begin_sweep(self, tx: &Transaction, mut new_bytes: u64) -> Result<Cutoff> {
        let stale = "SELECT id FROM request_tail WHERE id < $1 LIMIT 1";
        if tx.query_row(stale, &values![batches::first_id(now() - self.slack())])?.is_some() {
            new_bytes += batches::seal(tx, Vec::new(), self.slack())?;
        }
        if new_bytes > 0 {
            count(tx, new_bytes)?;
        }
        let (expired, overflowed) = (self.expired_before(), self.overflowed_before(tx)?);
        Ok(Cutoff {
            requests: expired.max(overflowed),
            parts: (expired - self.slack()).max(overflowed),
        })
    }

    /// The time after which no more than `max_bytes` were stored.
    fn overflowed_before(self, tx: &Transaction) -> Result<i64> {
        let total = "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM request_sizes";
        if tx.query_row(total, &[])?.map_or(Ok(0), |row| row.get::<u64>(0))? <= self.max_bytes {
            return Ok(0);
        }
        let sql = "SELECT stored + 1 FROM (
                SELECT stored, sum(bytes) OVER (ORDER BY stored DESC) AS since FROM request_sizes
            ) AS sizes WHERE since > $1 ORDER BY stored DESC LIMIT 1";
        tx.query_row(sql, &values![self.max_bytes])?.map_or(Ok(0), |row| row.get(0))
    }
}

/// Notes that this many bytes have been stored. Adding up such notes is quick, where measuring the
/// tables would read them all.
pub fn count(tx: &Transaction, bytes: u64) -> Result<()> {
    tx.insert("request_sizes", &[values![now(), bytes]], "").map(drop)
}

impl Cutoff {
    pub fn delete_some(self, tx: &Transaction) -> Result<Deleted> {
        tx.lock()?;
        let batches =
            batches::delete_below(tx, batches::first_id(self.requests), BATCHES_PER_STEP)?;
        // The time is checked twice, because another gateway may renew a part meanwhile.
        let delete = |table: &str, key: &str, time: &str, cutoff: i64| {
            let sql = format!(
                "DELETE FROM {table} WHERE {time} < $1 AND {key} IN (
                    SELECT {key} FROM {table} WHERE {time} < $1 ORDER BY {time} LIMIT $2
                )"
            );
            tx.execute(&sql, &values![cutoff, ROWS_PER_STEP])
        };
        let captures = delete("request_captures", "id", "stored", self.requests)?;
        let parts = delete("request_parts", "hash", "used", self.parts)?;
        let has_more = batches == BATCHES_PER_STEP || captures.max(parts) == ROWS_PER_STEP;
        if !has_more {
            tx.execute("DELETE FROM request_sizes WHERE stored < $1", &values![self.requests])?;
        }
        Ok(Deleted { has_deleted_text: captures + parts > 0, has_more })
    }
}
