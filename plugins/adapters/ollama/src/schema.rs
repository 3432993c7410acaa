//! Ollama reads a tool's schema into fixed types, and refuses the request if it does not fit them.

use agentrouter_sdk::json::{Fields, Json, RawValue};
use agentrouter_sdk::object;
use serde::de::IgnoredAny;

/// Each level is parsed again, so the depth is limited to keep the cost linear.
const MAX_DEPTH: u8 = 16;

/// The schema in a form that Ollama can read, or `None` if it is in one already.
pub fn fit(schema: &RawValue) -> Option<Box<RawValue>> {
    let mut is_changed = false;
    let fitted = level(schema, 0, &mut is_changed);
    is_changed.then(|| RawValue::from_string(fitted.write()).expect("it is JSON"))
}

fn level<'a>(schema: &'a RawValue, depth: u8, is_changed: &mut bool) -> Json<'a> {
    if let Ok(allows_all) = schema.get().parse::<bool>() {
        *is_changed = true;
        return object! { "not": (!allows_all).then(|| object! {}) };
    }
    let Some(fields) = members(schema).filter(|_| depth < MAX_DEPTH) else { return schema.into() };
    let mut fitted = object! {};
    for (name, value) in fields {
        let is_list = value.get().starts_with('[');
        let value: Json<'a> = match name.as_str() {
            "properties" => {
                let each = members(value).unwrap_or_default().into_iter();
                Json::object(each.map(|(name, it)| (name, level(it, depth + 1, is_changed))))
            }
            "anyOf" => {
                let each: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
                each.into_iter().map(|it| level(it, depth + 1, is_changed)).collect()
            }
            // Only a property may have several types.
            "type" if is_list && depth == 0 => {
                *is_changed = true;
                "object".into()
            }
            // Early drafts of JSON Schema have this as a flag on the property.
            "required" if !is_list => {
                *is_changed = true;
                Json::Absent
            }
            _ => value.into(),
        };
        fitted.insert(name, value);
    }
    fitted
}

fn members(object: &RawValue) -> Option<Fields<'_>> {
    Some(Fields::split::<IgnoredAny>(object.get(), "an object").ok()?.1)
}
