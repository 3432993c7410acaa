use super::*;

async fn start(mock: &Mock, settings: &str) -> Gateway {
    let cooking = "[[intents]]\nname = 'cooking'\ndescription = 'Recipes and kitchen tips'\n";
    let config = config(&format!("llm = 'judge'\n{settings}"));
    Gateway::start(&(config + cooking + &mock.model("judge", "openai"))).await
}

#[tokio::test]
async fn it_is_asked_only_when_the_classifier_is_unsure() {
    let mock = Mock::start().await;
    mock.always(Turn::text("Cooking."));
    let gateway = start(&mock, "").await;

    assert_eq!(intent_of(&gateway, TRANSLATE).await.as_deref(), Some("translation"));
    assert_eq!(mock.count(), 0);
    assert_eq!(intent_of(&gateway, UNRELATED).await.as_deref(), Some("cooking"));

    assert_mentions(&mock.last().text, &["Recipes and kitchen tips", "summary", UNRELATED]);
    gateway.logged("stage=llm").await;
}

#[tokio::test]
async fn whatever_goes_wrong_with_it_later_rules_decide() {
    let mock = Mock::start().await;
    // Longer than a plugin may run, which shows that the wait is not the plugin's.
    let gateway = start(&mock, "timeout_ms = 1500").await;
    for (turn, logged) in [
        (Turn::text("none"), "stage=llm"),
        (Turn::text("Boil it for six minutes."), "llm_gave_no_name"),
        (Turn::error(400), "llm_failed"),
        (Turn::text("cooking").at(Point::Head, Fault::Hang), "llm_timeout"),
    ] {
        mock.always(turn);
        let reply = gateway.chat("general", UNRELATED).send().await;
        assert_eq!((reply.served_by(), reply.header("x-agentrouter-intent")), ("general", None));
        gateway.logged(logged).await;
    }
    mock.wait_for_cancelled(1).await;
}
