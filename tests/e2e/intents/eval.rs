use super::*;

#[tokio::test]
async fn builtin_learns_english_chinese_and_code_from_a_few_examples() {
    for (set, intents) in [
        ("english", ENGLISH),
        ("chinese", include_str!("../../fixtures/intents/chinese.toml")),
        ("code", include_str!("../../fixtures/intents/code.toml")),
    ] {
        let report = evaluate(&Setup::new(&(echo_block("m") + intents)), set).await;
        assert!(percent(&report, "accuracy of the best intent") >= 90.0, "{report}");
        assert!(percent(&report, "right intent") >= 70.0, "{report}");
        assert!(percent(&report, "out of scope, rejected") >= 85.0, "{report}");
    }
}

#[tokio::test]
async fn the_report_counts_each_kind_of_outcome() {
    let cases = [
        json!({ "text": TRANSLATE, "intent": "translation" }),
        json!({ "text": TRANSLATE, "intent": "summary" }),
        json!({ "text": TRANSLATE, "intent": null }),
        json!({ "text": UNRELATED }),
        json!({ "text": UNRELATED, "intent": "oos" }),
    ];
    let data = format!("\u{feff}{}\r\n\r\n", cases.map(|case| case.to_string()).join("\r\n"));
    let setup = Setup::new(&config("")).file("data", &data).file("broken", data + "{\"text\": 1}");

    let report = setup.run(&["intent", "eval", "--data", "data"]).await.stdout;
    let labels = ["best intent", "right intent", "wrong intent", "rejected", "stage builtin"];
    assert_eq!(labels.map(|label| percent(&report, label)), [50.0, 50.0, 50.0, 66.7, 100.0]);
    assert_mentions(&report, &["1 summary taken for translation", "oos", "10 examples", "CPU"]);

    let broken = setup.run(&["intent", "eval", "--data", "broken"]).await;
    assert_mentions(&broken.stderr, &["broken, line 7"]);
}
