use agentrouter_sdk::{Conditions, Request};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{compile, holds};

const VALUES: &str = r#"request.body request.text request.api request.tokens request.headers['n']
    input_length models.idle.error_rate json.decode(request.body) json.decode(request.body).a
    lower(request.body) len([1]) 'chat' '翻\u' "(" -1 0.5 [] [1,'a',[null]] null true (1<2)"#;
const OPERATORS: &str = "== != < >= contains in matches startsWith and or";
const FRAGMENTS: &str =
    r#"( ) [ ] . , ! not ' " \ “ - = 1e len lower json.decode request models é"#;

fn request() -> Request {
    Request::new("chat", r#"{"a":[1,{"text":"\ud83d"}]}"#).with_header("n", "5").with_text("hi")
}

fn word(lists: &[&'static str]) -> impl Strategy<Value = &'static str> + use<> {
    select(lists.iter().flat_map(|list| list.split_whitespace()).collect::<Vec<_>>())
}

/// Token soup, and tests that parse but pair any types.
fn any_condition() -> impl Strategy<Value = String> {
    let soup = prop::collection::vec((word(&[VALUES, OPERATORS, FRAGMENTS]), " ?"), 0..8);
    let value = || (select(&["", "", "len", "lower", "json.decode"][..]), word(&[VALUES]));
    prop_oneof![
        soup.prop_map(|words| words.into_iter().map(|(word, gap)| gap + word).collect()),
        (value(), word(&[OPERATORS]), value())
            .prop_map(|((f, a), operator, (g, b))| format!("{f}({a}) {operator} {g}({b})")),
    ]
}

/// An expression with no more parentheses than it needs, how tightly it binds, and its value.
fn boolean() -> impl Strategy<Value = (String, u8, bool)> {
    let leaves = [
        ("true", true),
        ("request.has_tools", false),
        ("request.headers['n'] > 4", true),
        ("request.headers['absent'] != 'a'", false),
        ("request.text contains 'h'", true),
    ];
    let leaf = select(leaves.to_vec()).prop_map(|(text, value)| (text.to_owned(), 2, value));
    let within = |outer: u8, text: &str, binding: u8| {
        if binding < outer { format!("({text})") } else { text.to_owned() }
    };
    leaf.prop_recursive(6, 48, 2, move |inner| {
        let joiner = select(&[("or", 0), ("||", 0), ("and", 1), ("&&", 1)][..]);
        prop_oneof![
            (select(&["not ", "!"][..]), inner.clone()).prop_map(
                move |(not, (text, binding, value))| {
                    (format!("{not}{}", within(2, &text, binding)), 2, !value)
                }
            ),
            (inner.clone(), joiner, inner).prop_map(move |(a, (word, binding), b)| {
                let (left, right) = (within(binding, &a.0, a.1), within(binding, &b.0, b.1));
                let value = if binding == 0 { a.2 || b.2 } else { a.2 && b.2 };
                (format!("{left} {word} {right}"), binding, value)
            }),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_runs_or_has_a_problem_inside_it(condition in any_condition()) {
        match compile(&[&condition]) {
            Ok(program) => {
                let outcome = program.first_match(&request(), &[0]).is_some();
                prop_assert_eq!(holds(&format!("not ({condition})"), &request()), !outcome);
            }
            Err(problems) => {
                let range = problems[0].start as usize..problems[0].end as usize;
                prop_assert!(condition.get(range).is_some());
            }
        }
    }

    #[test]
    fn boolean_expressions_agree_with_a_model((condition, _, value) in boolean()) {
        prop_assert_eq!(holds(&condition, &request()), value);
    }
}
