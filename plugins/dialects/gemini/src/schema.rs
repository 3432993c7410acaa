//! Gemini's `Schema`, a variant of OpenAPI's, as JSON Schema.

use agentrouter_sdk::Failure;
use agentrouter_sdk::json::{Fields, Json, RawValue, Text, from_client};
use agentrouter_sdk::object;
use serde::de::IgnoredAny;

/// Each level is parsed again, so the depth is limited to keep the cost linear.
const MAX_DEPTH: u8 = 32;
/// The types, in the order of the numbers that may stand for them.
const TYPES: [&str; 8] = ["", "string", "number", "integer", "boolean", "array", "object", "null"];

pub fn convert(schema: &RawValue) -> Result<Box<RawValue>, Failure> {
    Ok(RawValue::from_string(level(schema, 0)?.write()).expect("it is JSON"))
}

/// The members of an object in their order, without those that are `null`.
pub fn members(object: &RawValue) -> Result<Fields<'_>, Failure> {
    Ok(Fields::split::<IgnoredAny>(object.get(), "an object")?.1)
}

/// The word for an enum's value, which may be given as its position in `words`.
pub fn word(value: &RawValue, words: &[&str]) -> String {
    let numbered = || words.get(value.get().parse::<usize>().ok()?).map(|word| (*word).to_owned());
    let word = Text::from_raw(value).map(|text| text.decode().to_lowercase()).or_else(numbered);
    word.filter(|word| !word.ends_with("_unspecified")).unwrap_or_default()
}

fn level(schema: &RawValue, depth: u8) -> Result<Json<'_>, Failure> {
    if depth > MAX_DEPTH {
        return Err(Failure::invalid(format!("a schema is nested more than {MAX_DEPTH} deep")));
    } else if !schema.get().starts_with('{') {
        return Ok(schema.into());
    }
    let mut fields = members(schema)?;
    let is_nullable = fields.take("nullable")? == Some(true);
    let kinds = fields.take_raw("type").map(list).transpose()?.unwrap_or_default();
    let mut kinds: Vec<String> = kinds.into_iter().map(|kind| word(kind, &TYPES)).collect();
    kinds.retain(|kind| !kind.is_empty());
    let is_numeric = kinds.iter().any(|kind| kind == "integer" || kind == "number");
    kinds.extend((is_nullable && !kinds.is_empty()).then(|| "null".to_owned()));
    kinds.dedup();
    let kind = if kinds.len() > 1 { Json::from(kinds) } else { kinds.pop().into() };
    let mut converted = object! { "type": kind };
    for (name, value) in fields {
        let name = camel_case(&name);
        let value = match name.as_str() {
            "properties" | "defs" | "$defs" => {
                let each = members(value)?.into_iter();
                let each = each.map(|(name, schema)| Ok((name, level(schema, depth + 1)?)));
                Json::object(each.collect::<Result<Vec<_>, Failure>>()?)
            }
            "items" | "additionalProperties" => level(value, depth + 1)?,
            "anyOf" => {
                let null = is_nullable.then(|| Ok(object! { "type": "null" }));
                let each = list(value)?.into_iter().map(|schema| level(schema, depth + 1));
                each.chain(null).collect::<Result<_, _>>()?
            }
            "enum" => {
                let each = list(value)?.into_iter();
                let each = each.map(|it| if is_numeric { number(it) } else { it.into() });
                each.chain(is_nullable.then_some(Json::Null)).collect()
            }
            "required" => list(value)?.into(),
            "ref" => {
                from_client::<String>("ref", value.get())?.replace("#/defs/", "#/$defs/").into()
            }
            "propertyOrdering" | "example" => continue,
            "format" if value.get() == r#""enum""# => continue,
            bound if bound.starts_with("min") || bound.starts_with("max") => number(value),
            _ => value.into(),
        };
        let has_sign = name == "ref" || name == "defs";
        converted.insert(if has_sign { format!("${name}") } else { name }, value);
    }
    Ok(converted)
}

/// One value may stand for a list of one.
pub fn list(value: &RawValue) -> Result<Vec<&RawValue>, Failure> {
    if value.get().starts_with('[') { from_client("schema", value.get()) } else { Ok(vec![value]) }
}

/// Gemini's JSON has 64-bit numbers, and the values of any `enum`, as strings.
fn number(value: &RawValue) -> Json<'_> {
    let digits = value.get().trim_matches('"');
    let number = digits.parse::<f64>().ok().and_then(|_| RawValue::from_string(digits.into()).ok());
    number.map_or(value.into(), Json::from)
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for mut letters in words.map(str::chars) {
        joined.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        joined.push_str(letters.as_str());
    }
    joined
}
