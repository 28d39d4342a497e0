//! `kinet model`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kinet::testing::{Cli, Scenario, ScriptedModel};
use serde_json::json;

use super::output::{print_json, say};
use super::signals::Signals;
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the model says and does, as TOML or JSON. POST /scenario adds more
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Print {"url", "env"} as one line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(Arguments { scenario, json }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    let model = ScriptedModel::start(scenario.map_or_else(|| Ok(Scenario::new()), Scenario::load)?).await?;
    let home = tempfile::TempDir::with_prefix("kinet-model-").context("cannot make a scratch home. Set TMPDIR")?;
    let mut env = BTreeMap::new();
    for cli in Cli::ALL {
        env.extend(model.connect(cli, home.path())?);
    }
    let for_direct = [
        ("KINET_HOME", home.path().join(".kinet").display().to_string()),
        ("OPENAI_BASE_URL", format!("{}/v1", model.url())),
        ("OPENAI_API_KEY", ScriptedModel::KEY.to_owned()),
    ];
    env.extend(for_direct.map(|(name, value)| (name.to_owned(), value)));
    if json {
        print_json(&json!({ "url": model.url(), "env": env }))?;
    } else {
        let settings = env.iter().map(|(name, value)| format!("  {name}={} \\\n", shell_words::quote(value)));
        let command = format!("env -i PATH=\"$PATH\" \\\n{}  kinet run \"Hello\"", settings.collect::<String>());
        let url = model.url();
        say(&format!("The scripted model is at {url}. To run a turn against it:\n\n{command}\n"))?;
        say(&format!("{url}/requests shows what it received. Ctrl-C stops it, and removes that home."))?;
    }
    Ok(signals.quit().await)
}
