//! Finding where an upstream's error quotes the request, so that the log holds no prompt.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use regex::Regex;

use crate::wire::{range_in, string_literals, unescape};

const MARKER: &str = "[request text]";
/// The log gets this much of a reason, which also bounds the cost of the search.
const MAX_REASON_BYTES: usize = 600;
/// A reason that is found more often than this is withheld whole, which keeps the search linear.
const MAX_MATCHES: usize = 100_000;
/// A shorter text would match the request by chance.
const MIN_QUOTE_BYTES: usize = 4;
/// A run of fewer words than this could occur in a long prompt by chance.
const MIN_RUN_WORDS: usize = 4;
/// The values of these members are the API's vocabulary or the config's, and not the caller's text.
const PUBLIC_MEMBERS: [&str; 3] = [r#""model""#, r#""role""#, r#""type""#];

/// Servers set a quotation off with quotation marks, brackets or a colon, and may cut it short.
static QUOTATION_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"['"`“”‘’「」:：=()<>\[\]{}…]|\.(\s|\.|$)|\\."#).expect("a valid regex")
});

/// The words that errors are made of. A long prompt holds most of them by chance.
static VOCABULARY: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("error_words.txt").split_whitespace().collect());

/// `reason`, less everything from its first quotation of `body` to its last, and less any other
/// word of `body` that is not in the vocabulary of errors.
pub fn without_quotes(reason: &str, body: &str, is_json: bool) -> String {
    let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
    let suspects = suspects(reason);
    let Ok(finder) = AhoCorasick::new(&suspects) else { return MARKER.to_owned() };
    let texts: Box<dyn Iterator<Item = Cow<str>>> = match is_json {
        true => Box::new(private_strings(body)),
        false => Box::new(std::iter::once(body.into())),
    };
    let (mut quoted, mut matches) = (None::<Range<usize>>, 0);
    let mut unseen: HashSet<&str> = words(reason).filter(|word| !is_public(word)).collect();
    let mut borrowed = HashSet::default();
    for text in texts {
        if !unseen.is_empty() {
            borrowed.extend(words(&text).filter_map(|word| unseen.take(word)));
        }
        if text.len() < MIN_QUOTE_BYTES {
            continue;
        }
        let found =
            finder.find_overlapping_iter(&*text).map(|it| suspects[it.pattern().as_usize()]);
        // A short text may be quoted whole, with nothing to set it off.
        let whole = (text.len() <= reason.len()).then(|| reason.matches(&*text));
        for place in found.chain(whole.into_iter().flatten()).map(|it| range_in(reason, it)) {
            let before = quoted.unwrap_or(place.clone());
            quoted = Some(before.start.min(place.start)..before.end.max(place.end));
            matches += 1;
            if matches > MAX_MATCHES {
                return MARKER.to_owned();
            }
        }
    }
    let single = words(reason).filter(|it| borrowed.contains(it)).map(|it| range_in(reason, it));
    without(reason, single.chain(quoted).collect())
}

/// Puts one marker in the place of each of `cuts`, or of several that only spaces keep apart.
fn without(reason: &str, mut cuts: Vec<Range<usize>>) -> String {
    cuts.sort_by_key(|cut| cut.start);
    let (mut kept, mut end) = (String::new(), 0);
    for cut in cuts {
        let between = reason.get(end..cut.start).unwrap_or_default();
        if kept.is_empty() || !between.trim().is_empty() {
            kept.extend([between, MARKER]);
        }
        end = end.max(cut.end);
    }
    kept + &reason[end..]
}

/// Runs of letters and digits. In a script that is written without spaces, each two characters
/// count as a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |it: char| matches!(it, '\u{e00}'..='\u{109f}' | '\u{3040}'..='\u{9fff}');
    let spaced = text.split(move |it: char| !it.is_alphanumeric() || is_unspaced(it));
    let letters = (!text.is_ascii()).then(|| text.char_indices().zip(text.chars().skip(1)));
    let pairs = letters.into_iter().flatten().filter_map(move |((at, first), second)| {
        let pair = || &text[at..at + first.len_utf8() + second.len_utf8()];
        (is_unspaced(first) && is_unspaced(second)).then(pair)
    });
    spaced.filter(|word| !word.is_empty()).chain(pairs)
}

/// Statuses and positions in a list are short numbers, which say nothing of a prompt.
fn is_public(word: &str) -> bool {
    let lower = word.to_lowercase();
    let stems = ["", "s", "es", "d", "ed", "ing"].map(|ending| lower.strip_suffix(ending));
    word.len() == 1
        || (word.len() <= 3 && word.bytes().all(|it| it.is_ascii_digit()))
        || stems.into_iter().flatten().any(|stem| VOCABULARY.contains(stem))
}

/// The parts of `reason` that are quotations if the request holds them too: whatever lies between
/// such marks, runs of words, and single words that are not ordinary ones.
fn suspects(reason: &str) -> Vec<&str> {
    let is_in_word = |it: char| it.is_alphanumeric() || "-_@".contains(it);
    let words: Vec<&str> = reason.split(|it| !is_in_word(it)).filter(|it| !it.is_empty()).collect();
    let runs = words.windows(MIN_RUN_WORDS).map(|run| {
        &reason[range_in(reason, run[0]).start..range_in(reason, run[MIN_RUN_WORDS - 1]).end]
    });
    let is_unusual = |word: &&str| {
        word.len() > 14
            || (word.len() > 5 && word.bytes().skip(1).any(|it| !it.is_ascii_lowercase()))
    };
    let marked = QUOTATION_MARK.split(reason).map(str::trim);
    let all = marked.chain(runs).chain(words.iter().copied().filter(is_unusual));
    all.filter(|suspect| suspect.len() >= MIN_QUOTE_BYTES).collect()
}

/// The string values in `json` that may hold the caller's text.
fn private_strings(json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let mut is_public = false;
    string_literals(json).filter_map(move |literal| {
        let (is_name, text) = (json[literal.end..].trim_start().starts_with(':'), &json[literal]);
        let was_public =
            std::mem::replace(&mut is_public, is_name && PUBLIC_MEMBERS.contains(&text));
        if is_name || was_public { None } else { unescape(text) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotations_go_and_the_rest_of_the_reason_stays() {
        let prompt = "The plan is not public.\nWe buy Acme on Monday, code hunter42. 机密文件";
        let body = serde_json::json!({
            "model": "some-model-5", "top_k": 1,
            "messages": [{ "role": "user", "content": prompt }, { "content": "my diary" }],
        });
        for (reason, expected) in [
            ("The model `some-model-5` is not available to this user", None),
            ("Unsupported parameter: 'top_k'", None),
            ("Flagged: We buy Acme on Monday. Stop", Some("Flagged: [request text]. Stop")),
            ("Bad value 'Acme' here", Some("Bad value '[request text]' here")),
            ("Unexpected text: not public.", Some("Unexpected text: [request text].")),
            ("Bad input (plan is not...)", Some("Bad input ([request text]...)")),
            ("Bad input value=code", Some("Bad input value=[request text]")),
            ("Bad token hunter42 here", Some("Bad token [request text] here")),
            (r"Got 'public.\nWe buy' here", Some("Got '[request text]' here")),
            ("cannot read my diary today", Some("cannot read [request text] today")),
            ("内容违规：机密文件", Some("内容违规：[request text]")),
            ("内容机密违规", Some("内容[request text]违规")),
            ("cannot say buy Acme here", Some("cannot say [request text] here")),
            ("Monday is not a valid date", Some("[request text] is not a valid date")),
        ] {
            assert_eq!(without_quotes(reason, &body.to_string(), true), expected.unwrap_or(reason));
        }
        assert_eq!(without_quotes("bad 'Acme'", "q=Acme", false), "bad '[request text]'");
    }
}
