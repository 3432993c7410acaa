//! Changing the config and plugin files under a running gateway.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn config() -> String {
    echo_block("main") + ROUTER_RULE + &plugin_block("unruly", "plugin.wasm")
}

fn with_router(config: &str) -> Setup {
    Setup::new(config).file("plugin.wasm", edition(&unruly_router(), 'A'))
}

async fn edition_of(gateway: &Gateway) -> String {
    told(order(gateway, "tell-edition", &[])).await
}

async fn until_edition(gateway: &Gateway, letter: char) {
    eventually("the new plugin", async || edition_of(gateway).await.ends_with(letter)).await;
}

async fn until_served(gateway: &Gateway, model: &str) {
    eventually("the new model", async || gateway.chat(model, "Hi").send().await.status == 200)
        .await;
}

async fn until_logged_times(gateway: &Gateway, text: &str, times: usize) {
    eventually(text, async || gateway.log().matches(text).count() >= times).await;
}

#[derive(Debug, Clone, Copy)]
enum Way {
    Overwrite,
    /// As `cp -p` leaves it.
    OverwriteKeepingTime,
    Rename,
    /// A link to a new file takes its place.
    Link,
    /// That link stays, and a folder's link behind it is swapped, as in a Kubernetes volume.
    FolderLink,
}

fn replace(setup: &Setup, name: &str, content: &[u8], way: Way) {
    let (path, staged) = (setup.path(name), setup.path("staged"));
    let link = |to: &str, at| {
        symlink(to, &staged).unwrap();
        fs::rename(&staged, at).unwrap();
    };
    match way {
        Way::Overwrite => fs::write(path, content).unwrap(),
        Way::OverwriteKeepingTime => {
            let modified = path.metadata().unwrap().modified().unwrap();
            fs::write(&path, content).unwrap();
            fs::File::open(path).unwrap().set_modified(modified).unwrap();
        }
        Way::Rename => {
            fs::write(&staged, content).unwrap();
            fs::rename(&staged, path).unwrap();
        }
        Way::Link | Way::FolderLink => {
            let folder = format!("{way:?}");
            fs::create_dir(setup.path(&folder)).unwrap();
            fs::write(setup.path(&folder).join(name), content).unwrap();
            link(&folder, setup.path("current"));
            if matches!(way, Way::Link) {
                link(&format!("current/{name}"), path);
            }
        }
    }
}

const WAYS: [Way; 5] =
    [Way::Overwrite, Way::OverwriteKeepingTime, Way::Rename, Way::Link, Way::FolderLink];

#[tokio::test]
async fn a_plugin_file_is_reloaded_however_it_is_replaced() {
    let gateway = with_router(&config()).start().await;
    for (way, letter) in WAYS.into_iter().zip(['B', 'A'].into_iter().cycle()) {
        replace(&gateway.setup, "plugin.wasm", &edition(&unruly_router(), letter), way);
        until_edition(&gateway, letter).await;
    }
}

#[tokio::test]
async fn the_config_is_reloaded_however_it_is_replaced() {
    let gateway = Gateway::start(&echo_block("model-0")).await;
    let first = fs::read_to_string(gateway.setup.path("config.toml")).unwrap();
    for (number, way) in (1..).zip(WAYS) {
        let model = format!("model-{number}");
        replace(&gateway.setup, "config.toml", first.replace("model-0", &model).as_bytes(), way);
        until_served(&gateway, &model).await;
    }
    gateway.chat("model-0", "Hi").send().await.error(404);
}

#[tokio::test]
async fn sighup_and_the_admin_api_reload_without_a_change() {
    let gateway = Gateway::start(&echo_block("main")).await;
    gateway.signal(Signal::HUP);
    until_logged_times(&gateway, "config reloaded", 1).await;
    assert_eq!(reload(&gateway).await.json()["reloaded"], true);
    until_logged_times(&gateway, "config reloaded", 2).await;
}

#[tokio::test]
async fn a_broken_plugin_changes_nothing_and_is_tried_again_when_it_changes() {
    let gateway = with_router(&config()).start().await;
    let (path, next) = (gateway.setup.path("plugin.wasm"), edition(&unruly_router(), 'B'));
    let other_world = fs::read(unruly_adapter()).unwrap();
    let broken = [Some(&next[..next.len() / 2]), Some(&[]), None, Some(&other_world)];
    for (failures, content) in (1..).zip(broken) {
        content
            .map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content))
            .unwrap();
        until_logged_times(&gateway, "reload failed", failures).await;
        assert_eq!(edition_of(&gateway).await, "edition-A");
    }
    pause(700).await;
    assert_eq!(
        gateway.log().matches("reload failed").count(),
        broken.len(),
        "it was retried unchanged"
    );

    fs::write(&path, next).unwrap();
    until_edition(&gateway, 'B').await;
}

