//! What a condition reads of a request, going by its words.
//!
//! The answers err towards caution: a false positive only restricts a request to its own route, and
//! never lets content out.

use std::sync::LazyLock;

use regex::Regex;

/// A name in brackets after `request`, a quoted text, a word, or a negating operator.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let text = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;
    Regex::new(&format!(r#"request\s*\[\s*['"](?<name>\w+)|(?s:{text})|\w+|!"#)).expect("valid")
});

#[derive(Clone, Copy, Default)]
pub struct Reads {
    /// Any part of the body, such as a tool's result.
    pub body: bool,
    /// The person's latest message.
    pub text: bool,
    pub images: bool,
    /// The size of the input, or whether it has tools.
    pub shape: bool,
    pub intent: bool,
    pub model: bool,
    /// The API or the path.
    pub api: bool,
    /// The condition may hold because something is absent.
    pub negates: bool,
}

impl Reads {
    pub fn of(condition: &str) -> Self {
        let (mut reads, mut from) = (Self::default(), 0);
        while let Some(found) = TOKEN.captures_at(condition, from) {
            let (token, name) = (found.get(0).expect("it is the whole match"), found.name("name"));
            // After a name in brackets, its closing quote is skipped.
            from = condition.ceil_char_boundary(token.end() + usize::from(name.is_some()));
            match name.unwrap_or(token).as_str() {
                "body" => reads.body = true,
                // A step's answer is made from what the person wrote.
                "text" | "steps" => reads.text = true,
                "has_images" => reads.images = true,
                "tokens" | "input_length" | "has_tools" => reads.shape = true,
                "intent" | "intent_confidence" => reads.intent = true,
                "model" => reads.model = true,
                "api" | "path" => reads.api = true,
                "not" | "!" | "false" | "null" => reads.negates = true,
                _ => {}
            }
        }
        reads
    }

    pub fn content(self) -> bool {
        self.body || self.text || self.images || self.shape || self.intent
    }

    /// Whether the condition may be false because of something that the request holds.
    pub fn may_exclude_content(self) -> bool {
        self.negates && (self.body || self.text || self.images || self.intent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_count_in_either_spelling_but_not_inside_quotes() {
        for (condition, content, excludes) in [
            ("request.headers['content-type'] != 'text/plain'", false, false),
            ("request.text contains 'do not \\' !'", true, false),
            ("!(request [ \"body\" ] contains 'x')", true, true),
            ("request['key'] == 'body' and request.tokens > 5", true, false),
            ("request['key'] == 'body'", false, false),
            ("intent != 'hr'", true, true),
        ] {
            let reads = Reads::of(condition);
            let found = (reads.content(), reads.may_exclude_content());
            assert_eq!(found, (content, excludes), "{condition}");
        }
    }
}
