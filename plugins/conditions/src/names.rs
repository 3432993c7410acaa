//! Every name that a condition can use. A new one needs only a row here.

use agentrouter_sdk::{ModelState, Request};

use crate::check::{Type, Values};
use crate::value::Value;

pub enum Meaning {
    Value(Type, fn(&Request) -> Value),
    /// Takes a name in brackets, and gives text.
    Table(fn(&Request, &str) -> Option<String>),
    /// Short for an expression.
    Alias(&'static str),
    /// Takes a model's name in brackets, and then one of [`MODEL_FIELDS`].
    Models,
    /// Takes the name of a workflow's step, and then one of [`STEP_FIELDS`].
    Steps,
}

/// The gateway runs the tests on this name, so the body is not copied into the plugin.
pub const BODY: &str = "request.body";
/// The gateway also runs the first few searches of this name.
pub const USER_TEXT: &str = "request.text";

const TEXT: Type = Type::Text(Values::Any);
const NUMBER: Type = Type::Number(Values::Any);

pub const NAMES: &[(&str, Meaning)] = &[
    ("request.api", Meaning::Value(Type::Text(Values::Api), |r| r.api().into())),
    (BODY, Meaning::Value(TEXT, |r| r.body().into())),
    ("request.has_images", Meaning::Value(Type::Bool, |r| r.has_images().into())),
    ("request.has_tools", Meaning::Value(Type::Bool, |r| r.has_tools().into())),
    ("request.headers", Meaning::Table(Request::header)),
    ("request.key", Meaning::Value(TEXT, |r| r.key().into())),
    ("request.method", Meaning::Value(Type::Text(Values::UpperCase), |r| r.method().into())),
    ("request.model", Meaning::Value(TEXT, |r| r.model().into())),
    ("request.path", Meaning::Value(TEXT, |r| r.path().into())),
    ("request.query", Meaning::Table(Request::query)),
    ("request.team", Meaning::Value(TEXT, |r| r.team().into())),
    (USER_TEXT, Meaning::Value(TEXT, |r| r.text().into())),
    ("request.tokens", Meaning::Value(NUMBER, |r| r.tokens().into())),
    ("budget_left", Meaning::Value(NUMBER, |r| r.budget_left().into())),
    ("input_length", Meaning::Alias("len(request.text)")),
    ("intent", Meaning::Value(Type::Text(Values::Intent), |r| r.intent().into())),
    (
        "intent_confidence",
        Meaning::Value(Type::Number(Values::Share), |r| r.intent_confidence().into()),
    ),
    ("models", Meaning::Models),
    ("steps", Meaning::Steps),
];

pub const STEP_FIELDS: &[(&str, Type)] = &[
    ("text", TEXT),
    ("json", Type::Json),
    ("tool_calls", TEXT),
    ("skipped", Type::Bool),
    ("items", Type::Json),
];

type ModelField = (&'static str, Type, fn(ModelState) -> Value);

pub const MODEL_FIELDS: &[ModelField] = &[
    ("healthy", Type::Bool, |state| state.healthy.into()),
    ("in_flight", NUMBER, |state| state.in_flight.into()),
    ("latency_ms", NUMBER, |state| state.latency_ms.into()),
    ("error_rate", Type::Number(Values::Share), |state| state.error_rate.into()),
];
