//! `/v1/models` in both shapes.

use serde_json::{Value, json};

use super::Shape;

/// The gateway does not know when a model was made, and both APIs require a date.
pub fn describe_model(shape: Shape, name: &str) -> Value {
    match shape {
        Shape::OpenAi => {
            json!({ "id": name, "object": "model", "created": 0, "owned_by": "agentrouter" })
        }
        Shape::Anthropic => {
            json!({ "id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z" })
        }
    }
}

pub fn list_models(shape: Shape, names: &[&str]) -> Value {
    let data: Vec<Value> = names.iter().map(|name| describe_model(shape, name)).collect();
    match shape {
        Shape::OpenAi => json!({ "object": "list", "data": data }),
        Shape::Anthropic => {
            json!({ "data": data, "has_more": false, "first_id": names.first(), "last_id": names.last() })
        }
    }
}
