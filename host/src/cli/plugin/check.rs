//! `plugin check`: what a component is, whether the gateway can run it, and how fast.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::cases::Case;
use super::test_host::{TestHost, cannot_start, for_author};
use crate::config::Options;
use crate::core::error::{self, Kind};
use crate::core::wit::selecting::Candidate;
use crate::plugin::{Conditions, Dialect, WIT_VERSION};

const MAX_CALLS: usize = 2000;
const TIME_FOR_CALLS: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Check {
    /// The component, or the name of a built-in
    file: PathBuf,
    /// The plugin's options, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    #[arg(value_parser = |json: &str| serde_json::from_str::<Options>(json))]
    options: Options,
}

impl Check {
    pub async fn run(self, config: &Path) -> Result<()> {
        let host = TestHost::new(&self.file, config).await?;
        let (compiled, info) = (&host.loaded.compiled, &host.loaded.compiled.info);
        println!("world    {}", info.worlds.join(", "));
        println!("WIT      {} (this gateway has {WIT_VERSION})", info.wit_version);
        println!("size     {} bytes", compiled.bytes);
        println!("sha256   {}", host.loaded.digest);
        println!("imports  {}", info.imports.join("\n         "));
        if let Some((call, time)) = self.time(&host).await? {
            let micros = time.as_secs_f64() * 1e6;
            println!(
                "time     {micros:.1} µs per call (the median of `{call}` on a short chat request)"
            );
        }
        Ok(())
    }

    /// The name and median time of the world's main call, or `None` for an unknown world.
    async fn time(&self, host: &TestHost) -> Result<Option<(&'static str, Duration)>> {
        let request = host.request(&Case::default())?;
        let advise = |error: anyhow::Error| match self.options.is_empty() {
            true => anyhow!("{error}\nIf it needs options, pass them as `--options JSON`."),
            false => error,
        };
        Ok(Some(match host.world() {
            "router" => {
                let router = host.router(&self.options).await.map_err(advise)?;
                ("route", median(async || router.route(&request).await).await?)
            }
            "adapter" => {
                let model = host.model(&self.options, &toml::Table::new()).await.map_err(advise)?;
                match model.relay(&request).await {
                    Ok(None) => {
                        ("translate", median(async || model.translate(&request).await).await?)
                    }
                    _ => ("relay", median(async || model.relay(&request).await).await?),
                }
            }
            "filter" => {
                let filter = host.filter(&self.options).await.map_err(advise)?;
                let call = async || super::filter::begin(&filter, &request).filter_request().await;
                ("filter-request", median(call).await?)
            }
            "selector" => {
                let selector = host.selector(&self.options).await.map_err(advise)?;
                let answers = ["Yes.", "No."].map(|text| Candidate {
                    model: "model".to_owned(),
                    text: text.to_owned(),
                    tool_calls: String::new(),
                });
                ("select", median(async || selector.select(&request, &answers).await).await?)
            }
            "dialect" => {
                let dialect =
                    Dialect::start(&host.loaded).await.map_err(cannot_start(&host.loaded))?;
                ("decode-request", median(async || dialect.decode_request(&request).await).await?)
            }
            "conditions" => {
                let compiled =
                    Conditions::compile(&host.loaded, vec!["true".into()], vec![], vec![], vec![]);
                let conditions = compiled.await.map_err(cannot_start(&host.loaded))?;
                let conditions =
                    conditions.map_err(|_| anyhow!("it refuses the condition `true`"))?;
                let call = async || conditions.first_match(&request, &[0], None).await;
                ("first-match", median(call).await?)
            }
            _ => return Ok(None),
        }))
    }
}

async fn median<T>(call: impl AsyncFn() -> error::Result<T>) -> Result<Duration> {
    let (mut times, first_began) = (Vec::new(), Instant::now());
    loop {
        let began = Instant::now();
        match call().await {
            Err(fault) if fault.kind == Kind::Plugin => return Err(for_author(fault)),
            // A plugin may refuse the sample request, and that call is timed like any other.
            _ => times.push(began.elapsed()),
        }
        if times.len() == MAX_CALLS || first_began.elapsed() > TIME_FOR_CALLS {
            times.sort();
            return Ok(times[times.len() / 2]);
        }
    }
}
