//! When a key stops working.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// The `format` by which the JSON Schema marks an [`Expiry`].
pub(super) const FORMAT: &str = "date-or-date-time";
pub(super) const EXPECTED: &str =
    "a date such as 2027-06-30, or a time with its offset such as 2027-06-30T18:00:00Z";

/// The first moment at which a key is refused. A date lasts to its end, in UTC.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Expiry(pub Timestamp, Option<Date>);

impl Expiry {
    pub fn has_passed(self) -> bool {
        Timestamp::now() >= self.0
    }
}

impl FromStr for Expiry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A time with no offset would also parse as a date.
        let date = text.parse::<Date>().ok().filter(|_| text.len() == "2027-06-30".len());
        let end_of = |date: Date| {
            let midnight = date.tomorrow().and_then(|next| TimeZone::UTC.to_timestamp(next.into()));
            midnight.unwrap_or(Timestamp::MAX)
        };
        let end = date.map(end_of).or_else(|| text.parse().ok());
        end.map(|end| Self(end, date)).ok_or_else(|| format!("expected {EXPECTED}"))
    }
}

/// A date is shown as it was given.
impl fmt::Display for Expiry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(last_day) => write!(out, "{last_day}"),
            None => write!(out, "{}", self.0),
        }
    }
}

impl TryFrom<String> for Expiry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for Expiry {
    fn schema_name() -> Cow<'static, str> {
        "Expiry".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": FORMAT })
    }
}
