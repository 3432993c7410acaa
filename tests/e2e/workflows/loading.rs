//! Mistakes are found at load, with their key and line.

use super::*;

async fn refusal(workflow: &str) -> String {
    let setup = Setup::verbatim(&(echo_block("a") + FLOW + workflow));
    let output = setup.run(&["--validate", "--offline"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.text()
}

#[tokio::test]
async fn names_that_lead_nowhere_and_keys_that_do_not_go_together() {
    let steps = [
        step("one", "model = 'missing'"),
        step("one", "model = 'flow'"),
        step("three", "models = ['a', 'a']; select = 'voet'"),
        step("four", "models = ['a', 'a']; select = 'judge'"),
        step("five", "retries = 1"),
    ];
    let rule = rule_block("r", "flwo") + "degrade = { shift = 1 }";
    let expected = [
        "steps[0].model: there is no",
        "steps[1].name: `one` is already",
        "steps[1].model: `flow` is a workflow",
        "did you mean `vote`",
        "steps[3].judge: required",
        "set `model` or `models`",
        "did you mean `flow`",
        "degrade: set `latency_ms`",
        "degrade: needs `fallback_model`",
    ];
    assert_mentions(&refusal(&(steps.concat() + &rule)).await, &expected);
}

#[tokio::test]
async fn cycles_and_mistakes_in_templates_and_conditions() {
    let steps = [
        "output = '{{ steps.ghost.text }}'".to_owned(),
        step("one", "model = 'a'; needs = ['two']"),
        step("two", "model = 'a'; prompt = '{{ steps.one.text[:9] }}'"),
        step("three", "model = 'a'; needs = ['fuor']; prompt = '{{ inptu }} {{ steps.one.txt }}'"),
        step("four", "model = 'a'; when = 'input_length >'; prompt = '{% if %}'"),
    ];
    let expected = [
        "workflows[0].output: there is no step `ghost`",
        "config.toml:8:",
        "steps[1].prompt: the steps form a cycle: `one` needs `two` needs `one`",
        "steps[2].needs[0]: there is no step `fuor`",
        "no variable `inptu`",
        "a step has no `txt`",
        "steps[3].when",
        "steps[3].prompt: not a valid template",
    ];
    assert_mentions(&refusal(&steps.concat()).await, &expected);
}
