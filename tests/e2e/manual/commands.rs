//! Each page's commands, in order, and what it says that they do.

use agentrouter_harness::*;

use super::page::{template, text_of};
use super::reader::Reader;

/// Makes a test of each function, which must run every command of its page or leave it out.
macro_rules! follow {
    ($($test:ident: $path:literal,)+) => {
        pub const FOLLOWED: &[&str] = &[$($path),+];

        mod follow {$(
            #[tokio::test]
            async fn $test() {
                let mut reader = super::Reader::of($path);
                super::$test(&mut reader).await;
                reader.finish();
            }
        )+}
    };
}

follow! {
    the_readme: "README.md",
    claude_code: "docs/clients/claude-code.md",
    codex: "docs/clients/codex.md",
    opencode: "docs/clients/opencode.md",
    aider: "docs/clients/aider.md",
    qwen_code: "docs/clients/qwen-code.md",
    the_sdks: "docs/clients/sdks.md",
    explaining: "docs/console.md",
    a_first_filter: "docs/filters.md",
    moving_to_postgresql: "docs/database.md",
    installing: "docs/installing.md",
    intents: "docs/intents.md",
    the_ledger: "docs/keys-and-limits.md",
    plugin_commands: "docs/plugin-reference.md",
    the_tutorial: "docs/plugins.md",
    history: "docs/sessions.md",
    teams: "docs/teams.md",
    degrading: "examples/degrade.toml",
    a_workflow: "examples/report-to-email.toml",
    a_sales_report: "examples/sales-report.toml",
    escalating: "examples/escalate.toml",
    price_classes: "examples/price-classes.toml",
    services: "examples/services.toml",
    a_new_adapter: "host/templates/adapter/README.md",
    a_new_dialect: "host/templates/dialect/README.md",
    a_new_filter: "host/templates/filter/README.md",
    a_new_selector: "host/templates/selector/README.md",
    a_new_router: "host/templates/router/README.md",
}

