//! Measures a router's call, and start-up with it cached, in each language.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Options;
use crate::check::Expected;
use crate::load::Load;
use crate::replies::UPSTREAM_MODEL;
use crate::rig::{Rig, Server, free_address};
use crate::rows::SMALL;
use crate::statistics::median;
use crate::traffic::{WARM_UP, full_load};

/// One call is lost in the noise of a whole request, so a request passes this many rules. Each
/// calls the router, which asks for a header, finds none and does not match.
const CALLS: usize = 100;

pub async fn report(rig: &Rig, folder: &Path, options: &Options) -> Result<()> {
    let mock = rig.start_mock(&SMALL).await?;
    println!("\n| router | size, KB | CPU µs per call | cached start to first reply, s |");
    println!("|---|--:|--:|--:|");
    for language in ["rust", "c", "python", "js"] {
        let router = folder.join(format!("router-{language}.wasm"));
        let kilobytes = fs::metadata(&router).context(router.display().to_string())?.len() / 1024;
        let one = start(rig, &mock, &router, 1).await?;
        let many = start(rig, &mock, &router, 1 + CALLS).await?;
        full_load(&one, WARM_UP).await?;
        full_load(&many, WARM_UP).await?;

        let (mut micros, mut seconds) = (Vec::new(), Vec::new());
        for _ in 0..options.rounds.get() {
            let baseline = full_load(&one, options.duration).await?.cpu_micros;
            let added = full_load(&many, options.duration).await?.cpu_micros - baseline;
            micros.push(added / CALLS as f64);

            let fresh = start(rig, &mock, &router, 1).await?;
            fresh.load.exchange(&mut fresh.load.connect().await?).await?;
            seconds.push(fresh.launched.elapsed().as_secs_f64());
        }
        println!("| {language} | {kilobytes} | {:.2} | {:.3} |", median(micros), median(seconds));
    }
    Ok(())
}

async fn start(rig: &Rig, mock: &Server, router: &Path, rules: usize) -> Result<Server> {
    let listen = free_address()?;
    let (port, workers, upstream) = (listen.port(), rig.workers, mock.address);
    let path = toml::Value::from(router.to_str().context("the router's path is not UTF-8")?);
    let mut config = format!(
        r#"
        server = {{ port = {port}, workers = {workers}, data_dir = "data" }}
        admin = {{ port = 0 }}
        log = {{ level = "warn" }}
        routing = {{ default_model = "coder" }}
        plugins.router = {{ path = {path} }}

        [[model_list]]
        name = "coder"
        model_type = "openai"
        endpoint = "http://{upstream}"
        model = "{UPSTREAM_MODEL}"
        "#
    );
    for rule in 0..rules {
        config += &format!("[[routing_rules]]\nname = 'rule-{rule}'\nplugin = 'router'\n");
    }
    // A file for each, or a gateway that is already running would reload it.
    let file = rig.folder().join(format!("routers-{port}.toml"));
    fs::write(&file, config)?;
    let mut command = Command::new(&rig.agentrouter);
    command.arg("--config").arg(file);
    rig.start(command, listen, Load::new(listen, &SMALL, Expected::in_client_api(&SMALL))?).await
}
