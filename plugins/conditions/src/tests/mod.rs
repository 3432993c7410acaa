mod meaning;
mod problems;
mod properties;

use agentrouter_sdk::{Conditions, Problem, Request};

use crate::Program;

fn compile(conditions: &[&str]) -> Result<Program, Vec<Problem>> {
    let conditions: Vec<String> = conditions.iter().map(|&condition| condition.into()).collect();
    let models = ["codex-7b-python", "idle"].map(String::from);
    Program::compile(&conditions, &models, &["translation", "code"].map(String::from))
}

fn holds(condition: &str, request: &Request) -> bool {
    let program =
        compile(&[condition]).unwrap_or_else(|problems| panic!("{condition}: {problems:?}"));
    program.first_match(request, &[0]).is_some()
}
