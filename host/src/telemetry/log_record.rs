//! One event's fields, and the line of text or JSON that they become.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use jiff::Timestamp;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::config::{LogFormat, Scrubber};

pub(super) struct Record {
    time: Timestamp,
    level: Level,
    /// All values, end to end.
    values: String,
    fields: Vec<Entry>,
}

struct Entry {
    name: &'static str,
    end: usize,
    /// False for numbers and booleans.
    is_text: bool,
}

impl Record {
    fn new(level: Level, field_count: usize) -> Self {
        let values = String::with_capacity(field_count * 16);
        Self { time: Timestamp::now(), level, values, fields: Vec::with_capacity(field_count) }
    }

    pub(super) fn of(event: &Event<'_>) -> Self {
        let mut record = Self::new(*event.metadata().level(), event.metadata().fields().len());
        event.record(&mut record);
        record
    }

    pub(super) fn of_lost_lines(count: u64) -> Self {
        let mut record = Self::new(Level::WARN, 2);
        record.add(
            "message",
            true,
            "log lines were dropped, as the output did not take them in time",
        );
        record.add("dropped", false, count);
        record
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() + self.fields.capacity() * size_of::<Entry>()
    }

    fn add(&mut self, name: &'static str, is_text: bool, value: impl fmt::Display) {
        _ = write!(self.values, "{value}");
        self.fields.push(Entry { name, end: self.values.len(), is_text });
    }

    /// Values are scrubbed one by one and before escaping, so no secret can break the line's syntax or hide behind it.
    pub(super) fn write(&self, format: LogFormat, scrubber: &Scrubber, line: &mut Vec<u8>) {
        let (time, level) = (self.time, self.level.as_str());
        _ = match format {
            LogFormat::Text => write!(line, "{time:.3} {level:5}"),
            LogFormat::Json => write!(line, r#"{{"timestamp":"{time:.3}","level":"{level}""#),
        };
        let mut start = 0;
        for &Entry { name, end, is_text } in &self.fields {
            let value = &self.values[std::mem::replace(&mut start, end)..end];
            let value = if is_text { scrubber.scrub(value) } else { value.into() };
            let is_message = format == LogFormat::Text && name == "message";
            let (before_name, after_name) =
                if format == LogFormat::Json { (",\"", "\":") } else { (" ", "=") };
            let label = if is_message { [" ", "", ""] } else { [before_name, name, after_name] };
            label.iter().for_each(|part| line.extend_from_slice(part.as_bytes()));
            let is_word = || {
                !value.is_empty() && !value.contains(|c: char| " \"=\\".contains(c) || is_unsafe(c))
            };
            if is_message {
                escape(&value, is_unsafe, line);
            } else if !is_text || (format == LogFormat::Text && is_word()) {
                line.extend_from_slice(value.as_bytes());
            } else {
                line.push(b'"');
                escape(&value, |c| c == '"' || c == '\\' || is_unsafe(c), line);
                line.push(b'"');
            }
        }
        line.extend_from_slice(if format == LogFormat::Json { b"}\n" } else { b"\n" });
    }
}

/// Characters that end a line, drive a terminal or reorder what is shown.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Uses JSON's escapes in both formats.
fn escape(text: &str, needs_escape: impl Fn(char) -> bool, line: &mut Vec<u8>) {
    let mut copied = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| needs_escape(*c)) {
        line.extend_from_slice(&text.as_bytes()[copied..at]);
        copied = at + c.len_utf8();
        _ = match c {
            '\n' | '\r' | '\t' | '"' | '\\' => write!(line, "{}", c.escape_default()),
            _ => write!(line, "\\u{:04x}", u32::from(c)),
        };
    }
    line.extend_from_slice(&text.as_bytes()[copied..]);
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), true, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), true, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), false, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), false, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), false, value);
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.add(field.name(), false, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        // JSON has no number for NaN or infinity.
        self.add(field.name(), !value.is_finite(), value);
    }
}
