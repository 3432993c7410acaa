//! Editing a document so that everything but the named values keeps its bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::document::{index, steps};
use super::escapes::{SLACK, push_quoted};
use super::{Document, Node, checked_string_end, unescape};

/// Deeper than any document, so that a long pointer cannot exhaust the stack.
const MAX_STEPS: usize = 257;

enum Change<'a> {
    /// New JSON text, or none to remove the value.
    Replace(Option<&'a str>),
    Within(Changes<'a>),
}

type Changes<'a> = BTreeMap<Cow<'a, str>, Change<'a>>;

/// Applies edits, each a pointer with its new JSON text, or with none to remove the value.
/// The error says what is wrong with an edit.
pub fn splice<'a>(
    document: &Document,
    edits: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Result<String, String> {
    let mut changes = Changes::new();
    let mut size = document.root().raw().len() + SLACK;
    for (pointer, value) in edits {
        if value.is_some_and(|value| !is_json(value)) {
            return Err(format!("the value for `{pointer}` is not JSON"));
        }
        size += pointer.len() + value.map_or(0, str::len) + r#","":"#.len();
        add(&mut changes, pointer, value)
            .ok_or_else(|| format!("`{pointer}` is not a usable pointer"))?;
    }
    let mut out = String::with_capacity(size);
    write(document.root(), &changes, &mut out)?;
    Ok(out)
}

fn is_json(text: &str) -> bool {
    let is_string =
        text.starts_with('"') && checked_string_end(text.as_bytes(), 0) == Some(text.len());
    is_string || serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn add<'a>(mut changes: &mut Changes<'a>, pointer: &'a str, value: Option<&'a str>) -> Option<()> {
    let mut steps = steps(pointer)?;
    let mut last = steps.next()?;
    for (depth, step) in steps.enumerate() {
        let parent = changes.entry(std::mem::replace(&mut last, step));
        match parent.or_insert_with(|| Change::Within(Changes::new())) {
            Change::Within(inner) if depth < MAX_STEPS => changes = inner,
            _ => return None,
        }
    }
    let overlaps = matches!(changes.insert(last, Change::Replace(value)), Some(Change::Within(_)));
    (!overlaps).then_some(())
}

fn write(container: Node, changes: &Changes, out: &mut String) -> Result<(), String> {
    if container.count().is_none() {
        return Err("a pointer leads through a value that has no children".to_owned());
    }
    let (open, close) = if container.is_array() { ('[', ']') } else { ('{', '}') };
    out.push(open);
    let start = out.len();
    let begin_child = |out: &mut String, key: &str| {
        if out.len() > start {
            out.push(',');
        }
        if !key.is_empty() {
            out.extend([key, ":"]);
        }
    };
    // Of repeated members only the last counts, and the earlier ones may have any other shape.
    let mut entered = BTreeMap::new();
    for (position, (key, value)) in container.entries().enumerate() {
        let step = unescape(key).unwrap_or_else(|| position.to_string().into());
        let change = changes.get(&*step);
        if matches!(change, Some(Change::Within(_))) && container.is_object() {
            let last = *entered.entry(step).or_insert_with_key(|step| container.get(step));
            if last.is_some_and(|last| !std::ptr::eq(last.raw(), value.raw())) {
                continue;
            }
        }
        if !matches!(change, Some(Change::Replace(None))) {
            begin_child(out, key);
        }
        match change {
            None => out.push_str(value.raw()),
            Some(Change::Replace(new)) => out.push_str(new.unwrap_or_default()),
            Some(Change::Within(inner)) => write(value, inner, out)?,
        }
    }
    for (step, change) in changes {
        let exists = match container.is_array() {
            true => index(step).is_some_and(|index| index >= 0 && container.at(index).is_some()),
            false => container.get(step).is_some(),
        };
        match change {
            _ if exists => {}
            Change::Replace(None) if container.is_object() => {}
            Change::Replace(Some(new)) if container.is_object() => {
                begin_child(out, "");
                push_quoted(out, step);
                out.push(':');
                out.push_str(new);
            }
            _ => return Err(format!("a pointer leads through `{step}`, which is not there")),
        }
    }
    out.push(close);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spliced(
        json: &'static str,
        edits: &[(&'static str, Option<&'static str>)],
    ) -> Result<String, String> {
        splice(&Document::parse(json.into()).unwrap(), edits.iter().copied())
    }

    #[test]
    fn untouched_values_keep_their_spelling() {
        let json = r#"{"m\u006fdel":"a","x":{ "n": 1.50, "s":"\/" },"list":[1,2,3],"model":"b"}"#;
        let edits =
            [("/model", Some("\"z\"")), ("/list/0", None), ("/list/2", None), ("/new", Some("{}"))];
        assert_eq!(
            spliced(json, &edits).unwrap(),
            r#"{"m\u006fdel":"z","x":{ "n": 1.50, "s":"\/" },"list":[2],"model":"z","new":{}}"#
        );
    }

    #[test]
    fn members_come_and_go_without_stray_commas() {
        assert_eq!(
            spliced(r#"{"a":1}"#, &[("/a", None), ("/b", Some("2")), ("/c", None)]).unwrap(),
            r#"{"b":2}"#
        );
        assert_eq!(spliced(r#"{"a":{}}"#, &[("/a/\"", Some("2"))]).unwrap(), r#"{"a":{"\"":2}}"#);
    }

    #[test]
    fn bad_edits_are_refused() {
        let json = r#"{"a":[1],"s":"x"}"#;
        for edits in [
            &[("/s", Some("1,\"injected\":2"))][..],
            &[("", Some("1"))],
            &[("/s/x", Some("1"))],
            &[("/a/1", Some("1"))],
            &[("/missing/x", Some("1"))],
            &[("/a", None), ("/a/0", None)],
            &[("/a/0", None), ("/a", None)],
        ] {
            assert!(spliced(json, edits).is_err(), "{edits:?}");
        }
    }
}
