//! Fitting tool names and call ids to a provider's limits, so that the client never notices.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Room for `_` and a 64-bit hash in hex.
const SUFFIX_LENGTH: usize = 17;

/// `name` if it is at most `max_length` letters, digits, `_` and `-`, starting with a letter or
/// `_`; otherwise a stand-in that is. The same name always gets the same stand-in, so history
/// and prompt caches stay valid across turns.
pub fn fit_identifier(name: &str, max_length: usize) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= max_length && name.chars().all(allowed) {
        return Cow::Borrowed(name);
    }
    // FNV-1a: unlike the standard hasher, it stays the same across releases.
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    let readable: String = (!starts_well)
        .then_some('_')
        .into_iter()
        .chain(name.chars().map(|c| if allowed(c) { c } else { '_' }))
        .take(max_length.saturating_sub(SUFFIX_LENGTH))
        .collect();
    Cow::Owned(format!("{readable}_{hash:016x}"))
}

/// The tool names that had to change on the way up. Keep it in the adapter's state.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ToolNames(BTreeMap<String, String>);

impl ToolNames {
    /// The name to send upstream.
    pub fn fit(&mut self, name: &str, max_length: usize) -> String {
        let fitted = fit_identifier(name, max_length);
        if fitted != name {
            self.0.insert(fitted.to_string(), name.to_owned());
        }
        fitted.into_owned()
    }

    /// The client's name for a tool that the upstream called.
    pub fn restore(&self, fitted: &str) -> String {
        self.0.get(fitted).map_or(fitted, String::as_str).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfit_names_become_distinct_legal_ones_and_come_back() {
        let mut names = ToolNames::default();
        let originals = ["a.b", "a/b", "a_b", "9lives", "读取", &"x".repeat(200), ""];
        let fitted = originals.map(|name| names.fit(name, 64));
        assert_eq!(fitted[2], "a_b");
        for (original, fitted) in originals.iter().zip(&fitted) {
            assert_eq!(fit_identifier(fitted, 64), fitted.as_str());
            assert_eq!(names.restore(fitted), *original);
        }
    }
}
