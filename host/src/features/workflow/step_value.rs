//! What templates and conditions see of a step that is over.

use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, Serde};

use super::lenient_json;

/// What every step has. One with `for_each` also has `items`, and each of those has `item`.
pub const FIELDS: &[&str] = &["json", "skipped", "text", "tool_calls"];

#[derive(Debug, Default)]
pub struct StepValue {
    text: Option<Value>,
    tool_calls: String,
    /// A service wrote the text, so it is JSON as it stands or not at all.
    is_from_service: bool,
    /// Most steps' JSON is never read, so it is found only on demand.
    json: OnceLock<Value>,
    items: Option<Value>,
    item: Option<Value>,
}

impl StepValue {
    pub fn answer(text: &str, tool_calls: &str, is_from_service: bool) -> Self {
        let (text, tool_calls) = (Some(text.into()), tool_calls.to_owned());
        Self { text, tool_calls, is_from_service, ..Self::default() }
    }

    pub fn skipped() -> Self {
        Self { items: Some(Vec::<Value>::new().into()), ..Self::default() }
    }

    /// A step with `for_each`. Its `text` joins the answers, and so has no JSON of its own.
    pub fn list(text: &str, items: Vec<Value>) -> Self {
        let (text, items) = (Some(text.into()), Some(items.into()));
        Self { text, items, json: Value::UNDEFINED.into(), ..Self::default() }
    }

    /// Marks this as the answer for one element of a list.
    pub fn for_item(self, item: Value) -> Self {
        Self { item: Some(item), items: None, ..self }
    }

    fn find_json(&self) -> Option<Value> {
        let find = if self.is_from_service { lenient_json::whole } else { lenient_json::find };
        Some(Serde(find(self.text.as_ref()?.as_str()?)?).into())
    }
}

impl From<StepValue> for Value {
    fn from(step: StepValue) -> Self {
        Self::from_object(step)
    }
}

impl Object for StepValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key {
            "text" => Some(self.text.clone().unwrap_or_else(|| "".into())),
            "json" => {
                let json = self.json.get_or_init(|| self.find_json().unwrap_or(Value::UNDEFINED));
                Some(json.clone()).filter(|json| !json.is_undefined())
            }
            "skipped" => Some(self.text.is_none().into()),
            "tool_calls" => Some(self.tool_calls.as_str().into()),
            "items" => self.items.clone(),
            "item" => self.item.clone(),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names = FIELDS.iter().chain(&["item", "items"]);
        let present = names.filter(|name| self.get_value_by_str(name).is_some());
        Enumerator::Values(present.map(|name| Value::from(*name)).collect())
    }
}
