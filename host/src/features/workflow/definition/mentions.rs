//! The steps that a template, an expression or a condition names. The engine's own list of
//! variables would miss `steps['a']` and `steps.a.text[:9]`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

const STRING: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;

/// A step that is named, and where.
pub struct Mention<'a> {
    pub step: &'a str,
    pub at: Range<usize>,
    pub field: Option<&'a str>,
}

pub fn in_template(source: &str) -> Vec<Mention<'_>> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        let inert = r"\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw";
        let tag = format!(r#"(?s){inert}|(\{{[{{%](?:{STRING}|[^"'])*?[}}%]\}})"#);
        Regex::new(&tag).expect("a valid regex")
    });
    let tags = TAG.captures_iter(source).filter_map(|found| found.get(1));
    let mentions = tags.flat_map(|tag| {
        let shifted = move |at: Range<usize>| tag.start() + at.start..tag.start() + at.end;
        in_code(tag.as_str()).into_iter().map(move |it| Mention { at: shifted(it.at), ..it })
    });
    mentions.collect()
}

/// Expressions and conditions spell a step in the same ways.
pub fn in_code(code: &str) -> Vec<Mention<'_>> {
    static STEP: LazyLock<Regex> = LazyLock::new(|| {
        let member = r#"\s*(?:\.\s*(\w+)|\[\s*(?:'([^']*)'|"([^"]*)")\s*\])"#;
        let pattern = format!(r"(?s){STRING}|\.\s*\w+|\bsteps{member}(?:{member})?");
        Regex::new(&pattern).expect("a valid regex")
    });
    let mentions = STEP.captures_iter(code).filter_map(|found| {
        let [step, field] = [1..=3, 4..=6].map(|mut groups| groups.find_map(|it| found.get(it)));
        let (step, field) = (step?, field.map(|field| field.as_str()));
        Some(Mention { step: step.as_str(), at: step.range(), field })
    });
    mentions.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_found_in_code_and_nowhere_else() {
        let source = "steps.prose {# steps.comment #}{% raw %}{{ steps.raw }}{% endraw %}\
            {{ '}} steps.string' ~ steps.a.text[:9] }}{% if steps['b-c'].json.steps.d %}{% endif %}";
        let found: Vec<_> = in_template(source).into_iter().map(|it| &source[it.at]).collect();
        assert_eq!(found, ["a", "b-c"]);
    }
}
