//! A tool loop stays on its target, but never against a rule that goes by what it holds.

use super::*;

/// Sends the prompts that carry `x-cloud` to `claude`.
fn cloud_rule() -> String {
    rule_block("cloud", "claude") + "condition = \"request.headers['x-cloud'] == 'yes'\"\n"
}

fn secrecy_rule(target: &str, condition: &str) -> String {
    rule_block("secrecy", target) + &format!("condition = \"{condition}\"\n")
}

fn prompt(text: &str) -> Conversation {
    Conversation::new("m").tool("weather").user(text)
}

fn looping(text: &str, result: &str) -> Conversation {
    prompt(text).assistant(&weather_call("call_1").answer).result("call_1", result)
}

fn by_agent(gateway: &Gateway, api: Api, conversation: &Conversation) -> Request {
    gateway.ask(api, conversation).header("x-claude-code-session-id", &format!("{api:?}"))
}

async fn server(request: Request) -> String {
    request.send().await.served_by().to_owned()
}

#[tokio::test]
async fn each_tool_loop_of_a_session_stays_on_the_target_where_it_began() {
    on_both_stores(&cloud_rule(), async |gateway, _| {
        for api in Api::ALL {
            let ask = |conversation: &Conversation| by_agent(gateway, api, conversation);
            assert_eq!(server(ask(&prompt("Weather?")).header("x-cloud", "yes")).await, "claude");
            assert_eq!(server(ask(&prompt("A sub-task"))).await, "m");

            let going_on = looping("Weather?", "rain");
            let reply = ask(&going_on).send().await;
            assert_eq!(reply.served_by(), "claude");
            assert_eq!(reply.header("x-agentrouter-rule"), Some("cloud"));
            assert_eq!(server(ask(&looping("A sub-task", "rain"))).await, "m");
            assert_eq!(server(gateway.ask(api, &going_on)).await, "m");
            let told = going_on.with(Message::new(Role::Assistant, "Stay in."));
            assert_eq!(server(ask(&told.user("Why?"))).await, "m");
        }
    })
    .await;
}

#[tokio::test]
async fn a_secret_in_a_result_ends_the_stay_however_the_rules_are_written() {
    let keeps_in = secrecy_rule("m", "request.body contains 'SECRET'");
    let lets_out = secrecy_rule("claude", "not (request.body contains 'SECRET')");
    for rules in [keeps_in.clone() + &cloud_rule(), cloud_rule() + &keeps_in, lets_out] {
        on_both_stores(&rules, async |gateway, _| {
            for api in Api::ALL {
                let ask = |conversation| by_agent(gateway, api, &conversation);
                assert_eq!(server(ask(prompt("Go")).header("x-cloud", "yes")).await, "claude");
                assert_eq!(server(ask(looping("Go", "rain"))).await, "claude");
                assert_eq!(server(ask(looping("Go", "a SECRET"))).await, "m");
            }
        })
        .await;
    }
}

#[tokio::test]
async fn an_earlier_rule_a_changed_rule_or_a_lost_permission_ends_the_stay() {
    let mock = Mock::start().await;
    let config = |more: &str| {
        mock.model("m", "openai") + &mock.model("claude", "anthropic") + &key_block("ann") + more
    };
    let gateway = Gateway::start(&config("")).await;
    let ask = |conversation| by_agent(&gateway, Api::Chat, &conversation).bearer("secret-of-ann");
    for (change, expected) in [
        (cloud_rule(), "claude"),
        (rule_block("first", "m") + &cloud_rule(), "m"),
        (cloud_rule().replace("'yes'", "'yes, please'"), "m"),
        ("models = ['m']\n".to_owned() + &cloud_rule(), "m"),
    ] {
        let beginning = ask(prompt("Go")).header("x-cloud", "yes");
        for (more, request, expected) in
            [(cloud_rule(), beginning, "claude"), (change, ask(looping("Go", "rain")), expected)]
        {
            gateway.setup.rewrite_config(&config(&more));
            assert_eq!(gateway.admin.request("POST", "/api/reload").send().await.status, 200);
            assert_eq!(server(request).await, expected, "{more}");
        }
    }
}

#[tokio::test]
async fn the_rules_see_stored_history() {
    let rule = secrecy_rule("claude", "request.body contains 'SECRET'");
    on_both_stores(&rule, async |gateway, _| {
        for api in Api::ALL {
            let id = format!("{api:?}");
            for (text, expected) in [("Hi", "m"), ("A SECRET", "claude"), ("Thanks", "claude")] {
                let request = in_session(gateway, &id, api, &Conversation::new("m").user(text));
                assert_eq!(server(request).await, expected);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_rule_that_may_have_turned_a_secret_away_is_not_overruled() {
    let condition = "request.headers['x-cloud'] == 'yes' and not (request.body contains 'SECRET')";
    on_both_stores(&secrecy_rule("claude", condition), async |gateway, _| {
        let ask = |conversation| by_agent(gateway, Api::Chat, &conversation);
        assert_eq!(server(ask(prompt("Go")).header("x-cloud", "yes")).await, "claude");
        assert_eq!(server(ask(looping("Go", "a SECRET"))).await, "m");
    })
    .await;
}
