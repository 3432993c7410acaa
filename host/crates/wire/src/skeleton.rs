//! A document's skeleton: its text with the long strings left out, for a plugin to read.
//!
//! Nearly all of an agent's request is strings that go upstream exactly as they came. In a skeleton
//! each keeps its first few bytes, and a reference stands for the rest. A plugin moves references
//! around as text, and [`Document::expand`] puts the strings back into what it returns.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use memchr::memmem::Finder;

use super::{Document, unescape};

/// A reference is this noncharacter, the document's nonce, the string's number, and `\b`. The nonce
/// tells a reference from a client's text. The final escape shows how often the text around it has
/// been escaped or unescaped since, so that the string can be given the same spelling.
const MARK: char = '\u{fdd0}';
const KEPT_BYTES: usize = 32;
/// A plugin could repeat one reference until its output filled the memory.
const MAX_GROWTH: usize = 8;

impl Document {
    /// The text, with a reference in each long string that is the value of one of `members`.
    pub fn skeleton(&self, members: &[&str]) -> String {
        let (text, root) = (self.text(), self.root().raw());
        let (mut skeleton, mut copied) = (String::new(), super::range_in(text, root).start);
        let (end, opening) = (copied + root.len(), super::decode(self.opening().needle()));
        for (number, string) in self.index.long_strings.iter().enumerate() {
            if members.contains(&text[string.key.range()].trim_matches('"')) {
                let left_out = self.left_out(string.value.range());
                skeleton.push_str(&text[copied..left_out.start]);
                _ = write!(skeleton, r"{opening}{number}\b");
                copied = left_out.end;
            }
        }
        skeleton + &text[copied..end]
    }

    /// `text` with the strings in place of its references. None if it would be unreasonably long.
    pub fn expand<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        if self.index.long_strings.is_empty() {
            return Some(text.into());
        }
        let pieces = self.pieces(text)?;
        Some(if pieces.len() == 1 { text.into() } else { pieces.concat().into() })
    }

    /// The length of what [`Self::expand`] returns, without the copy.
    pub fn expanded_len(&self, text: &str) -> Option<usize> {
        Some(self.pieces(text)?.iter().map(|piece| piece.len()).sum())
    }

    /// Finds the mark and the nonce with which each reference begins.
    fn opening(&self) -> &Finder<'static> {
        let random = || format!("{MARK}{:016x}", fastrand::u64(..));
        self.references.get_or_init(|| Finder::new(&random()).into_owned().into())
    }

    fn pieces<'a>(&'a self, text: &'a str) -> Option<Vec<Cow<'a, str>>> {
        let opening = self.opening();
        let max_bytes = text.len() + MAX_GROWTH * self.text().len();
        let (mut pieces, mut length, mut copied) = (Vec::<Cow<str>>::new(), text.len(), 0);
        for start in opening.find_iter(text.as_bytes()) {
            let Some((string, rest)) = self.resolve(&text[start + opening.needle().len()..]) else {
                continue;
            };
            length = Some(length + string.len()).filter(|length| *length <= max_bytes)?;
            pieces.extend([text[copied..start].into(), string]);
            copied = text.len() - rest.len();
        }
        pieces.push(text[copied..].into());
        Some(pieces)
    }

    /// The string for the end of a reference, spelt as its surroundings are, and what follows.
    fn resolve<'t>(&self, reference: &'t str) -> Option<(Cow<'_, str>, &'t str)> {
        let escape = reference.trim_start_matches(|it: char| it.is_ascii_digit());
        let number: usize = reference[..reference.len() - escape.len()].parse().ok()?;
        let spelling =
            &self.text()[self.left_out(self.index.long_strings.get(number)?.value.range())];
        if let Some(rest) = escape.strip_prefix('\u{8}') {
            return Some((unescape(&format!("\"{spelling}\""))?.into_owned().into(), rest));
        }
        let letter = escape.trim_start_matches('\\');
        let rest = letter.strip_prefix('b')?;
        let escape_again = |it: &str| it.replace('\\', r"\\").replace('"', r#"\""#);
        match escape.len() - letter.len() {
            1 => Some((spelling.into(), rest)),
            2 => Some((escape_again(spelling).into(), rest)),
            4 => Some((escape_again(&escape_again(spelling)).into(), rest)),
            _ => None,
        }
    }

    /// The part of a quoted string that a reference stands for. What is kept has no escape.
    fn left_out(&self, quoted: Range<usize>) -> Range<usize> {
        let spelling = &self.text()[quoted.start + 1..quoted.end - 1];
        let start = &spelling[..spelling.floor_char_boundary(KEPT_BYTES)];
        quoted.start + 1 + start.find('\\').unwrap_or(start.len())..quoted.end - 1
    }
}
