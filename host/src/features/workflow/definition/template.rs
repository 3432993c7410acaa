//! Templates. Only the config is ever compiled: what users and models wrote is passed in as values.

use std::collections::HashSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value, escape_formatter};

use super::body::{self, Pieces};
use crate::config::{KeyPath, Problem, did_you_mean};
use crate::core::error::{Error, Kind, Result};

/// A unit of fuel pays for an instruction or 64 bytes, so this bounds both time and memory.
const FUEL: u64 = 2_000_000;
const NAME: &str = "template";
const VARIABLES: [&str; 2] = ["input", "steps"];

pub struct Template {
    environment: Environment<'static>,
    is_body: bool,
}

/// Where a template stands in the config.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// It writes the body of a call to a service.
    pub is_body: bool,
    /// Its step has `for_each`.
    pub has_item: bool,
}

#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub input: &'a Value,
    pub steps: &'a Value,
    pub item: Option<&'a Value>,
}

/// What a template has written.
pub struct Prompt {
    pub text: String,
    /// Set if the text is a service's body.
    pub media_type: Option<&'static str>,
}

impl From<Variables<'_>> for Value {
    fn from(Variables { input, steps, item }: Variables) -> Self {
        let all =
            [("input", input), ("steps", steps)].into_iter().chain(item.map(|it| ("item", it)));
        Self::from_pairs(all.map(|(name, value)| (name, value.clone())))
    }
}

pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, state, value| match value.kind() {
        ValueKind::Map | ValueKind::Seq | ValueKind::Bool | ValueKind::None => {
            let json = serde_json::to_string(value).map_err(|_| ErrorKind::BadSerialization)?;
            escape_formatter(out, state, &json.into())
        }
        _ => escape_formatter(out, state, value),
    });
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment
}

/// Reports each of the variables in `read` that does not exist.
pub fn check_variables(
    environment: &Environment,
    read: HashSet<String>,
    has_item: bool,
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) {
    let is_known = |name: &str| {
        VARIABLES.contains(&name)
            || (has_item && name == "item")
            || environment.globals().any(|(known, _)| known == name)
    };
    let mut unknown: Vec<String> = read.into_iter().filter(|name| !is_known(name)).collect();
    unknown.sort();
    problems.extend(unknown.into_iter().map(|name| {
        Problem::error(key.clone(), format!("there is no variable `{name}`"))
            .help("there are `input`, `steps.NAME` or `steps['NAME']`, and with `for_each` `item`")
            .maybe_help(did_you_mean(&name, VARIABLES))
    }));
}

impl Template {
    pub fn compile(
        source: &str,
        Place { is_body, has_item }: Place,
        key: &KeyPath,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let mut environment = environment();
        if is_body {
            environment.set_formatter(body::write_value);
        }
        if let Err(error) = environment.add_template_owned(NAME, source.to_owned()) {
            let problem = Problem::error(key.clone(), format!("not a valid template: {error}"));
            problems.push(problem);
            return None;
        }
        let read = environment.get_template(NAME).ok()?.undeclared_variables(false);
        check_variables(&environment, read, has_item, key, problems);
        Some(Self { environment, is_body })
    }

    pub fn render(&self, variables: Variables, max_bytes: usize) -> Result<Prompt> {
        let written = self.environment.get_template(NAME).and_then(|template| {
            if !self.is_body {
                return Ok(Some(Prompt { text: template.render(variables)?, media_type: None }));
            }
            let mut pieces = Pieces::default();
            template.render_captured_to(variables, &mut pieces)?;
            Ok(pieces.into_body().map(|(text, it)| Prompt { text, media_type: Some(it) }))
        });
        let why = match written {
            Ok(Some(prompt)) if prompt.text.len() <= max_bytes => return Ok(prompt),
            Ok(None) => "wrote a body that begins as JSON, and is not valid JSON".to_owned(),
            Ok(_) => "wrote more than `server.max_body_bytes`".to_owned(),
            Err(error) if error.kind() == ErrorKind::OutOfFuel => "did too much work".to_owned(),
            Err(error) if error.kind() == ErrorKind::UndefinedError => format!(
                "reads, in line {}, a value that is missing, such as `json` of an answer that is not JSON",
                error.line().unwrap_or(1)
            ),
            // The error's detail is left out, because it may quote the request.
            Err(error) => format!("failed in line {}: {}", error.line().unwrap_or(1), error.kind()),
        };
        let error = Error::new(Kind::Unavailable, format!("The template {why}."));
        Err(error.with_code("template_failed").with_cause(format!("the template {why}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::workflow::step_value::StepValue;

    fn render(source: &str, answer: &str) -> Result<String> {
        let (key, mut problems) = (KeyPath::default(), Vec::new());
        let template = Template::compile(source, Place::default(), &key, &mut problems);
        assert!(problems.is_empty(), "{problems:?}");
        let steps = Value::from_pairs([("a", StepValue::answer(answer, "", false))]);
        let variables = Variables { input: &"{{ 7 * 7 }} <b>".into(), steps: &steps, item: None };
        template.unwrap().render(variables, 100).map(|prompt| prompt.text)
    }

    #[test]
    fn values_are_written_as_they_are_and_structures_as_json() {
        let text = render("{{ input }} {{ steps.a.text }}\n", "{% x %}").unwrap();
        assert_eq!(text, "{{ 7 * 7 }} <b> {% x %}\n");
        let json = r#"{"a":[true,null,"<'>"]}"#;
        assert_eq!(render("{{ steps.a.json }}", json).unwrap(), json);
    }

    #[test]
    fn work_output_and_missing_values_are_errors() {
        for (source, expected) in [
            (
                "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
                "work",
            ),
            ("{{ 'x' * 101 }}", "max_body_bytes"),
            ("{{ steps.a.json }}", "missing"),
            ("{{ steps.a.json.title }}", "missing"),
        ] {
            let error = render(source, "prose").unwrap_err();
            assert!(error.message.contains(expected), "{source}: {}", error.message);
        }
    }
}
