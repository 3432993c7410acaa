//! Serde over JSON that the gateway has already checked. It walks arrays and objects and steps
//! over strings without looking inside them; serde_json reads the scalars that are wanted.

use std::borrow::Cow;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Error, Result};

use super::escapes::unescape;
use super::quotes::{Block, Lanes, WIDTH, Words, string_end};
use super::raw::RAW_VALUE;
use super::text::TEXT_OR;

/// Reads valid JSON. Broken JSON gives an error or a wrong value, never a panic.
pub fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    T::deserialize(&mut Reader::new(json))
}

pub struct Reader<'a> {
    json: &'a str,
    position: usize,
    words: Words,
}

impl<'a> Reader<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, position: 0, words: Words::NEW }
    }

    /// The next byte that is neither white space nor a separator.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        // A loop costs a guest a look at the clock, and compact JSON needs none.
        match self.json.as_bytes().get(self.position..) {
            Some(&[byte, ..]) if !is_filler(byte) => Ok(byte),
            Some(&[_, byte, ..]) if !is_filler(byte) => {
                self.position += 1;
                Ok(byte)
            }
            _ => self.peek_far(),
        }
    }

    #[inline(never)]
    fn peek_far(&mut self) -> Result<u8> {
        let rest = &self.json.as_bytes()[self.position..];
        let distance = rest.iter().position(|byte| !is_filler(*byte)).ok_or_else(cut_short)?;
        self.position += distance;
        Ok(rest[distance])
    }

    /// Steps over the next value, and returns its text.
    fn value(&mut self) -> Result<&'a str> {
        let first = self.peek()?;
        let (bytes, start) = (self.json.as_bytes(), self.position);
        let end = match first {
            b'"' => self.words.end(bytes, start).or_else(|| string_end(bytes, start)),
            b'[' | b'{' => container_end(bytes, start),
            _ => {
                let in_scalar = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                Some(start + bytes[start..].iter().take_while(in_scalar).count())
            }
        };
        self.position = end.ok_or_else(cut_short)?;
        self.json.get(start..self.position).filter(|it| !it.is_empty()).ok_or_else(cut_short)
    }

    /// Steps over the next value if it is a short string with no escape, and returns its characters.
    #[inline(always)]
    fn word(&mut self) -> Option<&'a str> {
        let start = (self.peek().ok()? == b'"').then_some(self.position)?;
        self.position = self.words.end(self.json.as_bytes(), start)?;
        self.json.get(start + 1..self.position - 1)
    }

    #[inline(always)]
    fn next<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if matches!(self.peek()?, b']' | b'}') {
            Ok(None)
        } else {
            seed.deserialize(self).map(Some)
        }
    }
}

#[inline(always)]
fn is_filler(byte: u8) -> bool {
    byte <= b' ' || byte == b',' || byte == b':'
}

/// The position after the array or object that opens at `start`.
fn container_end(json: &[u8], mut start: usize) -> Option<usize> {
    let (mut depth, mut carry, mut in_string) = (0_usize, false, false);
    loop {
        let block = <Block>::read(json, start, &mut carry)?;
        let (bytes, mut quoted) = (block.bytes, block.quotes());
        if quoted != 0 || !in_string {
            // Each bit becomes the parity of the quotes up to it.
            for shift in [1, 2, 4, 8, 16, 32] {
                quoted ^= quoted << shift;
            }
            quoted = if in_string { !quoted } else { quoted };
            in_string = quoted >> 63 == 1;
            let opening = bytes.equal_to(b'[') | bytes.equal_to(b'{');
            let mut brackets = (opening | bytes.equal_to(b']') | bytes.equal_to(b'}')) & !quoted;
            while brackets != 0 {
                let at = brackets.trailing_zeros();
                depth = if opening >> at & 1 == 1 { depth + 1 } else { depth - 1 };
                if depth == 0 {
                    return Some(start + at as usize + 1);
                }
                brackets &= brackets - 1;
            }
        }
        start += WIDTH;
    }
}

#[cold]
fn cut_short() -> Error {
    Error::custom("expected a JSON value")
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let opening = self.peek()?;
        if !matches!(opening, b'[' | b'{') {
            let scalar = self.value()?;
            let spelling = scalar.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            return match spelling.and_then(unescape) {
                Some(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
                Some(Cow::Owned(text)) => visitor.visit_string(text),
                None => serde_json::Deserializer::from_str(scalar).deserialize_any(visitor),
            };
        }
        self.position += 1;
        let value = if opening == b'[' {
            visitor.visit_seq(&mut *self)
        } else {
            visitor.visit_map(&mut *self)
        }?;
        if !matches!(self.peek()?, b']' | b'}') {
            return Err(Error::custom("too many elements"));
        }
        self.position += 1;
        Ok(value)
    }

    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.word() {
            Some(word) => visitor.visit_borrowed_str(word),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_identifier(visitor)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_identifier(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.peek()? == b'n' {
            self.value().and_then(|_| visitor.visit_none())
        } else {
            visitor.visit_some(self)
        }
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        match name {
            TEXT_OR if self.peek()? != b'"' => visitor.visit_some(self),
            TEXT_OR | RAW_VALUE => visitor.visit_borrowed_str(self.value()?),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let Some(word) = self.word() {
            return visitor.visit_enum(BorrowedStrDeserializer::new(word));
        }
        serde_json::Deserializer::from_str(self.value()?).deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.value().and_then(|_| visitor.visit_unit())
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct
    }
}

impl<'a> SeqAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed)
    }
}

impl<'a> MapAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::json::RawValue;

    const JSON: &str =
        r#" [ {"a\u0062" : [-1.5e3, true, null, {}], "]\"}":"翻\\"} , "x\ny" , 7 ] "#;

    #[test]
    fn it_agrees_with_serde_json() {
        assert_eq!(read::<Value>(JSON).unwrap(), serde_json::from_str::<Value>(JSON).unwrap());
        let slices =
            |raw: Vec<&RawValue>| raw.iter().map(|raw| raw.get().to_owned()).collect::<Vec<_>>();
        assert_eq!(slices(read(JSON).unwrap()), slices(serde_json::from_str(JSON).unwrap()));
        assert!(read::<[&RawValue; 2]>(JSON).is_err());
    }

    #[test]
    fn brackets_in_strings_end_no_container_wherever_the_blocks_fall() {
        for padding in (0..200).map(|length| "x".repeat(length)) {
            let inner = format!(r#"{{"{padding}":["]}}\\", "\"]{padding}", [[]]], "k":"[{{"}}"#);
            let json = format!("[{inner},{inner}]");
            let both: Vec<&RawValue> = read(&json).unwrap();
            assert_eq!(both.iter().map(|raw| raw.get()).collect::<Vec<_>>(), [&inner, &inner]);
        }
    }

    #[test]
    fn text_that_is_cut_short_is_an_error() {
        for (end, _) in JSON.trim_end().char_indices() {
            assert!(
                read::<Value>(&JSON[..end]).is_err() && read::<&RawValue>(&JSON[..end]).is_err()
            );
        }
    }
}
