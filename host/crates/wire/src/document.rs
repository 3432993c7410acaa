//! A JSON body that is checked and indexed in one pass, and then read as slices.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use smallvec::SmallVec;

use super::scan::{self, Child, Index, Malformed};
use super::{range_in, unescape};

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// A JSON object or array.
pub struct Document {
    /// Always valid UTF-8.
    body: Bytes,
    root: Child,
    pub(super) index: Index,
    /// Finds the references in this document's skeleton.
    pub(super) references: OnceLock<Box<Finder<'static>>>,
}

/// A value in a [`Document`].
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    raw: &'a str,
    children: &'a [Child],
}

impl Document {
    pub fn parse(body: Bytes) -> Result<Self, Malformed> {
        Self::parse_at_most(body, usize::MAX)
    }

    /// Limits the number of values, because indexing one takes tens of bytes however short it is.
    pub fn parse_at_most(body: Bytes, max_values: usize) -> Result<Self, Malformed> {
        simdutf8::basic::from_utf8(&body).map_err(|_| Malformed("is not UTF-8".to_owned()))?;
        Self::of_utf8(body, max_values)
    }

    pub fn parse_text(text: String) -> Result<Self, Malformed> {
        Self::of_utf8(text.into(), usize::MAX)
    }

    fn of_utf8(body: Bytes, max_values: usize) -> Result<Self, Malformed> {
        // SAFETY: one caller has validated the bytes, and the other took them from a `String`.
        let text = unsafe { str::from_utf8_unchecked(&body) };
        let root = text.trim_start_matches('\u{feff}').trim_matches(WHITESPACE);
        let (root, index) = scan::index(text, range_in(text, root), max_values)?;
        Ok(Self { body, root, index, references: OnceLock::new() })
    }

    /// Whether printable ASCII is spelt as an escape somewhere, so that a search could miss it.
    pub fn hides_ascii(&self) -> bool {
        self.index.hides_ascii
    }

    /// Replaces the body with a copy, which releases the buffer that it shared. Returns the copy.
    pub fn copy_body(&mut self) -> Bytes {
        self.body = Bytes::copy_from_slice(&self.body);
        self.body.clone()
    }

    pub(super) fn text(&self) -> &str {
        // SAFETY: `of_utf8` makes every document, and its bytes never change. Validating them again
        // would cost a pass over the body for each value that is read.
        unsafe { str::from_utf8_unchecked(&self.body) }
    }

    pub fn root(&self) -> Node<'_> {
        self.node(&self.root)
    }

    /// A member of the root.
    pub fn get(&self, key: &str) -> Option<Node<'_>> {
        self.member(self.top(), key)
    }

    /// The names of the root's members.
    pub fn names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.top().iter().filter_map(|child| self.name(child))
    }

    /// The value at an RFC 6901 pointer, in which a negative index counts from the end.
    pub fn pointer(&self, pointer: &str) -> Option<Node<'_>> {
        steps(pointer)?.try_fold(self.root(), |node, step| match node.is_array() {
            true => node.at(index(&step)?),
            false => node.get(&step),
        })
    }

    /// If the root repeats a member, its text with only the last of each.
    pub fn without_repeats(&self) -> Option<String> {
        // Names that differ in length or in their last letter cannot be repeats. That settles
        // nearly every request without sorting.
        let mut seen = [0_u32; 32];
        let is_new = |child: &Child| {
            let Some(last) = child.is_plain.then(|| self.body[child.key.range().end - 2]) else {
                return false;
            };
            let (endings, ending) = (&mut seen[child.key.range().len() % 32], 1 << (last % 32));
            std::mem::replace(endings, *endings | ending) & ending == 0
        };
        if self.top().iter().all(is_new) {
            return None;
        }
        let named = self.top().iter().rev().filter_map(|child| Some((self.name(child)?, child)));
        let mut kept: SmallVec<[_; 16]> = named.collect();
        let count = kept.len();
        kept.sort_by(|(a, _), (b, _)| a.cmp(b));
        kept.dedup_by(|(a, _), (b, _)| a == b);
        (kept.len() < count).then(|| {
            kept.sort_by_key(|(_, child)| child.key.range().start);
            let members = kept
                .iter()
                .map(|(_, child)| &self.text()[child.key.range().start..child.value.range().end]);
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        })
    }

    fn top(&self) -> &[Child] {
        &self.index.children[self.root.children.range()]
    }

    /// Of repeated members the last counts, as in most JSON parsers.
    fn member(&self, members: &[Child], key: &str) -> Option<Node<'_>> {
        let named = |child: &&Child| {
            // Escapes only make a name's spelling longer.
            let extra = child.key.range().len().checked_sub(key.len() + 2);
            extra.is_some_and(|extra| extra == 0 || !child.is_plain)
                && self.name(child).as_deref() == Some(key)
        };
        members.iter().rev().find(named).map(|child| self.node(child))
    }

    #[inline]
    fn name(&self, child: &Child) -> Option<Cow<'_, str>> {
        let quoted = &self.text()[child.key.range()];
        match child.is_plain {
            true => Some(quoted[1..quoted.len() - 1].into()),
            false => unescape(quoted),
        }
    }

    fn node(&self, child: &Child) -> Node<'_> {
        let children = &self.index.children[child.children.range()];
        Node { document: self, raw: &self.text()[child.value.range()], children }
    }
}

