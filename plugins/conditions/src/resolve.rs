//! Turns names and function calls into sources.

use crate::check::{Type, Typed, Values};
use crate::compile::Compiler;
use crate::evaluate::{Operand, Source};
use crate::fault::{Fault, Span, closest, suggest};
use crate::names::{MODEL_FIELDS, Meaning, NAMES, STEP_FIELDS};
use crate::parse::{Expression, INFIX_WORDS, Step, parse};
use crate::value::{Function, Key};

const FUNCTIONS: &[&str] = &["len", "lower", "json.decode"];

impl Compiler<'_> {
    pub fn path(&mut self, path: &[Step], span: Span) -> Result<Typed, Fault> {
        let length = if dotted(&path[..1]) == "request" { path.len().min(2) } else { 1 };
        let (head, steps) = path.split_at(length);
        let name = dotted(head);
        let Some(row) = NAMES.iter().position(|(known, _)| *known == name) else {
            return unknown_name(path, head);
        };
        if name.starts_with("intent") && self.intents.is_empty() {
            return span.fault(format!("`{name}` is always null: the config has no `[[intents]]`"));
        }
        let (operand, kind, steps) = match (&NAMES[row].1, steps) {
            (Meaning::Value(kind, _), steps) => {
                (self.read(Source::Name { row, key: String::new() }), *kind, steps)
            }
            (Meaning::Alias(expansion), steps) => {
                let Typed { operand, kind, .. } = self.value(parse(expansion)?)?;
                (operand, kind, steps)
            }
            (Meaning::Table(_), [Step { key: Key::Field(key), .. }, steps @ ..]) => {
                let source = Source::Name { row, key: key.clone() };
                (self.read(source), Type::Parameter(Values::Any), steps)
            }
            (Meaning::Table(_), _) => {
                return span.fault(format!("`{name}` needs a name, as in `{name}['name']`"));
            }
            (Meaning::Models, [model, field, steps @ ..]) => {
                let (source, kind) = self.model_field(model, field)?;
                (self.read(source), kind, steps)
            }
            (Meaning::Models, _) => {
                return span
                    .fault("`models` needs a name and a field, as in `models['a'].healthy`");
            }
            (Meaning::Steps, [step, field, steps @ ..]) => {
                let (operand, kind) = self.step_field(step, field, steps)?;
                (operand, kind, steps)
            }
            (Meaning::Steps, _) => {
                return span.fault("`steps` needs a name and a field, as in `steps.check.json`");
            }
        };
        no_steps(kind, steps)?;
        Ok(Typed { operand, kind, span })
    }

    /// The gateway checks the step's name, since only it knows which workflow a condition is in.
    fn step_field(
        &mut self,
        step: &Step,
        field: &Step,
        within: &[Step],
    ) -> Result<(Operand, Type), Fault> {
        let Key::Field(name) = &step.key else { return step.span.fault("a step goes by its name") };
        let wanted = field.key.to_string();
        let Some(&(field, kind)) = STEP_FIELDS.iter().find(|(known, _)| *known == wanted) else {
            let fields: Vec<&str> = STEP_FIELDS.iter().map(|(name, _)| *name).collect();
            return field
                .span
                .fault(format!("a step has no `{wanted}`: {}", suggest(&wanted, &fields)));
        };
        let whole = self.read(Source::Step { name: name.clone(), field });
        let part = Function::Decode(within.iter().map(|step| step.key.clone()).collect());
        Ok((if within.is_empty() { whole } else { self.apply(part, &whole) }, kind))
    }

    fn model_field(&self, model: &Step, field: &Step) -> Result<(Source, Type), Fault> {
        let (name, wanted) = (model.key.to_string(), field.key.to_string());
        if !self.models.contains(&name.as_str()) {
            let advice = suggest(&name, &self.models);
            return model.span.fault(format!("no `model_list` entry is named `{name}`: {advice}"));
        }
        let fields: Vec<&str> = MODEL_FIELDS.iter().map(|(name, ..)| *name).collect();
        match fields.iter().position(|known| *known == wanted) {
            Some(row) => Ok((Source::Model { row, name }, MODEL_FIELDS[row].1)),
            None => field
                .span
                .fault(format!("a model has no `{wanted}`: {}", suggest(&wanted, &fields))),
        }
    }

    pub fn call(
        &mut self,
        name: &[Step],
        argument: Expression,
        steps: Vec<Step>,
        span: Span,
    ) -> Result<Typed, Fault> {
        let written = dotted(name);
        if !FUNCTIONS.contains(&written.as_str()) {
            let last = dotted(&name[name.len() - 1..]);
            let advice = match closest(&last, INFIX_WORDS) {
                Some(word) => format!("write the operator between its sides, as in `a {word} b`"),
                None => suggest(&written, FUNCTIONS),
            };
            return covering(name).fault(format!("unknown function `{written}`: {advice}"));
        }
        let argument = self.value(argument)?;
        let (function, kind) = match (written.as_str(), argument.kind) {
            ("len", _) => (Function::Length, Type::Number(Values::Any)),
            ("lower", Type::Parameter(_)) => (Function::Lower, Type::Parameter(Values::LowerCase)),
            ("lower", _) => (Function::Lower, Type::Text(Values::LowerCase)),
            _ => {
                (Function::Decode(steps.iter().map(|step| step.key.clone()).collect()), Type::Json)
            }
        };
        if (&function, argument.kind) != (&Function::Length, Type::List) {
            argument.require_text()?;
        }
        no_steps(kind, &steps)?;
        Ok(Typed { operand: self.apply(function, &argument.operand), kind, span })
    }

    fn apply(&mut self, function: Function, argument: &Operand) -> Operand {
        let source = match (function, argument, self.source(argument)) {
            (Function::Decode(keys), ..) if self.is_body(argument) => Source::Json(pointer(&keys)),
            (Function::Length, _, Some(Source::Json(pointer))) => {
                Source::JsonLength(pointer.clone())
            }
            (function, Operand::Read(position), _) => Source::Derived(function, *position),
            (function, Operand::Constant(value), _) => {
                return Operand::Constant(function.apply(value));
            }
            (_, Operand::Outcome(_), _) => unreachable!("no function takes true or false"),
        };
        self.read(source)
    }
}

