//! The days and months that budgets and the ledger count by, in UTC.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::config::Period;

pub fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

impl Period {
    pub const ALL: [Self; 2] = [Self::Day, Self::Month];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// The first day of the period that holds `day`.
    pub fn start(self, day: Date) -> Date {
        match self {
            Self::Day => day,
            Self::Month => day.first_of_month(),
        }
    }

    /// The first day of the period after the one that holds `day`.
    pub fn next_start(self, day: Date) -> Date {
        let last = match self {
            Self::Day => day,
            Self::Month => day.last_of_month(),
        };
        last.tomorrow().unwrap_or(last)
    }
}

pub fn time_until(day: Date) -> Duration {
    let now = TimeZone::UTC.to_datetime(Timestamp::now());
    now.duration_until(day.into()).try_into().unwrap_or_default()
}
