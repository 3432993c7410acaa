//! Finds the values that their own form, or the words before them, give away.

use std::ops::Range;

use agentrouter_sdk::{Part, PartKind, Pattern};
use serde::Deserialize;

use crate::clues::lines_with_clues;
use crate::formats;
use crate::private_keys::PrivateKeys;

/// A member's value is read together with the member's name if it is no longer than this.
const MAX_NAMED_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Secrets,
    Email,
    Phone,
    Card,
}

/// What a value has been found to be. Of two findings for one value, the earlier here counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A credential with too many random bits to be guessed.
    Token,
    Password,
    Email,
    Phone,
    Card,
    Custom,
}

/// A part of a request, with what has been found in it.
pub struct Text<'a> {
    pub part: &'a Part,
    pub lines_with_clues: Vec<Range<usize>>,
    pub found: Vec<(Range<usize>, Class)>,
}

pub struct Detector {
    secrets: Option<Secrets>,
    /// These are tried on all of each text.
    others: Vec<(Pattern, Class)>,
}

struct Secrets {
    tokens: Pattern,
    passwords: Pattern,
    keys: Pattern,
    harmless: Pattern,
    private_keys: PrivateKeys,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Token | Self::Password => "secrets",
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Custom => "patterns",
        }
    }
}

impl Detector {
    pub fn new(kinds: &[Kind], patterns: Vec<Pattern>) -> Result<Self, String> {
        let mut others: Vec<_> = patterns.into_iter().map(|it| (it, Class::Custom)).collect();
        let personal =
            [(Kind::Email, Class::Email), (Kind::Phone, Class::Phone), (Kind::Card, Class::Card)];
        for (_, class) in personal.into_iter().filter(|(kind, _)| kinds.contains(kind)) {
            others.push((formats::pattern("", class.name(), "")?, class));
        }
        let secrets = kinds.contains(&Kind::Secrets).then(Secrets::new).transpose()?;
        Ok(Self { secrets, others })
    }

    pub fn read<'a>(&self, parts: impl Iterator<Item = &'a Part>) -> Vec<Text<'a>> {
        let text = |part: &'a Part| Text {
            part,
            lines_with_clues: lines_with_clues(&part.text),
            found: Vec::new(),
        };
        let mut texts: Vec<Text> = parts.map(text).collect();
        // What a provider has signed, it has written itself.
        let is_read = |text: &&mut Text| text.part.kind != PartKind::SignedReasoning;
        let mut read: Vec<&mut Text> = texts.iter_mut().filter(is_read).collect();
        if let Some(secrets) = &self.secrets {
            secrets.find(&mut read);
        }
        for Text { part, found, .. } in read {
            for (pattern, class) in &self.others {
                let is_real = |range: &Range<usize>| match class {
                    Class::Card => passes_luhn(&part.text[range.clone()]),
                    _ => true,
                };
                let search = |text: &str| ranges(pattern, text).collect::<Vec<_>>();
                let ranges = match class {
                    Class::Custom => search(&part.text),
                    _ => search(&with_boundaries(&part.text)),
                };
                found.extend(ranges.into_iter().filter(is_real).map(|range| (range, *class)));
            }
        }
        texts
    }
}

impl Secrets {
    fn new() -> Result<Self, String> {
        Ok(Self {
            // A token takes the rest of its word, so that no word is searched more than once.
            tokens: formats::pattern(r"\b", "tokens", "{URL}*")?,
            passwords: formats::pattern("", "passwords", "")?,
            keys: formats::pattern("", "keys", "")?,
            harmless: formats::pattern(r"\A", "harmless", r"\z")?,
            private_keys: PrivateKeys::new(),
        })
    }

    fn find(&self, texts: &mut [&mut Text]) {
        // All the lines are searched at once. Each is noted with its start in `joined`, its text's
        // position, and its range in that text.
        let (mut joined, mut lines) = (String::new(), Vec::new());
        for (position, text) in texts.iter_mut().enumerate() {
            let Part { name, text: whole, .. } = text.part;
            let is_named = !name.is_empty() && whole.len() <= MAX_NAMED_BYTES;
            let labelled = is_named.then(|| (format!("{name}: "), 0..whole.len()));
            let plain = text.lines_with_clues.iter().map(|line| (String::new(), line.clone()));
            for (label, line) in plain.chain(labelled) {
                joined.push_str(&label);
                lines.push((joined.len(), position, line.clone()));
                joined.extend([&whole[line], "\n"]);
            }
            let key_lines = self.private_keys.find(whole).into_iter();
            text.found.extend(key_lines.map(|line| (line, Class::Password)));
        }
        if joined.is_empty() {
            return;
        }
        let searched = with_boundaries(&joined);
        let value = |range: &Range<usize>| &joined[range.clone()];
        let is_real = |range: &Range<usize>| !self.harmless.is_match(value(range));
        let keys = ranges(&self.keys, &searched).filter(|range| is_mixed(value(range)));
        let passwords = ranges(&self.passwords, &searched).chain(keys).filter(is_real);
        // The keys in AWS's manuals are copied into much code, and all end alike.
        let is_token = |range: &Range<usize>| {
            !value(range).ends_with("EXAMPLE") && !is_inside_base64(&searched[..range.start])
        };
        let tokens = ranges(&self.tokens, &searched).filter(is_token);
        let tokens = tokens.map(|range| (range, Class::Token));
        for (range, class) in tokens.chain(passwords.map(|range| (range, Class::Password))) {
            let before = lines.partition_point(|(start, ..)| *start <= range.start);
            // A match may lie in a member's name, which is a part of its own if it could be data.
            if let Some((start, position, line)) = lines[..before].last()
                && range.end - start <= line.len()
            {
                let own = line.start + range.start - start..line.start + range.end - start;
                texts[*position].found.push((own, class));
            }
        }
    }
}

fn ranges(pattern: &Pattern, text: &str) -> impl Iterator<Item = Range<usize>> + use<> {
    pattern.find_all(text).into_iter().map(|(start, end)| start as usize..end as usize)
}

/// A text of the same length in which `\n`, `\r` and `\t` are white space. Tools often return JSON,
/// where the `n` would otherwise join the word after it.
fn with_boundaries(text: &str) -> String {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if matches!(text.as_bytes().get(at + 1), Some(b'n' | b'r' | b't')) {
            out.extend([&text[done..at], "\x0b\x0b"]);
            done = at + 2;
        }
    }
    out + &text[done..]
}

/// A word can begin after any slash or plus in base64, and a long blob has every prefix by chance.
/// A path is seldom this long without a dot, a dash or an underscore.
fn is_inside_base64(before: &str) -> bool {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    before.as_bytes().last_chunk::<128>().is_some_and(|bytes| bytes.iter().all(is_base64))
}

/// Whether a value has letters and digits in turn, as generated ones do and names rarely do.
fn is_mixed(value: &str) -> bool {
    let turns = value.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    turns.count() >= if value.len() < 16 { 1 } else { 2 }
}

fn passes_luhn(number: &str) -> bool {
    let digits =
        number.chars().rev().filter_map(|digit| digit.to_digit(10)).zip([1, 2].iter().cycle());
    let sum: u32 = digits.map(|(digit, factor)| digit * factor).map(|it| it / 10 + it % 10).sum();
    sum.is_multiple_of(10)
}
