//! Checks `[intent]` and `[[intents]]`.

use super::{Targets, check_names};
use crate::{Config, Problem, key_path};

pub(super) fn check(config: &Config, targets: &Targets, problems: &mut Vec<Problem>) {
    let settings = &config.intent;
    check_names("intents", config.intents.iter().map(|intent| &intent.name), problems);
    if let Some(llm) = &settings.llm {
        targets.check_serves(llm, key_path!["intent", "llm"], problems);
    }
    let review = key_path!["intent", "review"];
    if settings.review > 0.0 && settings.llm.is_none() {
        problems
            .push(Problem::error(review, "needs `llm` beside it, which gives the second opinion"));
    } else if settings.review > 0.0 && !settings.keep_samples {
        let problem = Problem::warning(review, "a disagreement will only be logged");
        problems.push(problem.help("set `keep_samples = true` to keep its prompt for review"));
    }
    let is_set =
        settings.llm.is_some() || settings.keep_samples || settings.encoder_source().is_some();
    if is_set && config.intents.is_empty() {
        problems.push(Problem::warning(key_path!["intent"], "has no effect without `[[intents]]`"));
    }
}