async fn the_readme(reader: &mut Reader) {
    reader.leave_out(
        "make run",
        "it is a release build followed by the demo, which has its own test",
    );
    reader.leave_out("make test", "it is what runs this test");
    reader.leave_out("cargo install", "it is a release build: `make test-dist` tries installing");
    reader.fill("init", &format!("init --server http://{}", reader.nowhere.addr));
    assert_mentions(&reader.run("agentrouter init").await, &["Wrote config.toml"]);
    assert_mentions(&reader.run("agentrouter --validate").await, &["is valid"]);
    assert_mentions(&reader.run("agentrouter connect").await, &["ANTHROPIC_BASE_URL", ":8000"]);
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &[r#""content":"Hello""#]);
    let listed = async || reader.shell("curl 127.0.0.1:9700/api/requests").await.contains("/chat");
    eventually("the request in the console", listed).await;
    reader.run("agentrouter team add").await;
    reader.run("agentrouter key add").await;
    assert_mentions(&reader.run("agentrouter usage").await, &["team,model,requests"]);
}

fn coder() -> String {
    echo_block("coder") + "context_window = 128000\n" + &key_block("intern")
}

async fn claude_code(reader: &mut Reader) {
    reader.write("config.toml", coder()).await;
    reader.keep("export AGENTROUTER_API_KEY");
    reader.keep("eval");
    reader.leave_out("claude", "it needs Claude Code, which `make test-agents` installs and runs");
    let variables = ["ANTHROPIC_AUTH_TOKEN=…", "_MODEL=coder", "MAX_CONTEXT_TOKENS=128000"];
    assert_mentions(&reader.shell("env").await, &variables);
}

const NEEDS_AGENT: &str = "it needs the agent, which `make test-agents` installs and runs";

async fn prepare_agent(reader: &mut Reader) {
    reader.write("config.toml", coder() + &echo_block("quick")).await;
    reader.keep("export AGENTROUTER_API_KEY");
}

async fn opencode(reader: &mut Reader) {
    prepare_agent(reader).await;
    reader.run("agentrouter connect").await;
    assert_mentions(&reader.shell("cat opencode.json").await, &["agentrouter/quick", "128000"]);
    reader.leave_out("opencode", NEEDS_AGENT);
}

async fn aider(reader: &mut Reader) {
    prepare_agent(reader).await;
    reader.keep("eval");
    let variables = ["AIDER_OPENAI_API_KEY=…", "WEAK_MODEL=openai/quick", "HISTORY_TOKENS=8000"];
    assert_mentions(&reader.shell("env").await, &variables);
    reader.leave_out("aider", NEEDS_AGENT);
}

async fn qwen_code(reader: &mut Reader) {
    prepare_agent(reader).await;
    reader.run("mkdir").await;
    reader.run("agentrouter connect").await;
    assert_mentions(&reader.shell("cat .qwen/settings.json").await, &["fastModel", "128000"]);
    reader.leave_out("qwen", NEEDS_AGENT);
}

async fn codex(reader: &mut Reader) {
    reader.write("config.toml", coder()).await;
    let printed: toml::Table = reader.run("agentrouter connect codex").await.parse().unwrap();
    assert_eq!(printed, reader.page.blocks_in("toml")[0].parse().unwrap());
}

async fn the_sdks(reader: &mut Reader) {
    let gateway = reader.given(&echo_block("general")).await;
    let set_up = reader.page.blocks_in("python")[0].replace("http://127.0.0.1:8000", &gateway.url);
    let calls = "print(chat.models.list().data[0].id, messages.models.list().data[0].id)";
    reader.write("sdks.py", set_up + calls).await;
    let python = in_project(".tools/venv/bin/python");
    assert_eq!(reader.shell(&format!("{python:?} sdks.py")).await, "general general\n");
}

async fn explaining(reader: &mut Reader) {
    let rule = super::Page::read("docs/conditions.md").blocks_in("toml")[0].to_owned();
    let _gateway = reader.given(&(coder() + &rule)).await;
    reader.write("request.json", r#"{"messages": [{"role": "user", "content": "Hi"}]}"#).await;
    assert_mentions(&reader.run("agentrouter explain").await, &["matched", "python", "coder"]);
    assert_mentions(&reader.run("curl").await, &[r#""rule":"python""#, r#""target":"coder""#]);
}

async fn installing(reader: &mut Reader) {
    reader.run("mkdir").await;
    reader.run("agentrouter completions").await;
    let loaded = reader.shell(". ~/.local/share/bash-completion/completions/*; complete -p").await;
    assert_mentions(&loaded, &["agentrouter"]);
}

async fn intents(reader: &mut Reader) {
    reader.write("translation.txt", "put this in German").await;
    let config = echo_block("qwen") + &key_block("ann") + reader.page.blocks_in("toml")[0];
    let gateway = reader.given(&config).await;
    let reply = gateway.chat("qwen", "Good day").bearer("secret-of-ann").send().await;
    reader.assume("KEY=secret-of-ann");
    reader.fill("3f9c…", reply.header("x-request-id").unwrap());
    assert_mentions(&reader.run("curl").await, &["request_id", "translation", "decided", "kept"]);
    reader
        .write("prompts.jsonl", r#"{"text": "put this in Dutch", "intent": "translation"}"#)
        .await;
    assert_mentions(&reader.run("agentrouter intent eval").await, &["accuracy", "(1 of 1)"]);
}

async fn the_ledger(reader: &mut Reader) {
    let mut gateway = reader.given(&echo_block("coder")).await;
    gateway.chat("coder", "Hi").send().await.answer();
    gateway.signal(Signal::TERM);
    gateway.exited().await;
    assert_mentions(&reader.run("agentrouter usage").await, &["name,requests,", "\ncoder,1,"]);
    reader.fill("--to 2027-01-31", "--to 9999-01-31");
    reader.fill("--from 2027-01-01", "--from 2001-01-01");
    reader.run("agentrouter usage").await;
    let csv = reader.shell("cat january.csv").await;
    assert_mentions(&csv, &["month,team,key,requests,", ",(no team),(no key),1,"]);
}

async fn moving_to_postgresql(reader: &mut Reader) {
    let postgres = Postgres::start().await;
    reader.write("config.toml", echo_block("coder")).await;
    reader.shell("agentrouter key add ann").await;
    reader.write("config.toml", echo_block("coder") + &postgres.block()).await;
    assert_mentions(&reader.run("agentrouter database copy").await, &["1 added"]);
}

async fn teams(reader: &mut Reader) {
    let gateway = reader.given(&(echo_block("coder") + PRICE)).await;
    reader.run("agentrouter team add").await;
    let key = reader.run_for("KEY=", "KEY").await;
    let is_known = async || gateway.get("/v1/usage").bearer(&key).send().await.status == 200;
    eventually("the key to work", is_known).await;
    let answer: Value = reader.run("curl").await.parse().unwrap();
    let shown: Value = reader.page.blocks_in("json")[0].parse().unwrap();
    let fields = |report: &Value| Vec::from_iter(report.as_object().unwrap().keys().cloned());
    assert_eq!(fields(&answer), fields(&shown));
    assert_eq!(answer["team"]["budget_left"], 2000.0);
}

async fn plugin_commands(reader: &mut Reader) {
    let [router_case, adapter_case] = reader.page.blocks_in("toml")[..] else { panic!("cases") };
    for (kind, case) in [("adapter", adapter_case), ("router", router_case)] {
        reader.write("cases/case.toml", case).await;
        reader.write("plugin.wasm", template(kind)).await;
        assert_mentions(
            &reader.shell("agentrouter plugin test plugin.wasm cases").await,
            &["1 passed"],
        );
    }
    reader.assume(&format!("ln -sf {:?} .", in_project("plugins")));
    assert_mentions(&reader.run("agentrouter plugin check").await, &["router", "sha256", "µs"]);
    assert_mentions(&reader.run("agentrouter plugin check codex").await, &["adapter"]);
    assert_mentions(&reader.run("agentrouter plugin test plugin.wasm").await, &["1 passed"]);
    assert_mentions(&reader.run("agentrouter plugin test qwen").await, &[" passed"]);
}

async fn the_tutorial(reader: &mut Reader) {
    reader.run("agentrouter plugin new my-router").await;
    reader.keep("cd my-router");
    reader.make("router").await;
    assert_mentions(&reader.shell("cat config.toml").await, &[reader.page.blocks_in("toml")[0]]);
    let _router = reader.serve("agentrouter").await;
    reader.keep("ask()");
    assert_mentions(&reader.run("ask 'Fix").await, &["x-agentrouter-model: coder"]);
    assert_mentions(&reader.run("ask 'Fix").await, &["x-agentrouter-model: general"]);
    assert_mentions(&reader.shell("cat app.py").await, &["def route(self, request: Request)"]);
    for start in ["make", "ask 'Fix", "ask 'My"] {
        reader.leave_out(start, "building and compiling one more Python component takes too long");
    }

    reader.assume("cd ..");
    reader.run("agentrouter plugin new my-adapter").await;
    reader.keep("cd my-adapter");
    reader.make("adapter").await;
    let _adapter = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &["Hello", "there", "event: message_stop"]);
}

async fn history(reader: &mut Reader) {
    let mock = Mock::start().await;
    let config = mock.model("general", "openai") + &echo_block("small-model");
    let _gateway = reader.given(&(config + reader.page.blocks_in("toml")[0])).await;
    reader.run("for text in").await;
    assert_mentions(&mock.last().text, &["My name is Ada.", Mock::GREETING, "What is my name?"]);
}

/// Puts an example where its comment expects it, with one mock behind the given variables.
async fn with_example(reader: &mut Reader, variables: &[(&str, &str)]) -> Mock {
    let mock = Mock::start().await;
    mock.allow_anonymous();
    reader.write(&reader.page.path, text_of(&reader.page.path)).await;
    for (name, path) in variables {
        reader.assume(&format!("export {name}={}{path}", mock.url));
    }
    reader.fill("…", UPSTREAM_KEY);
    mock
}

async fn degrading(reader: &mut Reader) {
    let upstreams =
        [("OPENAI_BASE_URL", ""), ("DEEPSEEK_BASE_URL", "/deepseek"), ("OLLAMA_URL", "")];
    let _mock = with_example(reader, &upstreams).await;
    reader.fill("…", UPSTREAM_KEY);
    let _gateway = reader.serve("OPENAI_API_KEY=").await;
    assert_mentions(&reader.run("curl").await, &["x-agentrouter-model: hosted", Mock::GREETING]);
}

async fn a_workflow(reader: &mut Reader) {
    let upstreams = [("DEEPSEEK_BASE_URL", "/deepseek"), ("WRITER_BASE_URL", "")];
    let mock = with_example(reader, &upstreams).await;
    reader.fill("…", UPSTREAM_KEY);
    let _gateway = reader.serve("DEEPSEEK_API_KEY=").await;
    assert_mentions(&reader.run("curl").await, &[r#""model":"report""#, Mock::GREETING]);
    assert_eq!(mock.count(), 2);
}

async fn a_sales_report(reader: &mut Reader) {
    let mock = with_example(reader, &[("ANTHROPIC_URL", ""), ("CALCULATOR_URL", "")]).await;
    mock.once(Turn::text(r#"{"tasks": []}"#));
    reader.leave_out("python3", "its port is fixed: the example's own test runs it on a free one");
    let _gateway = reader.serve("ANTHROPIC_API_KEY=").await;
    assert_mentions(&reader.run("curl").await, &[r#""model":"sales-report""#, Mock::GREETING]);
}

async fn escalating(reader: &mut Reader) {
    let _mock = with_example(reader, &[("ANTHROPIC_URL", "")]).await;
    let _gateway = reader.serve("ANTHROPIC_API_KEY=").await;
    assert_mentions(&reader.run("curl").await, &["x-agentrouter-model: strong"]);
}

async fn price_classes(reader: &mut Reader) {
    let _mock = with_example(reader, &[("ANTHROPIC_URL", "")]).await;
    let _gateway = reader.serve("ANTHROPIC_API_KEY=").await;
    assert_mentions(&reader.run("curl").await, &["x-agentrouter-model: medium"]);
}

async fn services(reader: &mut Reader) {
    let mock = with_example(reader, &[("OCR_URL", "")]).await;
    mock.always(Turn::raw(200, "text/plain", "words"));
    reader.fill("…", "secret-of-kiosk");
    reader.keep("export APP_KEY");
    let _gateway = reader.serve("agentrouter").await;
    reader.write("page.png", "pixels").await;
    assert_eq!((&*reader.run("curl").await, &*mock.last().text), ("words", "pixels"));
}

async fn in_new_plugin(reader: &mut Reader, kind: &str) {
    reader.shell(&format!("agentrouter plugin new mine --kind {kind} --lang rust")).await;
    reader.assume("cd mine");
    reader.make(kind).await;
}

async fn a_new_adapter(reader: &mut Reader) {
    in_new_plugin(reader, "adapter").await;
    let _gateways = [reader.serve("agentrouter demo").await, reader.serve("agentrouter").await];
    assert_mentions(&reader.run("curl").await, &[r#""type":"message""#, r#""text":"Hi""#]);
}

async fn a_new_dialect(reader: &mut Reader) {
    in_new_plugin(reader, "dialect").await;
    assert_mentions(&reader.run("agentrouter plugin test").await, &[" passed"]);
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &["Hi"]);
}

async fn a_new_filter(reader: &mut Reader) {
    in_new_plugin(reader, "filter").await;
    assert_mentions(&reader.run("agentrouter plugin test").await, &["2 passed"]);
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &["When does Nightjar ship?"]);
}

/// The component here is the template's. The page's own source is compiled as a doctest.
async fn a_first_filter(reader: &mut Reader) {
    reader.run("agentrouter plugin new house-rules").await;
    reader.keep("cd house-rules");
    reader.make("filter").await;
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &["Nightjar"]);
    assert_mentions(&reader.run("echo").await, &["Filters", "alias: "]);
}

async fn a_new_selector(reader: &mut Reader) {
    in_new_plugin(reader, "selector").await;
    assert_mentions(&reader.run("agentrouter plugin test").await, &["2 passed"]);
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &[r#""model":"briefest""#]);
}

async fn a_new_router(reader: &mut Reader) {
    in_new_plugin(reader, "router").await;
    let _gateway = reader.serve("agentrouter").await;
    assert_mentions(&reader.run("curl").await, &["x-agentrouter-model: coder"]);
}
