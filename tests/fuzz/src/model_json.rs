//! Finding the JSON in a workflow step's answer.

use serde_json::Value;

#[path = "../../../host/src/features/workflow/lenient_json.rs"]
mod lenient_json;

pub fn run(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    let Some(found @ Value::Object(_)) = lenient_json::find(text) else { return };
    let json = found.to_string();
    // A float may not read back as itself, and a fence in a string is a fence to the search too.
    if serde_json::from_str(&json).ok().as_ref() == Some(&found) && !json.contains("```") {
        for answer in [format!("Here it is:\n```json\n{json}\n```"), format!("So {json} it is.")] {
            assert_eq!(lenient_json::find(&answer).as_ref(), Some(&found), "{answer}");
        }
    }
}
