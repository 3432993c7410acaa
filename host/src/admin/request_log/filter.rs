//! The parameters of `GET /api/requests`.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::store::request_log::Query;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;
const DAY_MICROS: i64 = 86_400_000_000;
/// In milliseconds this is 1973, so a smaller number must be meant as seconds.
const MIN_MILLISECONDS: i64 = 100_000_000_000;

/// An empty parameter is the same as none, as a form sends it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    limit: Option<usize>,
    find: String,
    troubled: bool,
    key: String,
    team: String,
    owner: String,
    session: String,
    model: String,
    status: Option<u16>,
    from: String,
    to: String,
    /// The id of the last request of the previous page.
    pub before: Option<String>,
}

impl Filter {
    pub fn into_query(self) -> Result<Query, String> {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let span = |name: &str, text: &str| {
            let advice = "a date such as 2027-01-04, a time such as 2027-01-04T09:30:00Z, or Unix milliseconds";
            let span = given(text).map(|text| span_of(&text));
            span.map(|span| span.ok_or_else(|| format!("`{name}` must be {advice}."))).transpose()
        };
        let from = span("from", &self.from)?.map(|(start, _)| start);
        let to = span("to", &self.to)?.map(|(start, length)| start.saturating_add(length - 1));
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err("`from` is later than `to`.".to_owned());
        }
        Ok(Query {
            limit: self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT),
            find: given(&self.find),
            key: given(&self.key),
            team: given(&self.team),
            owner: given(&self.owner),
            session: given(&self.session),
            model: given(&self.model),
            status: self.status,
            only_troubled: self.troubled,
            from,
            to,
            ..Query::default()
        })
    }
}

/// The start and the length, in microseconds, of the day or the moment that `text` names. A time
/// with no offset is in UTC.
fn span_of(text: &str) -> Option<(i64, i64)> {
    if let Ok(number) = text.parse::<i64>() {
        let unit = if number < MIN_MILLISECONDS { 1_000_000 } else { 1000 };
        // A date without its dashes is a number too, and would be taken for a day in 1970.
        return (text.len() != "20270104".len()).then(|| (number.saturating_mul(unit), unit));
    }
    let in_utc = |time: DateTime| Some(TimeZone::UTC.to_timestamp(time).ok()?.as_microsecond());
    if !text.contains(':') {
        return Some((in_utc(text.parse::<Date>().ok()?.into())?, DAY_MICROS));
    }
    // The plus of an offset arrives as a space unless it was percent-encoded.
    let text = match text.rsplit_once(' ').filter(|(time, _)| time.contains(':')) {
        Some((time, offset)) => format!("{time}+{offset}"),
        None => text.to_owned(),
    };
    let exact = text.parse::<Timestamp>().ok().map(Timestamp::as_microsecond);
    Some((exact.or_else(|| in_utc(text.parse().ok()?))?, 1000))
}
