//! Seeded comparisons of the readers and the splicer with a full parse.

use bytes::Bytes;
use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::framing::tests::frames;
use super::{Document, Framer, Node, splice};

const SEEDS: u64 = 3000;
/// Few, so that they repeat, and some are the same name spelt twice.
const KEYS: [&str; 10] = ["a", r"\u0061", "b", "", "0", "a/b", r"a\/b", "~1", r#"\"],:\\"#, "翻 "];
const SCALARS: [&str; 12] = [
    "null",
    "true",
    "false",
    "0",
    "-1.50",
    "1E+2",
    r#""""#,
    r#""\\""#,
    r#""}\"{[""#,
    r#""\ud83d\ude00\n😀""#,
    r#""a text that is longer than the widest vector, \\\" with escapes past its first block\t""#,
    "12345678901234567890123456789012345678901234567890.25e-3",
];
const NOISE: &[u8] = b"{}[]\",:\\ \n\t\x0c\x00\x1f\x7f\xff\xe7-+.0019eEutn/x";

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn spaced(rng: &mut Rng, text: &str) -> String {
    let mut space = || pick(rng, &["", "", "", " ", "\r\n\t"]);
    [space(), text, space()].concat()
}

fn value(rng: &mut Rng, depth: usize) -> String {
    if depth > 0 && rng.bool() {
        return container(rng, depth - 1);
    }
    let scalar = pick(rng, &SCALARS);
    spaced(rng, scalar)
}

fn container(rng: &mut Rng, depth: usize) -> String {
    let (is_object, count) = (rng.bool(), rng.usize(..5));
    let child = |_| {
        let key = format!("\"{}\"", pick(rng, &KEYS));
        let key = if is_object { spaced(rng, &key) + ":" } else { String::new() };
        key + &value(rng, depth)
    };
    let children = (0..count).map(child).collect::<Vec<_>>().join(",") + &spaced(rng, "");
    spaced(rng, &if is_object { format!("{{{children}}}") } else { format!("[{children}]") })
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error} in {json}"))
}

fn each_document(check: impl Fn(&mut Rng, &Document, Value)) {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let json = container(rng, 3);
        check(rng, &Document::parse(json.clone().into()).unwrap(), parsed(&json));
    }
}

fn pointer(steps: &[String]) -> String {
    steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Steps that mostly lead to a value.
fn path(rng: &mut Rng, mut within: &Value) -> Vec<String> {
    let mut steps = Vec::new();
    loop {
        let step = match within {
            Value::Object(members) => rng.choice(members.keys()).cloned(),
            Value::Array(elements) => rng.choice(0..elements.len()).map(|at| at.to_string()),
            _ => None,
        };
        let step = step.filter(|_| rng.u8(..8) > 0);
        steps.push(step.unwrap_or_else(|| pick(rng, &["new", "7", "00", "+0", "-"]).to_owned()));
        match within.pointer(&pointer(&steps[steps.len() - 1..])) {
            Some(child) if child.is_object() || child.is_array() || rng.u8(..8) == 0 => {
                within = child
            }
            _ => return steps,
        }
        if rng.u8(..3) == 0 {
            return steps;
        }
    }
}

/// None if the edit cannot be made.
fn edit(whole: &mut Value, steps: &[String], new: Option<&str>) -> Option<()> {
    let (last, parents) = steps.split_last()?;
    let exists = whole.pointer(&pointer(steps)).is_some();
    match (whole.pointer_mut(&pointer(parents))?, new.map(parsed)) {
        (Value::Object(members), Some(new)) => _ = members.insert(last.clone(), new),
        (Value::Object(members), None) => _ = members.remove(last),
        (Value::Array(elements), Some(new)) if exists => {
            elements[last.parse::<usize>().ok()?] = new
        }
        (Value::Array(elements), None) if exists => _ = elements.remove(last.parse().ok()?),
        _ => return None,
    }
    Some(())
}

#[test]
fn a_document_is_accepted_exactly_when_it_is_json() {
    let mut accepted = 0;
    for seed in 0..SEEDS * 20 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = container(rng, 2).into_bytes();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(..=bytes.len());
            let removed = at..bytes.len().min(at + rng.usize(..2));
            bytes.splice(removed, rng.choice(NOISE).copied().filter(|_| rng.u8(..4) > 0));
        }
        // Unlike a `Value`, this lets half a surrogate pair and a huge exponent pass, as JSON does.
        let is_json = str::from_utf8(&bytes).is_ok_and(|text| {
            text.trim_start().starts_with(['{', '['])
                && serde_json::from_str::<IgnoredAny>(text).is_ok()
        });
        let is_accepted = Document::parse(Bytes::copy_from_slice(&bytes)).is_ok();
        assert_eq!(is_accepted, is_json, "{}", bytes.escape_ascii());
        accepted += u64::from(is_accepted);
    }
    assert!((SEEDS..SEEDS * 19).contains(&accepted), "{accepted}");
}

