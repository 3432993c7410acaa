//! Serde over JSON that the gateway has already checked. It walks arrays and objects and steps
//! over strings without looking inside them; serde_json reads the scalars that are wanted.

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer};
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Error, Result};

use super::quotes::string_end;
use super::raw::RAW_VALUE;

/// Reads valid JSON. Broken JSON gives an error or a wrong value, never a panic.
pub fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    T::deserialize(&mut Reader::new(json))
}

pub struct Reader<'a> {
    json: &'a str,
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, position: 0 }
    }

    /// The next byte that is neither white space nor a separator.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        loop {
            match *self.json.as_bytes().get(self.position).ok_or_else(cut_short)? {
                b' ' | b'\t' | b'\n' | b'\r' | b',' | b':' => self.position += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Steps over the next value, and returns its text.
    fn value(&mut self) -> Result<&'a str> {
        let first = self.peek()?;
        let (bytes, start) = (self.json.as_bytes(), self.position);
        let (mut end, mut depth) = (start, 0_usize);
        if matches!(first, b'"' | b'[' | b'{') {
            while end == start || depth > 0 {
                match bytes.get(end).ok_or_else(cut_short)? {
                    b'"' => end = string_end(bytes, end, |_| true).ok_or_else(cut_short)? - 1,
                    b'[' | b'{' => depth += 1,
                    b']' | b'}' => depth -= 1,
                    _ => {}
                }
                end += 1;
            }
        } else {
            let in_scalar = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            end += bytes[start..].iter().take_while(in_scalar).count();
        }
        self.position = end;
        self.json.get(start..end).filter(|value| !value.is_empty()).ok_or_else(cut_short)
    }

    fn next<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if matches!(self.peek()?, b']' | b'}') {
            Ok(None)
        } else {
            seed.deserialize(self).map(Some)
        }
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
            return match scalar.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(text) if !text.contains('\\') => visitor.visit_borrowed_str(text),
                _ => serde_json::Deserializer::from_str(scalar).deserialize_any(visitor),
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

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.peek()? == b'n' {
            self.value().and_then(|_| visitor.visit_none())
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name != RAW_VALUE {
            return visitor.visit_newtype_struct(self);
        }
        let slice = BorrowedStrDeserializer::new(self.value()?);
        visitor.visit_map(MapDeserializer::new(std::iter::once((name, slice))))
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        serde_json::Deserializer::from_str(self.value()?).deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.value().and_then(|_| visitor.visit_unit())
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier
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
    fn text_that_is_cut_short_is_an_error() {
        for (end, _) in JSON.trim_end().char_indices() {
            assert!(
                read::<Value>(&JSON[..end]).is_err() && read::<&RawValue>(&JSON[..end]).is_err()
            );
        }
    }
}
