use super::compile;

/// A condition with the bytes at fault between `«` and `»`, and on the next line the message.
const TABLE: &str = r#"
«request.modle» == 'a'
unknown name `request.modle`: did you mean `request.model`?
intent == «'translaton'»
no intent is named `translaton`: did you mean `translation`?
intent in «['code', 'poem']»
no intent is named `poem`: use one of `translation`, `code`
intent_confidence > «80»
the value is a share from 0 to 1: write 5% as `0.05`
«text» contains 'a'
unknown name `text`: did you mean `request.text`?
«reqest».text contains 'a'
unknown name `reqest`: did you mean `request`?
request.model == «gpt4»
unknown name `gpt4`: if it is text, write `'gpt4'`
request.has_tools == «True»
unknown name `True`: write `true`
request.model «=» 'a'
`=` is not an operator: write `==`
request.model «===» 'a'
`===` is not an operator: write `==`
request.model == «“»a”
`“` is a curly quote: write `'` or `"`
request.model == «'翻»
this string is not closed: end it with `'`
request.text «startswith» 'a'
`startswith` is not an operator: did you mean `startsWith`?
true «AND» true
`AND` is not an operator: did you mean `and`?
request.model «not» in ['a']
`not` goes before the whole test, as in `not (a in b)`
1 < request.tokens «<» 5
tests cannot be chained: join them with `and`
request.tokens > «8k»
`8k` is not a number
true «and»
expected a value after `and`
(«true»
expected `)` after `true`
«»
the condition is empty
request.headers.X«-»Team == 'a'
unexpected `-`: a name that has one goes in brackets, as in `['X-Team']`
request.headers[«Team»] == 'a'
expected a name in quotes or a whole number, not `Team`
'a' in «request.headers»
`request.headers` needs a name, as in `request.headers['name']`
«request.text.contains»('a')
unknown function `request.text.contains`: write the operator between its sides, as in `a contains b`
«length»(request.text) > 1
unknown function `length`: did you mean `len`?
request.body.«model» == 'a'
text has no fields or elements: use `json.decode(…)` or `len(…)` on it
models«['codex-7b-py']».healthy
no `model_list` entry is named `codex-7b-py`: did you mean `codex-7b-python`?
models.idle.«latency» > 1
a model has no `latency`: did you mean `latency_ms`?
«request.headers['A']»
this is text, not a test: compare it, as in `… != null`
request.model == 'x' or «'y'»
this is text, not a test: compare it, as in `request.model == 'a' or request.model == 'b'`
request.api == «'response'»
the value is never `response`: did you mean `responses`?
request.api in «['chat', 'message']»
the value is never `message`: did you mean `messages`?
request.method == «'post'»
the value is in upper case: write `POST`
lower(request.text) contains «'SQL'»
the value is in lower case: write `sql`
models.idle.error_rate > «5»
the value is a share from 0 to 1: write 5% as `0.05`
«request.tokens > '100'»
a number cannot be compared with text: remove the quotes
«request.model == ['a']»
text cannot be compared with a list: use `in`
«request.tokens» contains '1'
expected text, but this is a number
request.tokens > «null»
only `==` and `!=` can test for null
len(«true or false») > 1
expected text, but this is true or false
request.text matches «'('»
this pattern is not valid: unclosed group
request.text matches «request.model»
`matches` needs a regular expression in quotes
"#;

#[test]
fn each_problem_marks_its_bytes_and_says_what_to_do() {
    let lines: Vec<&str> = TABLE.trim().lines().collect();
    for case in lines.chunks(2) {
        let condition = case[0].replace(['«', '»'], "");
        let problem = compile(&[&condition]).err().expect(case[0]).remove(0);
        let mut marked = condition.clone();
        marked.insert(problem.end as usize, '»');
        marked.insert(problem.start as usize, '«');
        assert_eq!([marked, problem.message], case);
    }
}

#[test]
fn every_faulty_condition_is_reported() {
    let problems = compile(&["1", "true", "("]).err().unwrap();
    assert_eq!(problems.iter().map(|problem| problem.condition).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["(", "[", "not ", "lower("] {
        let problems = compile(&[&opening.repeat(10_000)]).err().unwrap();
        assert_eq!(problems[0].message, "the condition nests more than 64 deep");
    }
}
