//! One pass over JSON text that checks it, limits its depth and finds a container's children.

use std::ops::Range;

use sonic_simd::{Mask, Simd, u8x64};

use super::Malformed;
use super::quotes::{Block, string_end};

const MAX_DEPTH: usize = 256;
/// Nearly every request has its list of messages read, so the pass notes what is in the lists
/// one level down, until it has this many elements.
const MAX_NOTED_ELEMENTS: usize = 4096;

#[derive(Clone)]
pub struct Child {
    /// The quoted key; empty for an element of an array.
    pub key: Range<usize>,
    pub value: Range<usize>,
}

struct Scanner<'a> {
    json: &'a [u8],
    position: usize,
    found: Found,
    elements_noted: usize,
}

#[derive(Default)]
pub struct Found {
    pub children: Vec<Child>,
    /// The elements of children that are lists, by where each list starts.
    pub lists: Vec<(usize, Vec<Child>)>,
}

/// Checks that `range` holds one array or object and nothing else, and returns its children.
pub fn children(text: &str, range: Range<usize>) -> Result<Found, Malformed> {
    let mut scanner = Scanner {
        json: &text.as_bytes()[..range.end],
        position: range.start,
        found: Found::default(),
        elements_noted: 0,
    };
    if !matches!(scanner.peek(), Some(b'[' | b'{')) {
        return Err(Malformed("is not a JSON object".to_owned()));
    }
    let problem = match scanner.container(1) {
        Ok(()) if scanner.peek().is_none() => return Ok(scanner.found),
        Ok(()) => "has more text after its JSON".to_owned(),
        Err(Stop::TooDeep) => format!("nests deeper than {MAX_DEPTH} levels"),
        Err(Stop::Expected(what)) => format!("is not valid JSON: expected {what}"),
    };
    Err(Malformed(format!("{problem}, at byte {}", scanner.position)))
}

enum Stop {
    TooDeep,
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

    fn container(&mut self, depth: usize) -> Result<(), Stop> {
        if depth > MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        let (opening, is_object) = (self.position, self.json[self.position] == b'{');
        let mut children = Vec::new();
        let (closing, expected) =
            if is_object { (b'}', "`,` or `}`") } else { (b']', "`,` or `]`") };
        self.position += 1;
        if self.take(closing) {
            return Ok(());
        }
        loop {
            let key = if is_object { self.key()? } else { 0..0 };
            let (first, start) = (self.peek(), self.position);
            match first {
                Some(b'"') => self.string()?,
                Some(b'[' | b'{') => self.container(depth + 1)?,
                _ => {
                    self.position +=
                        scalar_length(&self.json[start..]).ok_or(Stop::Expected("a value"))?
                }
            }
            let is_noted = depth == 2 && !is_object && self.elements_noted < MAX_NOTED_ELEMENTS;
            self.elements_noted += usize::from(is_noted);
            if depth == 1 || is_noted {
                children.push(Child { key, value: start..self.position });
            }
            if !self.take(b',') {
                if depth == 1 {
                    self.found.children = children;
                } else if is_noted {
                    self.found.lists.push((opening, children));
                }
                return self.take(closing).then_some(()).ok_or(Stop::Expected(expected));
            }
        }
    }

    fn key(&mut self) -> Result<Range<usize>, Stop> {
        if self.peek() != Some(b'"') {
            return Err(Stop::Expected("a key in double quotes"));
        }
        let start = self.position;
        self.string()?;
        let key = start..self.position;
        self.take(b':').then_some(key).ok_or(Stop::Expected("`:`"))
    }

    fn string(&mut self) -> Result<(), Stop> {
        let end = string_end(self.json, self.position, |block| is_well_spelt(self.json, block));
        self.position = end.ok_or(Stop::Expected(
            "a closed string with valid escapes and no control characters",
        ))?;
        Ok(())
    }
}

#[inline(always)]
fn is_well_spelt(json: &[u8], block: &Block) -> bool {
    let mut others = block.escaped;
    if others != 0 {
        others &= !(block.equal_to(b'n') | block.equal_to(b'"') | block.equal_to(b'\\'));
    }
    while others != 0 {
        match json.get(block.start + others.trailing_zeros() as usize..) {
            Some([b't' | b'r' | b'/' | b'b' | b'f', ..]) => {}
            Some([b'u', a, b, c, d, ..]) if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {
            }
            _ => return false,
        }
        others &= others - 1;
    }
    block.bytes.le(&u8x64::splat(0x1f)).bitmask() & block.inside == 0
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