fn dotted(steps: &[Step]) -> String {
    steps.iter().map(|step| step.key.to_string()).collect::<Vec<_>>().join(".")
}

/// `steps` must not be empty.
fn covering(steps: &[Step]) -> Span {
    steps[0].span.to(steps[steps.len() - 1].span)
}

fn pointer(keys: &[Key]) -> String {
    let escaped = |key: &Key| format!("/{}", key.to_string().replace('~', "~0").replace('/', "~1"));
    keys.iter().map(escaped).collect()
}

fn no_steps(kind: Type, steps: &[Step]) -> Result<(), Fault> {
    let advice = match kind {
        _ if steps.is_empty() || kind == Type::Json => return Ok(()),
        Type::Text(_) | Type::Parameter(_) => ": use `json.decode(…)` or `len(…)` on it",
        _ => "",
    };
    covering(steps).fault(format!("{} has no fields or elements{advice}", kind.name()))
}

fn unknown_name<T>(path: &[Step], head: &[Step]) -> Result<T, Fault> {
    let names: Vec<&str> = NAMES.iter().map(|(name, _)| *name).collect();
    let name = dotted(head);
    let advice = match (name.to_lowercase().as_str(), path) {
        (word @ ("true" | "false" | "null" | "not"), _) => format!("write `{word}`"),
        ("none" | "nil", _) => "write `null`".to_owned(),
        ("request", [_]) => suggest("", &names),
        (_, [_]) if closest(&name, &names).is_none() => format!("if it is text, write `'{name}'`"),
        (root, [_, _, ..]) if head.len() == 1 && closest(root, &["request"]).is_some() => {
            "did you mean `request`?".to_owned()
        }
        _ => suggest(&name, &names),
    };
    covering(head).fault(format!("unknown name `{name}`: {advice}"))
}
