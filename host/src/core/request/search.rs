//! Searching a body so that the result does not depend on how its JSON strings are spelt, or on
//! whether they hold further JSON.

mod nested;

use std::ops::Range;

use aho_corasick::AhoCorasick;
use memchr::memmem::{self, Finder};
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{Hir, HirKind};

use super::Request;
use crate::wire::{string_literals, unescape};

/// Never part of UTF-8, so no needle can match across two strings.
const BETWEEN_STRINGS: u8 = 0xff;
/// Checking needles one by one beats unescaping the body only while they are few.
const MAX_PREFILTER_NEEDLES: usize = 8;
/// Limits on a regex's automaton and on its search cache. The library does not tell a regex's
/// size, so it is taken to be that of the first class that it fits.
const SIZE_CLASSES: [(usize, usize); 4] =
    [(32 << 10, 128 << 10), (128 << 10, 512 << 10), (1 << 20, 2 << 20), (10 << 20, 2 << 20)];
/// About what a needle's byte takes in an index.
const BYTES_PER_INDEXED_BYTE: usize = 32;

pub struct Pattern {
    /// An upper estimate of its memory, with one thread's search cache.
    pub bytes: usize,
    /// The most work that one byte of text can cause.
    pub steps_per_byte: usize,
    /// None for a literal, which is its own only needle.
    regex: Option<Regex>,
    /// Every match contains one of these; none if that cannot be said.
    needles: Option<Vec<Finder<'static>>>,
    /// The needles hold nothing that JSON writers escape by choice or by need.
    plain: bool,
}

impl Pattern {
    pub fn literal(text: &str) -> Self {
        Self::new(None, Some(vec![text.as_bytes()]))
    }

    pub fn regex(source: &str) -> Result<Self, String> {
        let (regex, regex_bytes) = compile(source).map_err(|error| error.to_string())?;
        let syntax = regex_syntax::parse(source).map_err(|error| error.to_string())?;
        let ends = [ExtractKind::Prefix, ExtractKind::Suffix]
            .map(|end| Extractor::new().kind(end).extract(&syntax));
        let best = ends
            .iter()
            .filter(|end| end.min_literal_len() > Some(0))
            .max_by_key(|end| end.min_literal_len());
        let needles = best
            .and_then(|end| end.literals())
            .map(|all| all.iter().map(|one| one.as_bytes()).collect());
        let pattern = Self::new(Some(regex), needles);
        let steps_per_byte = positions(&syntax).max(1);
        Ok(Self { bytes: pattern.bytes + regex_bytes, steps_per_byte, ..pattern })
    }

    fn new(regex: Option<Regex>, needles: Option<Vec<&[u8]>>) -> Self {
        let plain = needles.iter().flatten().all(|needle| is_plain(needle));
        let size = |needle: &&[u8]| size_of::<Finder>() + needle.len() * BYTES_PER_INDEXED_BYTE;
        let bytes = size_of::<Self>() + needles.iter().flatten().map(size).sum::<usize>();
        let needles = needles
            .map(|all| all.into_iter().map(|needle| Finder::new(needle).into_owned()).collect());
        Self { bytes, steps_per_byte: 1, regex, needles, plain }
    }

    /// How many searches for text it takes without an index.
    pub fn needles(&self) -> usize {
        self.needles.as_ref().map_or(0, Vec::len)
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.regex.as_ref().map_or_else(|| self.has_needle(text), |regex| regex.is_match(text))
    }

    /// Where each match, or the first of its named groups that took part, starts and ends. It
    /// stops once `is_wanted` is false, since finding every match can take quadratic time.
    pub fn find_all(&self, text: &[u8], is_wanted: impl Fn() -> bool) -> Vec<(u32, u32)> {
        let found: Box<dyn Iterator<Item = Range<usize>>> = match &self.regex {
            Some(regex) if regex.capture_names().flatten().next().is_none() => {
                Box::new(regex.find_iter(text).map(|found| found.range()))
            }
            Some(regex) => Box::new(regex.captures_iter(text).filter_map(move |groups| {
                let mut named = regex.capture_names().flatten().filter_map(|it| groups.name(it));
                Some(named.next().or(groups.get(0))?.range())
            })),
            None => Box::new(self.needles.iter().flatten().flat_map(|needle| {
                needle.find_iter(text).map(|start| start..start + needle.needle().len())
            })),
        };
        let found = found.take_while(|_| is_wanted()).filter(|range| !range.is_empty());
        found.map(|range| (range.start as u32, range.end as u32)).collect()
    }

    fn has_needle(&self, text: &[u8]) -> bool {
        self.needles.iter().flatten().any(|needle| needle.find(text).is_some())
    }
}

pub(super) fn is_plain(needle: &[u8]) -> bool {
    needle.iter().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\/".contains(byte))
}

