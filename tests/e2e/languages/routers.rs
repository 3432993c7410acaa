use super::{assert_refused, config_of, with_plugin};

super::in_each_language!();

async fn check(language: &str) {
    let (name, config) = (format!("router-{language}"), config_of("host/templates/router"));
    let gateway = with_plugin(&name, &config).start().await;
    let routed = async |target| gateway.chat("any", "Hi").header("X-Route", target).send().await;

    assert_eq!(routed("coder").await.served_by(), "coder");
    assert_eq!(routed("").await.served_by(), "general");
    assert_eq!(gateway.chat("any", "Hi").send().await.served_by(), "general");
    assert!(routed("nowhere").await.text().contains("`nowhere`"));

    let config = config.replace("[plugins.my-router]", "[plugins.my-router]\noptions = { a = 1 }");
    let complaint = if language == "rust" { "unknown field `a`" } else { "takes no options" };
    assert_refused(with_plugin(&name, &config), complaint).await;
}
