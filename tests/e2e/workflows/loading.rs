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

#[tokio::test]
async fn mistakes_in_lists_services_and_conditions_on_steps() {
    let steps = [
        step("one", "model = 'a'; when = 'steps.two.json.ok'"),
        step("two", "model = 'a'; prompt = '{{ item }}'; for_each = 'steps.one.json'"),
        step("three", "model = 'a'; when = 'steps.tow.skipped or steps.one.text > 1'"),
        step("four", "model = 'a'; prompt = '{{ item }} {{ steps.one.items }}'"),
        step("five", "model = 'a'; prompt = 'x'; for_each = '{{ input }}'"),
        step("six", "model = 'runner'"),
        step("seven", "models = ['runner', 'a']; prompt = 'x'"),
        step("eight", "models = ['a', 'a']; select = 'judge'; judge = 'runner'"),
        model_block("runner", "http", "http://127.0.0.1:9/run"),
        rule_block("r", "a") + "condition = 'steps.one.skipped'",
    ];
    let expected = [
        "the steps form a cycle: `one` needs `two` needs `one`",
        "steps[2].when: there is no step `tow`",
        "text cannot be compared with a number",
        "steps[3].prompt: there is no variable `item`",
        "`one` has no `for_each`",
        "steps[4].for_each: not a valid expression",
        "steps[5].prompt: required",
        "which `a` cannot take",
        "steps[7].judge: `runner` is a plain HTTP service",
        "routing_rules[0].condition: only the `when`",
    ];
    assert_mentions(&refusal(&steps.concat()).await, &expected);

    let steps = step("one", "model = 'a'; max_items = 2")
        + &step("two", "model = 'a'; for_each = '[1]'")
        + "[intent]\nreview = 0.1";
    let expected =
        ["max_items: needs `for_each`", "for_each: needs `prompt`", "review: needs `llm`"];
    assert_mentions(&refusal(&steps).await, &expected);
}
