//! Which steps wait for which.

use super::mentions::{self, Mention};
use crate::config::{self, KeyPath, Problem, did_you_mean};
use crate::features::workflow::step_value::FIELDS;

/// A step that another waits for, with the key that says so.
type Need = (usize, KeyPath);

/// How one step depends on the others, by their positions.
pub struct Links {
    /// Those that it lists in `needs`, or reads in `prompt`, `for_each` or `when`.
    pub needs: Vec<usize>,
    /// Those that its `when` reads.
    pub when_reads: Vec<usize>,
    /// Some step's `when` reads it, or reads a step that waits for it.
    pub chooses: bool,
    /// It judges the request or another answer, and does not answer the client.
    pub is_verdict: bool,
}

pub fn links(
    workflow: &config::Workflow,
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) -> Vec<Links> {
    let (mut all, mut links, mut verdicts) = (Vec::<Vec<Need>>::new(), Vec::new(), Vec::new());
    for (position, step) in workflow.steps.iter().enumerate() {
        let (key, mut needs) = (key.join("steps").join(position), Vec::new());
        for (index, name) in step.needs.iter().enumerate() {
            let key = key.join("needs").join(index);
            match find(workflow, name, &key) {
                Ok(needed) => needs.push((needed, key)),
                Err(problem) => problems.push(*problem),
            }
        }
        let mut read = |field: &str, mentions: Vec<Mention>| {
            let key = key.join(field);
            let read = read_by(workflow, &mentions, &key, problems);
            needs.extend(read.iter().map(|needed| (*needed, key.clone())));
            read
        };
        let [prompt, for_each, when] =
            [&step.prompt, &step.for_each, &step.when].map(|it| it.as_deref().unwrap_or_default());
        read("prompt", mentions::in_template(prompt));
        read("for_each", mentions::in_code(for_each));
        let when_reads = read("when", mentions::in_code(when));
        // JSON is read for a verdict. So is the text of a step with a prompt, if this step has none
        // and thus answers a different question: the client's own.
        let is_judging = |it: &Mention| match it.field {
            Some("json") => true,
            Some("skipped") => false,
            _ => step.prompt.is_none(),
        };
        let judging = mentions::in_code(when).into_iter().filter(is_judging);
        verdicts.extend(judging.map(|mention| mention.step));
        let positions = needs.iter().map(|(needed, _)| *needed).collect();
        links.push(Links { needs: positions, when_reads, chooses: false, is_verdict: false });
        all.push(needs);
    }
    problems.extend(cycle(workflow, &all));
    for (step, links) in workflow.steps.iter().zip(&mut links) {
        let seems_so = step.prompt.is_some() && verdicts.contains(&step.name.as_str());
        links.is_verdict = step.verdict.unwrap_or(seems_so);
    }
    let mut choosing: Vec<usize> = links.iter().flat_map(|it| it.when_reads.clone()).collect();
    while let Some(position) = choosing.pop() {
        if !std::mem::replace(&mut links[position].chooses, true) {
            choosing.extend(&links[position].needs);
        }
    }
    links
}

/// The positions of the steps that are mentioned. A step or a field that does not exist is reported.
pub fn read_by(
    workflow: &config::Workflow,
    mentions: &[Mention],
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) -> Vec<usize> {
    let mut positions = Vec::new();
    for Mention { step, at, field } in mentions {
        let position = match find(workflow, step, key) {
            Ok(position) => position,
            Err(problem) => {
                problems.push(problem.within(at.clone()));
                continue;
            }
        };
        positions.push(position);
        let problem = match *field {
            Some("items") if workflow.steps[position].for_each.is_none() => Problem::error(
                key.clone(),
                format!("`{step}` has no `for_each`, and so no `items`"),
            ),
            Some(field) if field != "items" && !FIELDS.contains(&field) => {
                Problem::error(key.clone(), format!("a step has no `{field}`")).help(
                    "it has `text`, `json`, `tool_calls`, `skipped` and, with `for_each`, `items`",
                )
            }
            _ => continue,
        };
        problems.push(problem);
    }
    positions
}

fn find(workflow: &config::Workflow, name: &str, key: &KeyPath) -> Result<usize, Box<Problem>> {
    let names = || workflow.steps.iter().map(|step| step.name.as_str());
    names().position(|known| known == name).ok_or_else(|| {
        // After a dot, `a-b` reads as a subtraction.
        let cut_short = names().find(|known| known.starts_with(&format!("{name}-")));
        let help = cut_short.map(|known| format!("write `steps['{known}']`"));
        let problem = Problem::error(key.clone(), format!("there is no step `{name}`"));
        Box::new(problem.maybe_help(help.or_else(|| did_you_mean(name, names()))))
    })
}

fn cycle(workflow: &config::Workflow, needs: &[Vec<Need>]) -> Option<Problem> {
    let mut can_run = vec![false; needs.len()];
    let blocker = |step: usize, can_run: &[bool]| needs[step].iter().find(|need| !can_run[need.0]);
    while let Some(ready) =
        (0..needs.len()).find(|step| !can_run[*step] && blocker(*step, &can_run).is_none())
    {
        can_run[ready] = true;
    }
    // Each step that is left waits for another that is left, so following them must reach a cycle.
    let mut path = vec![can_run.iter().position(|can_run| !can_run)?];
    loop {
        let (next, key) = blocker(*path.last()?, &can_run)?;
        let met = path.iter().position(|step| step == next);
        path.push(*next);
        if let Some(start) = met {
            let names =
                path[start..].iter().map(|step| format!("`{}`", workflow.steps[*step].name));
            let names = names.collect::<Vec<_>>().join(" needs ");
            return Some(Problem::error(key.clone(), format!("the steps form a cycle: {names}")));
        }
    }
}
