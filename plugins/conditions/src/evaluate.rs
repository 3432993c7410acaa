//! Compiled conditions, and running them on a request.

use std::cell::{Cell, OnceCell};

use agentrouter_sdk::{Pattern, Request};

use crate::names::{MODEL_FIELDS, Meaning, NAMES};
use crate::value::{Function, Operator, Value, contains};

/// After this many searches, copying the text once costs less than more calls to the gateway.
const MAX_TEXT_SEARCHES: usize = 3;

pub enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    IsTrue(Operand),
    IsNull(Operand),
    Compare(Operator, Operand, Operand),
    Matches(Operand, Pattern),
    BodyMatches(Pattern),
    BodyContains(Operand),
    /// The operand is `request.text`.
    TextContains(Operand, String),
}

pub enum Operand {
    Constant(Value),
    /// A position in the program's sources.
    Read(usize),
    Outcome(Box<Test>),
}

/// Something read from a request, or worked out from that. Conditions share equal sources.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A row of [`NAMES`], and the key if it takes one.
    Name {
        row: usize,
        key: String,
    },
    /// A row of [`MODEL_FIELDS`].
    Model {
        row: usize,
        name: String,
    },
    /// A field of a workflow's step.
    Step {
        name: String,
        field: &'static str,
    },
    /// The body's JSON at a pointer.
    Json(String),
    JsonLength(String),
    /// A function of an earlier source.
    Derived(Function, usize),
}

/// One request's values, each read when a test first needs it.
pub struct Evaluation<'a> {
    request: &'a Request,
    sources: &'a [Source],
    values: Vec<OnceCell<Value>>,
    text_searches: Cell<usize>,
}

impl<'a> Evaluation<'a> {
    pub fn new(request: &'a Request, sources: &'a [Source]) -> Self {
        let values = sources.iter().map(|_| OnceCell::new()).collect();
        Self { request, sources, values, text_searches: Cell::new(0) }
    }

    pub fn holds(&self, test: &Test) -> bool {
        match test {
            Test::All(tests) => tests.iter().all(|test| self.holds(test)),
            Test::Any(tests) => tests.iter().any(|test| self.holds(test)),
            Test::Not(test) => !self.holds(test),
            Test::IsTrue(operand) => matches!(self.value(operand), Value::Bool(true)),
            Test::IsNull(operand) => matches!(self.value(operand), Value::Null),
            Test::Compare(operator, left, right) => {
                operator.holds(self.value(left), self.value(right))
            }
            Test::Matches(operand, pattern) => {
                self.value(operand).text().is_some_and(|text| pattern.is_match(&text))
            }
            Test::TextContains(_, part) if self.text_searches.get() < MAX_TEXT_SEARCHES => {
                self.text_searches.update(|count| count + 1);
                self.request.text_contains(part)
            }
            Test::TextContains(text, part) => {
                self.value(text).text().is_some_and(|text| contains(&text, part))
            }
            Test::BodyMatches(pattern) => self.request.body_matches(pattern),
            Test::BodyContains(operand) => {
                self.value(operand).text().is_some_and(|text| self.request.body_contains(&text))
            }
        }
    }

    fn value<'b>(&'b self, operand: &'b Operand) -> &'b Value {
        match operand {
            Operand::Constant(value) => value,
            Operand::Read(source) => self.remembered(*source),
            Operand::Outcome(test) if self.holds(test) => &Value::Bool(true),
            Operand::Outcome(_) => &Value::Bool(false),
        }
    }

    fn remembered(&self, source: usize) -> &Value {
        self.values[source].get_or_init(|| self.read(&self.sources[source]))
    }

    fn read(&self, source: &Source) -> Value {
        let request = self.request;
        let json = |pointer| request.json(pointer).map_or(Value::Null, Value::from_json);
        match source {
            Source::Name { row, key } => match NAMES[*row].1 {
                Meaning::Value(_, read) => read(request),
                Meaning::Table(read) => read(request, key).into(),
                Meaning::Alias(_) | Meaning::Models | Meaning::Steps => {
                    unreachable!("compiled to other sources")
                }
            },
            Source::Model { row, name } => {
                request.model_state(name).map(MODEL_FIELDS[*row].2).into()
            }
            Source::Step { name, field } => {
                request.step_value(name, field).map_or(Value::Null, Value::from_json)
            }
            Source::Json(pointer) => json(pointer),
            Source::JsonLength(pointer) => match request.json_length(pointer) {
                Some(length) => length.into(),
                None => Function::Length.apply(&json(pointer)),
            },
            Source::Derived(function, argument) => function.apply(self.remembered(*argument)),
        }
    }
}