#[tokio::test]
async fn a_broken_config_changes_nothing_and_waits_for_the_plugin_that_it_names() {
    let gateway = Gateway::start(&echo_block("old")).await;
    for broken in ["", "[[model_list]]\nname = 'ne", "[[model_list]]\nname = 'new'\n"] {
        fs::write(gateway.setup.path("config.toml"), broken).unwrap();
        assert_eq!(reload(&gateway).await.status, 400);
        assert_eq!(gateway.chat("old", "Hi").send().await.served_by(), "old");
    }
    gateway.setup.rewrite_config(&config());
    gateway.logged("plugin.wasm").await;
    assert_eq!(gateway.chat("old", "Hi").send().await.served_by(), "old");

    fs::copy(unruly_router(), gateway.setup.path("plugin.wasm")).unwrap();
    until_served(&gateway, "main").await;
}

#[tokio::test]
async fn limits_health_and_requests_in_flight_carry_over() {
    let (slow, broken, gate) = (Mock::start().await, Mock::start().await, Gate::default());
    slow.once(Turn::text("Slowly").held(Point::Head, &gate));
    broken.always(Turn::error(500));
    let config = slow.model("slow", "openai")
        + "capacity = 1\nqueue = { max_waiting = 0 }\n"
        + &broken.model("broken", "openai")
        + "circuit_breaker = { failure_threshold = 1 }\n"
        + &echo_block("main")
        + &key_block("free")
        + &key_block("limited")
        + "requests_per_minute = 1\nburst = 1\n";
    let gateway = Gateway::start(&config).await;
    let ask = |model, key| gateway.chat(model, "Hi").bearer(&format!("secret-of-{key}"));
    let held = ask("slow", "free").spawn();
    slow.wait_for_requests(1).await;
    ask("broken", "free").send().await.error(502);
    ask("main", "limited").send().await.answer();

    gateway.setup.rewrite_config(&(config + &echo_block("added")));
    assert_eq!(reload(&gateway).await.status, 200);

    ask("added", "free").send().await.answer();
    assert_eq!(ask("slow", "free").send().await.error(503).code, "model_busy");
    assert_eq!(ask("broken", "free").send().await.error(503).code, "model_unavailable");
    ask("main", "limited").send().await.error(429);
    gate.open();
    assert_eq!(held.await.unwrap().answer().text, "Slowly");
    ask("slow", "free").send().await.answer();
}

#[tokio::test]
async fn a_key_that_needs_a_restart_is_named_and_the_rest_applies() {
    let gateway = Gateway::start(&echo_block("old")).await;
    gateway.setup.rewrite_config(&format!("server.workers = 3\n{}", echo_block("new")));
    assert_mentions(&gateway.logged("`server.workers`").await, &["restart"]);
    until_served(&gateway, "new").await;
}

#[tokio::test]
async fn compiled_code_is_kept_and_a_damaged_entry_is_compiled_again() {
    let settings = "server.data_dir = 'own'\nlog.level = 'debug'\n";
    let compilations = async |setup: Setup| {
        let gateway = setup.start().await;
        assert_eq!(edition_of(&gateway).await, "edition-A");
        gateway.logged("418").await;
        (gateway.log().matches("compiling a component").count(), gateway.into_setup())
    };
    let (cold, setup) = compilations(with_router(&(settings.to_owned() + &config()))).await;
    let entries = fs::read_dir(setup.path("own/compiled")).unwrap();
    let entries: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(entries.len(), cold);

    let mut damaged = fs::read(&entries[0]).unwrap();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    fs::write(&entries[0], &damaged).unwrap();
    fs::write(&entries[1], &damaged[..middle]).unwrap();
    let (repaired, setup) = compilations(setup).await;
    assert_eq!((repaired, compilations(setup).await.0), (2, 0));
}

#[tokio::test]
async fn requests_are_answered_while_a_plugin_compiles() {
    let settings = "server.workers = 1\nlog.level = 'debug'\n";
    let gateway = with_router(&(settings.to_owned() + &config())).start().await;
    let never_compiled = format!("{:09}", fastrand::u32(..1_000_000_000));
    let next = patched(&unruly_router(), "edition-A", &never_compiled);
    let digest = format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(&next));
    replace(&gateway.setup, "plugin.wasm", &next, Way::Rename);

    let mut answered_meanwhile = 0;
    eventually("the new plugin", async || {
        let was_compiling = gateway.log().contains(&digest);
        let is_new = edition_of(&gateway).await == never_compiled;
        answered_meanwhile += usize::from(was_compiling && !is_new);
        is_new
    })
    .await;
    assert!(answered_meanwhile > 0);
}