#[test]
fn pointers_agree_with_a_full_parse() {
    each_document(|rng, document, whole| {
        for _ in 0..8 {
            let pointer = pointer(&path(rng, &whole));
            let (found, expected) = (document.pointer(&pointer), whole.pointer(&pointer));
            let context = (&pointer, document.root().raw());
            assert_eq!(found.map(|node| parsed(node.raw())).as_ref(), expected, "{context:?}");
            let text = found.and_then(Node::as_str);
            assert_eq!(text.as_deref(), expected.and_then(Value::as_str), "{context:?}");
        }
    });
}

#[test]
fn splicing_agrees_with_editing_a_full_parse() {
    each_document(|rng, document, mut whole| {
        let mut edits = Vec::<(Vec<String>, Option<String>)>::new();
        for _ in 0..rng.usize(..4) {
            let steps = path(rng, &whole);
            if !edits.iter().any(|(other, _)| other.starts_with(&steps) || steps.starts_with(other))
            {
                edits.push((steps, rng.bool().then(|| value(rng, 1))));
            }
        }
        let pointers: Vec<_> = edits.iter().map(|(steps, _)| pointer(steps)).collect();
        let values = edits.iter().map(|(_, new)| new.as_deref());
        let spliced = splice(document, pointers.iter().map(String::as_str).zip(values));

        // Pointers name places in the original, so later elements are edited first.
        edits.sort_by(|a, b| b.0.cmp(&a.0));
        let edited =
            edits.iter().try_for_each(|(steps, new)| edit(&mut whole, steps, new.as_deref()));
        let context = (&edits, document.root().raw());
        assert_eq!(spliced.ok().map(|json| parsed(&json)), edited.map(|()| whole), "{context:?}");
    });
}

#[test]
fn dropping_repeats_changes_no_value() {
    each_document(|_, document, whole| {
        let kept = document.without_repeats();
        let kept =
            Document::parse(kept.unwrap_or(document.root().raw().to_owned()).into()).unwrap();
        let distinct = whole.as_object().map(|members| members.len());
        assert_eq!(kept.root().count(), distinct.or(document.root().count()));
        assert_eq!(parsed(kept.root().raw()), whole);
    });
}

#[test]
fn frames_do_not_depend_on_how_any_bytes_are_split() {
    let words = ["data:", "data: ", "event:", ":", "\n", "\n", "\r", "\r\n", "\u{feff}", "翻", " "];
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = Vec::new();
        for _ in 0..rng.usize(..60) {
            match rng.u8(..5) {
                0 => bytes.push(rng.u8(..)),
                _ => bytes.extend(pick(rng, &words).bytes()),
            }
        }
        let scattered: Vec<_> = bytes.chunk_by(|_, _| rng.u8(..4) > 0).collect();
        for framer in [Framer::events, Framer::lines] {
            let whole = frames(framer(), &[&bytes]);
            for pieces in [&scattered, &bytes.chunks(1).collect()] {
                assert_eq!(frames(framer(), pieces), whole, "{}", bytes.escape_ascii());
            }
        }
    }
}
