//! What a report is asked for.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use jiff::civil::Date;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum UsageBy {
    Key,
    Team,
    Model,
    Day,
    Month,
}

#[derive(Debug, Clone, Default)]
pub struct UsageQuery {
    /// The first and the last day, both included.
    pub from: Option<Date>,
    pub to: Option<Date>,
    /// With none, one row has the total.
    pub by: Vec<UsageBy>,
    pub key: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
}

impl UsageBy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Team => "team",
            Self::Model => "model",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// What a report shows for usage that has no such name.
    pub(super) fn none(self) -> String {
        format!("(no {})", self.as_str())
    }
}

impl UsageQuery {
    /// Takes only `YYYY-MM-DD`, since a time of day would be ignored.
    pub fn parse_date(text: &str) -> Result<Date, String> {
        let date = text.parse::<Date>().ok().filter(|date| date.to_string() == text);
        date.ok_or_else(|| "expected a date of the calendar, such as 2027-01-31".to_owned())
    }

    pub fn check(&self) -> Result<()> {
        if let Some((from, to)) = self.from.zip(self.to) {
            ensure!(from <= to, "the first day, {from}, is after the last, {to}");
        }
        for (position, by) in self.by.iter().enumerate() {
            ensure!(!self.by[..position].contains(by), "`{}` is grouped by twice", by.as_str());
        }
        Ok(())
    }

    /// The fields that say what a row sums over.
    pub fn headings(&self) -> Vec<&'static str> {
        match &self.by[..] {
            [_] => vec!["name"],
            several => several.iter().map(|by| by.as_str()).collect(),
        }
    }
}
