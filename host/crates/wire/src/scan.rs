//! One pass over JSON text that checks it, limits its depth and indexes every value.

use std::ops::Range;

use super::strings::{any_string_end, plain_string_end, unescape};

const MAX_DEPTH: usize = 256;
/// An index starts with room for a small request, and for one value in this many bytes of text.
const USUAL_VALUES: usize = 24;
const USUAL_BYTES_PER_VALUE: usize = 128;
/// A shorter string costs a plugin less to read than a reference to it would save.
const MIN_LONG_STRING_BYTES: usize = 192;

/// Why a body is not a usable JSON document, worded to follow "the body" in a message.
#[derive(Debug)]
pub struct Malformed(pub String);

/// Positions in a text, or in a list of children. Their 32 bits keep an index small.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
}

/// A member of an object or an element of an array.
#[derive(Clone, Copy)]
pub struct Child {
    /// The quoted key; empty for an element of an array.
    pub key: Span,
    /// The key is known to have no escape.
    pub is_plain: bool,
    pub value: Span,
    /// Where its own children are in [`Index::children`].
    pub children: Span,
}

#[derive(Default)]
pub struct Index {
    /// The children of all containers. Those of one container are together, and in order.
    pub children: Vec<Child>,
    /// The members, at any depth, whose values are long strings.
    pub long_strings: Vec<Child>,
    /// Whether printable ASCII is spelt as an escape somewhere, as Go spells `<`. That includes JSON
    /// within a string.
    pub hides_ascii: bool,
}

struct Scanner<'a> {
    json: &'a [u8],
    position: usize,
    index: Index,
    /// The children so far of the containers that are still open.
    open: Vec<Child>,
    values_left: usize,
}

impl Span {
    fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Checks that `range` holds one array or object and nothing else. Returns that, and its index.
pub fn index(
    text: &str,
    range: Range<usize>,
    max_values: usize,
) -> Result<(Child, Index), Malformed> {
    u32::try_from(range.end).map_err(|_| Malformed("is over 4 GiB".to_owned()))?;
    let children = Vec::with_capacity(USUAL_VALUES + range.len() / USUAL_BYTES_PER_VALUE);
    let mut scanner = Scanner {
        json: &text.as_bytes()[..range.end],
        position: range.start,
        index: Index { children, ..Index::default() },
        open: Vec::with_capacity(USUAL_VALUES),
        values_left: max_values,
    };
    if !matches!(scanner.peek(), Some(b'[' | b'{')) {
        return Err(Malformed("is not a JSON object".to_owned()));
    }
    let problem = match scanner.container::<true>(1) {
        Ok(children) if scanner.peek().is_none() => {
            let root =
                Child { key: Span::default(), is_plain: false, value: Span::new(range), children };
            return Ok((root, scanner.index));
        }
        Ok(_) => "has more text after its JSON".to_owned(),
        Err(Stop::TooDeep) => format!("nests deeper than {MAX_DEPTH} levels"),
        Err(Stop::TooMany) => format!("has more than {max_values} JSON values"),
        Err(Stop::Expected(what)) => format!("is not valid JSON: expected {what}"),
    };
    Err(Malformed(format!("{problem}, at byte {}", scanner.position)))
}

enum Stop {
    TooDeep,
    TooMany,
    Expected(&'static str),
}

impl Scanner<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.get(self.position)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.position += usize::from(is_next);
        is_next
    }

