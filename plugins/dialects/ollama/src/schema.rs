//! Ollama does not validate a tool's schema, and its libraries write some that other providers
//! refuse.

use agentrouter_sdk::json::{Fields, Json, RawValue};
use agentrouter_sdk::object;
use serde::de::IgnoredAny;

/// The parameters as JSON Schema, or `None` if they are not an object. The Go library writes an
/// empty `type` and a `properties` of `null` for a tool that has none.
pub fn repair(parameters: &RawValue) -> Option<Box<RawValue>> {
    let (mut repaired, mut has_properties) = (object! {}, false);
    for (name, value) in members(parameters)? {
        let value: Json = match name.as_str() {
            "type" if value.get() == r#""""# => "object".into(),
            "properties" => {
                has_properties = true;
                Json::object(members(value)?.into_iter().map(|(name, it)| (name, property(it))))
            }
            _ => value.into(),
        };
        repaired.insert(name, value);
    }
    repaired.insert("properties", (!has_properties).then(|| object! {}));
    RawValue::from_string(repaired.write()).ok()
}

/// Given a function, the Python library writes a union as `"integer, string"`, and a list with no
/// `items`.
fn property(schema: &RawValue) -> Json<'_> {
    let Some(mut fields) = members(schema) else { return schema.into() };
    let Ok(Some(kind)) = fields.take::<String>("type") else { return schema.into() };
    let mut kinds: Vec<String> = kind.split(", ").map(str::to_owned).collect();
    let items = fields.take_raw("items");
    let lacks_items = items.is_none() && kinds.iter().any(|kind| kind == "array");
    if kinds.len() == 1 && !lacks_items {
        return schema.into();
    }
    let kind = if kinds.len() > 1 { Json::from(kinds) } else { kinds.pop().into() };
    let items = if lacks_items {
        object! {}
    } else {
        Json::from(items)
    };
    let repaired = object! { "type": kind, "items": items };
    repaired.with_members(fields)
}

/// The members of an object in their order, without those that are `null`.
fn members(object: &RawValue) -> Option<Fields<'_>> {
    Some(Fields::split::<IgnoredAny>(object.get(), "an object").ok()?.1)
}