fn compile(source: &str) -> Result<(Regex, usize), regex::Error> {
    let mut builder = RegexBuilder::new(source);
    builder.multi_line(true).crlf(true);
    let mut too_big = regex::Error::CompiledTooBig(0);
    for (automaton, cache) in SIZE_CLASSES {
        match builder.size_limit(automaton).dfa_size_limit(cache).build() {
            Err(error @ regex::Error::CompiledTooBig(_)) => too_big = error,
            // One automaton runs forwards and one backwards.
            outcome => return outcome.map(|regex| (regex, 2 * automaton + cache)),
        }
    }
    Err(too_big)
}

/// The places in a regex where a search can stand at once.
fn positions(syntax: &Hir) -> usize {
    let within = syntax.kind().subs().iter().map(positions).fold(0, usize::saturating_add);
    match syntax.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(times) => {
            within.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize)
        }
        _ => within.max(1),
    }
}

/// The needles of many patterns, so that one pass over a body rules most of them out.
pub struct PatternIndex {
    needles: AhoCorasick,
    /// The pattern of each needle.
    owners: Vec<usize>,
    /// For each pattern: whether it has no needles, and so can never be ruled out.
    unfiltered: Vec<bool>,
    plain: bool,
}

impl PatternIndex {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a Pattern> + Clone) -> Option<Self> {
        let (owners, needles): (Vec<usize>, Vec<&[u8]>) = patterns
            .clone()
            .enumerate()
            .flat_map(|(owner, pattern)| {
                pattern.needles.iter().flatten().map(move |needle| (owner, needle.needle()))
            })
            .unzip();
        Some(Self {
            needles: AhoCorasick::new(needles).ok()?,
            owners,
            unfiltered: patterns.clone().map(|pattern| pattern.needles.is_none()).collect(),
            plain: patterns.into_iter().all(|pattern| pattern.plain),
        })
    }

    /// For each pattern, whether it may match.
    pub fn candidates(&self, request: &Request) -> Vec<bool> {
        let mut possible = self.unfiltered.clone();
        for text in request.haystacks(self.plain) {
            for (count, found) in self.needles.find_overlapping_iter(text).enumerate() {
                // Needles inside one another could make this quadratic.
                if count > text.len() {
                    return vec![true; possible.len()];
                }
                possible[self.owners[found.pattern()]] = true;
            }
        }
        possible
    }
}

impl Request {
    /// Whether the pattern is in the raw body, or in any of its strings once unescaped.
    pub fn body_matches(&self, pattern: &Pattern) -> bool {
        let has_needle = || self.haystacks(pattern.plain).any(|text| pattern.has_needle(text));
        let Some(regex) = &pattern.regex else { return has_needle() };
        if pattern.needles.as_ref().is_some_and(|needles| needles.len() <= MAX_PREFILTER_NEEDLES)
            && !has_needle()
        {
            return false;
        }
        let is_in_any = |strings: &[u8]| {
            let mut start = 0;
            memchr::memchr_iter(BETWEEN_STRINGS, strings)
                .any(|end| regex.is_match(&strings[std::mem::replace(&mut start, end + 1)..end]))
        };
        regex.is_match(&self.body) || is_in_any(self.strings())
    }

    /// As `body_matches`, for text that is searched for only once.
    pub fn body_contains(&self, text: &str) -> bool {
        let (needle, mut haystacks) = (text.as_bytes(), self.haystacks(is_plain(text.as_bytes())));
        // Unescaping never lengthens a string.
        needle.len() <= self.body.len()
            && haystacks.any(|text| memmem::find(text, needle).is_some())
    }

    /// The raw body and then, unless it would show every `plain` needle, its decoded strings.
    fn haystacks(&self, plain: bool) -> impl Iterator<Item = &[u8]> {
        let decoded =
            std::iter::once_with(move || (!plain || self.hides_ascii()).then(|| self.strings()));
        std::iter::once(&*self.body).chain(decoded.flatten())
    }

    /// At any depth, an escape of printable ASCII ends in `\u0020` to `\u007e`.
    fn hides_ascii(&self) -> bool {
        let search = || {
            memmem::find_iter(&self.body, br"\u00")
                .any(|at| matches!(self.body.get(at + 4), Some(b'2'..=b'7')))
        };
        self.json
            .as_ref()
            .map_or_else(|| *self.hides_ascii.get_or_init(search), |it| it.hides_ascii())
    }

    /// Each of the body's strings, and further decodings of those that hold escapes themselves.
    fn strings(&self) -> &[u8] {
        self.unescaped.get_or_init(|| {
            let json = self.json.as_ref().map_or("", |document| document.root().raw());
            let mut strings = Vec::with_capacity(json.len());
            let mut add = |text: &[u8]| {
                strings.extend_from_slice(text);
                strings.push(BETWEEN_STRINGS);
            };
            for string in string_literals(json).filter_map(|literal| unescape(&json[literal])) {
                add(string.as_bytes());
                nested::decodings(string.as_bytes(), &mut add);
            }
            // A body that is not one JSON document, such as JSON Lines, counts as one string.
            if self.json.is_none() {
                nested::decodings(&self.body, add);
            }
            strings
        })
    }
}
