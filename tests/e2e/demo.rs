//! `agentrouter demo`.

use agentrouter_tests::*;

#[tokio::test]
async fn the_demo_needs_no_config_and_its_printed_request_works() {
    let setup = Setup::verbatim("");
    std::fs::remove_file(setup.path("config.toml")).unwrap();
    let gateway = setup.start_with(&["demo", "--port", "0"]).await;
    eventually("a request to try", async || gateway.printed().contains("}'")).await;
    let printed = gateway.printed();
    let path = printed.split(&gateway.url).nth(1).unwrap().split(' ').next().unwrap();
    let body = printed.split("-d '").nth(1).unwrap().split('\'').next().unwrap();

    let reply = gateway.post_bytes(path, body.to_owned()).send().await;

    assert_eq!((reply.served_by(), reply.answer().text.as_str()), ("coder", "def add(a, b):"));
    assert_eq!(gateway.chat_stream("any", "Good morning").send().await.served_by(), "general");
}
