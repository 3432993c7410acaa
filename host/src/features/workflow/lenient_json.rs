//! Finding the JSON in what a model wrote.

use serde_json::{Deserializer, Value};

/// A failed reading may have covered the rest of the text, so only this many are tried.
const MAX_FALSE_STARTS: usize = 32;

/// The JSON that `text` is, or has in a code fence, or has among its words.
pub fn find(text: &str) -> Option<Value> {
    let thought =
        text.trim_start().strip_prefix("<think>").and_then(|it| it.split_once("</think>"));
    let text = thought.map_or(text, |(_, answer)| answer);
    whole_or_fenced(text).or_else(|| among_words(text))
}

pub fn whole(text: &str) -> Option<Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

pub fn whole_or_fenced(text: &str) -> Option<Value> {
    whole(text).or_else(|| {
        text.match_indices("```").take(MAX_FALSE_STARTS).step_by(2).find_map(|(at, fence)| {
            let is_label = |c: char| c == '`' || c.is_ascii_alphabetic();
            let fenced = text[at + fence.len()..].trim_start_matches(is_label);
            let mut values = Deserializer::from_str(fenced).into_iter();
            let value = values.next()?.ok()?;
            fenced[values.byte_offset()..].trim_start().starts_with("```").then_some(value)
        })
    })
}

/// The longest object or list. A part of one that is broken or cut short never stands in for it.
fn among_words(text: &str) -> Option<Value> {
    let (mut from, mut false_starts, mut longest) = (0, 0, (0, None));
    while let Some(start) = text[from..].find(['{', '[']).map(|at| from + at) {
        from = start + 1;
        if !may_open(&text[..start], &text[start..]) {
            continue;
        }
        match bracketed(&text[start..]) {
            Some((length, json)) => {
                from = start + length;
                if length > longest.0 {
                    longest = whole(&json).map_or(longest, |value| (length, Some(value)));
                }
            }
            None => {
                false_starts += 1;
                let is_cut = text[from..].trim_start().starts_with(['"', '{', '[']);
                if is_cut || false_starts == MAX_FALSE_STARTS {
                    return None;
                }
            }
        }
    }
    longest.1
}

/// Rules out the brackets of prose: `list[0]`, `[1]`, `[ ]`, `[a link]` and `{name}`.
fn may_open(before: &str, rest: &str) -> bool {
    let inside = rest[1..].trim_start();
    if rest.starts_with('{') {
        let after_name = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        return inside.starts_with(['"', '\'', '}', '/']) || after_name.starts_with(':');
    }
    let is_index = before.ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
    let is_mark = inside.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(']');
    let is_list = inside.starts_with(|c: char| "\"'{[-".contains(c) || c.is_ascii_digit());
    !is_index && (rest.starts_with("[]") || (is_list && !is_mark))
}

/// The length of `text` up to the bracket that closes its first, and that part as JSON: without
/// comments and trailing commas, and with the line breaks in its strings escaped.
fn bracketed(text: &str) -> Option<(usize, String)> {
    let (mut json, mut depth, mut is_quoted) = (String::new(), 0_usize, false);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (is_quoted, character) {
            (true, '\\') => json.extend([character, characters.next()?.1]),
            (true, '\n' | '\r' | '\t') => json.extend(character.escape_default()),
            (false, '/') if text[at..].starts_with("//") => {
                characters.find(|(_, character)| *character == '\n')?;
            }
            (false, '}' | ']') => {
                json.truncate(json.trim_end().trim_end_matches(',').len());
                json.push(character);
                depth -= 1;
                if depth == 0 {
                    return Some((at + 1, json));
                }
            }
            _ => {
                depth += usize::from(!is_quoted && matches!(character, '{' | '['));
                is_quoted ^= character == '"';
                json.push(character);
            }
        }
    }
    None
}
