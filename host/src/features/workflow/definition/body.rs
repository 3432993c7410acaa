//! The body of a call to a service. Where the template's own text is JSON, each value is written
//! for the place where it stands, so none can end a string or add a member.

use std::cell::Cell;
use std::io;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Output, State, Value};
use serde::de::IgnoredAny;

pub const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The template's own text.
    Template,
    /// A value that is text.
    Text,
    /// A value that is one whole JSON value: a number, a list, or what `tojson` wrote.
    Json,
}

thread_local! {
    /// The engine gives [`write_value`] no other way to tell [`Pieces`] what it is writing.
    static WRITING: Cell<Origin> = const { Cell::new(Origin::Template) };
}

/// What a template has written. Text that a block captures arrives only once it is used, as a value.
#[derive(Default)]
pub struct Pieces(Vec<(Origin, String)>);

/// The formatter of a template that is rendered to [`Pieces`].
pub fn write_value(out: &mut Output, _: &mut State, value: &Value) -> Result<(), Error> {
    let (origin, text) = match value.as_str() {
        Some(json) if value.is_safe() && is_json(json) => (Origin::Json, json.to_owned()),
        Some(text) => (Origin::Text, text.to_owned()),
        // An `if` expression with no `else` writes nothing.
        None if value.kind() == ValueKind::Undefined => return Ok(()),
        None => {
            let json = serde_json::to_string(value).map_err(|_| ErrorKind::BadSerialization)?;
            (Origin::Json, json)
        }
    };
    WRITING.set(origin);
    let written = out.write_str(&text);
    WRITING.set(Origin::Template);
    Ok(written?)
}

impl io::Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (origin, text) = (WRITING.get(), str::from_utf8(bytes).map_err(io::Error::other)?);
        match self.0.last_mut() {
            Some((Origin::Template, last)) if origin == Origin::Template => last.push_str(text),
            _ => self.0.push((origin, text.to_owned())),
        }
        Ok(bytes.len())
    }

    /// The usual one would drop an empty value, which outside a string must become `""`.
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).map(drop)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pieces {
    /// The body and its media type. None if it is meant to be JSON, and is not.
    pub fn into_body(self) -> Option<(String, &'static str)> {
        let is_blank = |piece: &&(Origin, String)| piece.1.trim().is_empty();
        let mut filled = self.0.iter().filter(|piece| !is_blank(piece));
        let (first, last) = (filled.next(), filled.next_back());
        let is_meant_as_json = first.is_some_and(|(origin, start)| {
            let start = start.trim_start();
            let ends_in_quote =
                last.is_some_and(|it| it.0 == Origin::Template && it.1.trim_end().ends_with('"'));
            *origin == Origin::Template
                && match start.as_bytes() {
                    // Plain text may begin with a label, such as `[INST]`.
                    [b'[', letter, ..] if letter.is_ascii_uppercase() => false,
                    [b'{' | b'[', ..] => true,
                    [b'"', ..] => ends_in_quote,
                    _ => false,
                }
        });
        if is_meant_as_json {
            return Some((self.as_json(), JSON)).filter(|(json, _)| is_json(json));
        }
        let is_one_json_value = first.is_some_and(|(origin, text)| {
            let is_structure = || text.trim_start().starts_with(['{', '[']) && is_json(text);
            last.is_none() && (*origin == Origin::Json || is_structure())
        });
        let text = self.0.into_iter().map(|(_, text)| text).collect();
        Some((text, if is_one_json_value { JSON } else { TEXT }))
    }

    fn as_json(&self) -> String {
        // `string_start` is where the open string's content begins in `json`.
        let (mut json, mut string_start, mut is_escaped) = (String::new(), None, false);
        for (position, (origin, text)) in self.0.iter().enumerate() {
            if *origin == Origin::Template {
                for character in text.chars() {
                    match (string_start, character) {
                        (Some(_), ..' ') => json += &escaped(character.encode_utf8(&mut [0; 4])),
                        _ => json.push(character),
                    }
                    if character == '"' && !is_escaped {
                        string_start = string_start.xor(Some(json.len()));
                    }
                    is_escaped = character == '\\' && !is_escaped;
                }
                continue;
            }
            // A backslash just before a value would otherwise undo the value's first escape.
            if std::mem::take(&mut is_escaped) {
                json.push('\\');
            }
            let closes =
                |next: &(Origin, String)| next.0 == Origin::Template && next.1.starts_with('"');
            let fills_string =
                string_start == Some(json.len()) && self.0.get(position + 1).is_some_and(closes);
            let content = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            match (string_start, origin, content) {
                (None, Origin::Json, _) => json += text,
                (None, ..) => json.extend(["\"", &escaped(text), "\""]),
                // The author wrote both the quotes and `tojson`, and means one string.
                (_, Origin::Json, Some(content)) if fills_string => json += content,
                _ => json += &escaped(text),
            }
        }
        json
    }
}

/// The text as the content of a JSON string.
fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}
