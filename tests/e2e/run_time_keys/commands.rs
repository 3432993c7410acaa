//! `agentrouter key` and `agentrouter team`.

use super::*;

async fn run(setup: &Setup, command: &str) -> String {
    let output = setup.run(&Vec::from_iter(command.split(' '))).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout.trim_end().to_owned()
}

#[tokio::test]
async fn the_commands_work_with_or_without_a_running_gateway() {
    let setup = Setup::new(&echo_block("m")).env("USER", "ann");
    assert_eq!(run(&setup, "key list").await, "There are no keys.");
    run(&setup, "team add t --models m --requests-per-minute 60").await;
    let first =
        run(&setup, "key add ci --team t --expires 2999-06-30 --budget 5 --period day").await;
    assert_mentions(&run(&setup, "key list").await, &["active  2999-06-30  $5/day", " ci"]);
    let setup = setup.file("body.json", r#"{"model":"m","messages":[]}"#);
    assert_mentions(&run(&setup, "explain --key ci --body body.json").await, &["team = \"t\""]);

    let gateway = setup.start().await;
    chat(&gateway, &first).await.answer();
    run(&gateway.setup, "key set ci --unset budget --max-concurrent 3").await;
    let second = run(&gateway.setup, "key rotate ci").await;
    until_status(&gateway, &second, 200).await;
    chat(&gateway, &first).await.error(401);
    let listed: Value = run(&gateway.setup, "key list --format json").await.parse().unwrap();
    let settings = json!([listed[0]["budget"], listed[0]["max_concurrent"], listed[0]["team"]]);
    assert_eq!(settings, json!([null, 3, "t"]));

    let refused = gateway.setup.run(&["team", "remove", "t"]).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("still has keys"), "{refused:?}");
    run(&gateway.setup, "key revoke ci").await;
    until_status(&gateway, &second, 401).await;
    assert_eq!(read(&gateway, "/api/audit").await[0]["actor"], "ann (command)");
}