    /// With `INDEXES`, returns where the container's children are in the index.
    fn container<const INDEXES: bool>(&mut self, depth: usize) -> Result<Span, Stop> {
        if depth > MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        let (first_child, is_object) = (self.open.len(), self.json[self.position] == b'{');
        let (closing, expected) =
            if is_object { (b'}', "`,` or `}`") } else { (b']', "`,` or `]`") };
        self.position += 1;
        let mut has_more = self.peek() != Some(closing);
        while has_more {
            self.values_left = self.values_left.checked_sub(1).ok_or(Stop::TooMany)?;
            let (key, is_plain) = if is_object { self.key()? } else { (0..0, false) };
            let (first, start, mut children) = (self.peek(), self.position, Span::default());
            match first {
                Some(b'"') => _ = self.string()?,
                Some(b'[' | b'{') => children = self.container::<INDEXES>(depth + 1)?,
                _ => {
                    self.position +=
                        scalar_length(&self.json[start..]).ok_or(Stop::Expected("a value"))?
                }
            }
            if INDEXES {
                let (key, value) = (Span::new(key), Span::new(start..self.position));
                let child = Child { key, is_plain, value, children };
                self.open.push(child);
                if is_plain && first == Some(b'"') && value.range().len() >= MIN_LONG_STRING_BYTES {
                    self.index.long_strings.push(child);
                }
            }
            has_more = self.take(b',');
        }
        let start = self.index.children.len();
        if INDEXES {
            self.index.children.extend_from_slice(&self.open[first_child..]);
            self.open.truncate(first_child);
        }
        let children = Span::new(start..self.index.children.len());
        self.take(closing).then_some(children).ok_or(Stop::Expected(expected))
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(Range<usize>, bool), Stop> {
        if self.peek() != Some(b'"') {
            return Err(Stop::Expected("a key in double quotes"));
        }
        let start = self.position;
        let is_plain = self.string()?;
        let key = (start..self.position, is_plain);
        self.take(b':').then_some(key).ok_or(Stop::Expected("`:`"))
    }

    /// True if the string is known to have no escape.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, Stop> {
        let plain = plain_string_end(self.json, self.position);
        let end =
            plain.or_else(|| any_string_end(self.json, self.position, &mut self.index.hides_ascii));
        self.position = end.ok_or(Stop::Expected(
            "a closed string with valid escapes and no control characters",
        ))?;
        Ok(plain.is_some())
    }
}

/// Reads one JSON value in a single pass, in which the caller chooses the parts to look into.
/// Each method returns the text of the value that it has read, or `None` if that is not valid.
pub struct Cursor<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let scanner = Scanner {
            json: text.as_bytes(),
            position: 0,
            index: Index::default(),
            open: Vec::new(),
            values_left: usize::MAX,
        };
        Self { text, scanner }
    }

    /// Checks the next value without looking into it.
    #[inline]
    pub fn skip(&mut self) -> Option<&'a str> {
        let scanner = &mut self.scanner;
        let (first, start) = (scanner.peek()?, scanner.position);
        match first {
            b'"' => _ = scanner.string().ok()?,
            b'[' | b'{' => _ = scanner.container::<false>(1).ok()?,
            _ => scanner.position += scalar_length(&scanner.json[start..])?,
        }
        self.text.get(start..scanner.position)
    }

    /// Reads the next value, and calls `child` to read each of its members or elements. `child`
    /// gets the member's name, which is empty for an element.
    #[inline]
    pub fn enter(
        &mut self,
        mut child: impl FnMut(&mut Self, &str) -> Option<()>,
    ) -> Option<&'a str> {
        let closing = match self.scanner.peek()? {
            b'{' => b'}',
            b'[' => b']',
            _ => return self.skip(),
        };
        let start = self.scanner.position;
        self.scanner.position += 1;
        let mut has_more = self.scanner.peek()? != closing;
        while has_more {
            match closing {
                b']' => child(self, "")?,
                _ => match self.scanner.key().ok()? {
                    (key, true) => child(self, self.text.get(key.start + 1..key.end - 1)?)?,
                    (key, false) => child(self, &unescape(self.text.get(key)?)?)?,
                },
            }
            has_more = self.scanner.take(b',');
        }
        self.scanner.take(closing).then(|| &self.text[start..self.scanner.position])
    }

    /// Whether only white space is left.
    pub fn is_at_end(&mut self) -> bool {
        self.scanner.peek().is_none()
    }
}

/// The length of the number, `true`, `false` or `null` that `json` starts with.
fn scalar_length(json: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        let count = json.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let mut end = match json {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => return Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some(5),
        [b'0', ..] => 1,
        [b'-', b'0', ..] => 2,
        [b'-', ..] => digits(1)?,
        _ => digits(0)?,
    };
    if json.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    match json[end..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(end + 2),
        [b'e' | b'E', ..] => digits(end + 1),
        _ => Some(end),
    }
}
