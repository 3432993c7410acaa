//! A report for a spreadsheet.

use anyhow::Result;

use super::query::UsageQuery;
use super::report::UsageRow;

const FIGURES: [&str; 15] = [
    "requests",
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "cost_usd",
    "estimated_requests",
    "estimated_input_tokens",
    "estimated_output_tokens",
    "estimated_cost_usd",
    "unpriced_requests",
    "cache_write_tokens",
    "saved_usd",
    "missed_usd",
    "keep_warm_requests",
    "keep_warm_usd",
];

impl UsageQuery {
    /// The rows under a line of headings, with no line break at the end.
    pub fn csv(&self, rows: &[UsageRow]) -> Result<String> {
        let mut text = [&self.headings()[..], &FIGURES].concat().join(",");
        for row in rows {
            let fields = serde_json::to_value(row)?;
            let figure = |name| fields[name].as_f64().map(|it| it.to_string()).unwrap_or_default();
            let names = row.names.iter().map(|(_, name)| text_cell(name));
            text += "\n";
            text += &Vec::from_iter(names.chain(FIGURES.map(figure))).join(",");
        }
        Ok(text)
    }
}

fn text_cell(name: &str) -> String {
    // A spreadsheet would run a cell that starts with one of these as a formula.
    let is_formula = name.starts_with(['\t', '\r', '\n'])
        || name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guard = if is_formula { "'" } else { "" };
    match name.contains([',', ';', '"', '\t', '\r', '\n']) {
        true => format!("\"{guard}{}\"", name.replace('"', "\"\"")),
        false => format!("{guard}{name}"),
    }
}
