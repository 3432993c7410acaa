//! An array or object being written. Short values become text at once, so that no tree is made and
//! dropped. Long ones are kept as they are, so that they are copied only once, however deep they lie.

use std::borrow::Cow;

use super::Json;
use super::escapes::push_quoted;

const LONG_BYTES: usize = 400;
/// Enough for most objects, and still a size that the guests' allocator hands out fast.
const FIRST_CAPACITY: usize = 224;

/// The children of a [`Json::Array`] or a [`Json::Object`].
#[derive(Debug, Clone, Default)]
pub struct Children<'a> {
    /// Each child after a comma, the first too.
    text: String,
    /// The long values, each with its place in `text`.
    long: Vec<(usize, Json<'a>)>,
    long_bytes: usize,
}

impl<'a> Children<'a> {
    #[doc(hidden)]
    pub fn with_room() -> Self {
        Self { text: String::with_capacity(FIRST_CAPACITY), long: Vec::new(), long_bytes: 0 }
    }

    /// What [`object!`](crate::object) calls. `lead` is a comma, a quoted key and a colon. Inlined,
    /// its length is known, and copying it takes no call to the runtime.
    #[doc(hidden)]
    #[inline(always)]
    pub fn push_after(&mut self, lead: &'static str, value: Json<'a>) {
        match value {
            Json::Absent => std::mem::forget(value),
            value => {
                self.text.push_str(lead);
                self.push_value(value);
            }
        }
    }

    pub(super) fn push_member(&mut self, key: &str, value: Json<'a>) {
        if !value.is_absent() {
            self.text.push(',');
            push_quoted(&mut self.text, key);
            self.push_after(":", value);
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        let offset = self.text.len();
        self.long.extend(other.long.into_iter().map(|(place, value)| (offset + place, value)));
        self.text.push_str(&other.text);
        self.long_bytes += other.long_bytes;
    }

    #[inline(never)]
    fn push_value(&mut self, value: Json<'a>) {
        let length = value.rough_length();
        if length >= LONG_BYTES {
            self.long_bytes += length;
            return self.long.push((self.text.len(), value));
        }
        value.append_to(&mut self.text);
        // Most values own nothing, and in a guest the call to find that out is not free.
        if matches!(value, Json::String(Cow::Borrowed(_)) | Json::Raw(Cow::Borrowed(_))) {
            std::mem::forget(value);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn rough_length(&self) -> usize {
        self.text.len() + self.long_bytes
    }

    pub(super) fn append_to(&self, out: &mut String, [opening, closing]: [char; 2]) {
        out.push(opening);
        let mut done = self.text.len().min(1);
        for (place, value) in &self.long {
            out.push_str(&self.text[done..*place]);
            value.append_to(out);
            done = *place;
        }
        out.push_str(&self.text[done..]);
        out.push(closing);
    }
}

/// Whether a key stands for itself between quotes.
#[doc(hidden)]
pub const fn is_plain_key(key: &str) -> bool {
    let mut rest = key.as_bytes();
    while let [b' ' | b'!' | b'#'..=b'[' | b']'.., later @ ..] = rest {
        rest = later;
    }
    rest.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object;

    #[test]
    fn long_and_short_values_come_out_in_their_places() {
        for length in [0, LONG_BYTES / 2, LONG_BYTES] {
            let text = "é\"".repeat(length / 3);
            let inner = || object! { "none": None::<u32>, "text": text.as_str(), "n": 1_u32 };
            let mut outer =
                object! { "list": vec![inner(), Json::Absent, inner()], "o": object! {} };
            outer.insert("odd \"key\"", text.as_str());
            let (Json::Object(all), Json::Object(more)) = (&mut outer, inner()) else { panic!() };
            all.append(more);

            let inner = json!({ "text": text, "n": 1 });
            let expected = json!({
                "list": [inner, inner], "o": {}, "odd \"key\"": text, "text": text, "n": 1,
            });
            assert_eq!(serde_json::from_str::<Value>(&outer.write()).unwrap(), expected);
        }
    }

    #[test]
    fn a_key_that_needs_an_escape_is_not_plain() {
        assert!(is_plain_key("$a b/é") && !["\"", "a\\", "\n"].into_iter().any(is_plain_key));
    }
}