impl<'a> Node<'a> {
    /// The JSON text.
    pub fn raw(self) -> &'a str {
        self.raw
    }

    /// The JSON text, sharing the document's buffer.
    pub fn bytes(self) -> Bytes {
        self.document.body.slice(range_in(self.document.text(), self.raw))
    }

    pub fn is_array(self) -> bool {
        self.raw.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.raw.starts_with('{')
    }

    pub fn is_null(self) -> bool {
        self.raw == "null"
    }

    pub fn is_true(self) -> bool {
        self.raw == "true"
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        unescape(self.raw)
    }

    pub fn as_f64(self) -> Option<f64> {
        self.raw.parse().ok()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.document.member(self.children, key)
    }

    /// A negative index counts from the end.
    pub fn at(self, index: isize) -> Option<Self> {
        let position = if index < 0 { self.children.len() } else { 0 }.checked_add_signed(index)?;
        self.children.get(position).map(|child| self.document.node(child))
    }

    /// The number of elements or members; none for a scalar.
    pub fn count(self) -> Option<usize> {
        (self.is_array() || self.is_object()).then_some(self.children.len())
    }

    /// Each child with its quoted key, which is empty in an array. A scalar has none.
    pub fn entries(self) -> impl DoubleEndedIterator<Item = (&'a str, Self)> {
        let Self { document, children, .. } = self;
        children.iter().map(|child| (&document.text()[child.key.range()], document.node(child)))
    }

    pub fn values(self) -> impl DoubleEndedIterator<Item = Self> {
        self.children.iter().map(|child| self.document.node(child))
    }
}

/// The unescaped steps of an RFC 6901 pointer.
pub(super) fn steps(pointer: &str) -> Option<impl Iterator<Item = Cow<'_, str>>> {
    let mut steps = pointer.split('/');
    steps.next()?.is_empty().then(|| {
        steps.map(|step| match step.contains('~') {
            true => Cow::Owned(step.replace("~1", "/").replace("~0", "~")),
            false => Cow::Borrowed(step),
        })
    })
}

/// A step as a position in an array. Each has one spelling: no `+`, and no leading zero.
pub(super) fn index(step: &str) -> Option<isize> {
    let is_plain = step == "0" || !step.trim_start_matches('-').starts_with(['0', '+']);
    step.parse().ok().filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<Document, Malformed> {
        Document::parse(Bytes::copy_from_slice(json.as_bytes()))
    }

    #[test]
    fn pointers_find_values_however_they_are_spelt() {
        let document =
            parse("\u{feff} { \"a\\/b\" : [ 1 , {\"\\u0063\":\"x\"} ],\"n\":1,\"n\":2 }\r\n")
                .unwrap();
        let raw = |pointer| document.pointer(pointer).map(Node::raw);
        assert_eq!(raw("/a~1b/-1/c"), Some("\"x\""));
        assert_eq!(raw("/a~1b/0"), Some("1"));
        assert_eq!(raw("/n"), Some("2"));
        assert_eq!([raw("/a~1b/2"), raw("/a~1b/-3"), raw("/n/0"), raw("n")], [None; 4]);
    }

    #[test]
    fn broken_json_is_refused() {
        for json in [
            "",
            "1",
            "{",
            "{}x",
            "{}{}",
            "{\"a\":1,}",
            "{\"a\":[1}",
            "{\"a\":\"\n\"}",
            "[1]]",
            "{\"a\":01}",
        ] {
            assert!(parse(json).is_err(), "{json}");
        }
    }

    #[test]
    fn depth_is_counted_outside_strings_only() {
        let nested = |depth| format!("{}0{}", "[\"]]\",".repeat(depth), "]".repeat(depth));
        assert!(parse(&nested(256)).is_ok());
        assert!(parse(&nested(257)).is_err());
        assert!(parse(&format!("[\"{}\"]", "[".repeat(999))).is_ok());
    }
}
