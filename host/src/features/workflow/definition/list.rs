//! A step's `for_each`: an expression that gives the list to run the step over.

use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, Expression, Value};

use super::template::{Variables, check_variables, environment};
use crate::config::{KeyPath, Problem};
use crate::core::error::{Error, Kind, Result};

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(environment);

pub struct List {
    expression: Expression<'static, 'static>,
    max_items: usize,
}

impl List {
    pub fn compile(
        source: &str,
        max_items: usize,
        key: &KeyPath,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let report = |error| {
            let problem = Problem::error(key.clone(), format!("not a valid expression: {error}"));
            problems.push(problem.help("write it without braces, as in `steps.plan.json.tasks`"));
        };
        let expression = ENVIRONMENT.compile_expression_owned(source.to_owned());
        let expression = expression.map_err(report).ok()?;
        check_variables(&ENVIRONMENT, expression.undeclared_variables(false), false, key, problems);
        Some(Self { expression, max_items })
    }

    pub fn items(&self, variables: Variables) -> Result<Vec<Value>> {
        let list = self.expression.eval(variables).unwrap_or(Value::UNDEFINED);
        let why = match (list.kind(), list.try_iter()) {
            (ValueKind::Seq | ValueKind::Iterable, Ok(items)) => {
                let items: Vec<Value> = items.take(self.max_items + 1).collect();
                if items.len() <= self.max_items {
                    return Ok(items);
                }
                format!("gives a list of more than `max_items`, which is {}", self.max_items)
            }
            (ValueKind::Undefined, _) => {
                "gives no list: a value that it reads is missing, such as `json` of an answer that \
                 is not JSON"
                    .to_owned()
            }
            (kind, _) => format!("gives a value of the type {kind}, which is not a list"),
        };
        let error = Error::new(Kind::Unavailable, format!("Its `for_each` {why}."));
        Err(error.with_code("for_each_failed").with_cause(format!("its `for_each` {why}")))
    }
}
