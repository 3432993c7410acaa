//! The built-in condition language. A condition is cut into tokens, parsed, then checked and
//! compiled to a tree of tests, which reads each part of a request at most once.

mod check;
mod compile;
mod evaluate;
mod fault;
mod names;
mod parse;
mod resolve;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use agentrouter_sdk::{Conditions, Problem, Request};

use compile::Compiler;
use evaluate::{Evaluation, Source, Test};

pub struct Program {
    tests: Vec<Test>,
    sources: Vec<Source>,
}

agentrouter_sdk::conditions!(Program);

impl Conditions for Program {
    fn compile(
        conditions: &[String],
        models: &[String],
        intents: &[String],
    ) -> Result<Self, Vec<Problem>> {
        let mut compiler = Compiler::new(models, intents);
        let (mut tests, mut problems) = (Vec::new(), Vec::new());
        for (position, condition) in (0..).zip(conditions) {
            match parse::parse(condition).and_then(|expression| compiler.test(expression)) {
                Ok(test) => tests.push(test),
                Err(fault) => problems.push(fault.into_problem(position)),
            }
        }
        if problems.is_empty() {
            Ok(Self { tests, sources: compiler.sources })
        } else {
            Err(problems)
        }
    }

    fn first_match(&self, request: &Request, candidates: &[u32]) -> Option<u32> {
        let evaluation = Evaluation::new(request, &self.sources);
        candidates.iter().copied().find(|&candidate| {
            self.tests.get(candidate as usize).is_some_and(|test| evaluation.holds(test))
        })
    }
}
