//! The commands that show or set the engine, the model and the effort.

use anyhow::Result;
use kinet::engine::Model;
use kinet::{Runner, Session, SessionSpec};

use crate::cli::doctor::print_engines;
use crate::cli::output::{BOLD, hint, paint, print_table, printable};

pub async fn engine(runner: &Runner, session: &Session, name: &str) -> Result<()> {
    if name.is_empty() {
        return Ok(print_engines(&runner.engines().await)?);
    }
    session.set_engine(name)?;
    hint(&format!("The next turn runs on {name}, which is told what it missed."));
    Ok(())
}

pub fn effort(session: &Session, level: &str) -> Result<()> {
    if !level.is_empty() {
        let mut change = SessionSpec::default();
        change.effort = Some(if level == "default" { "" } else { level }.to_owned());
        session.configure(change)?;
    }
    hint(&format!("The next turn uses {} effort.", session.effort().as_deref().unwrap_or("the default")));
    Ok(())
}

pub async fn model(runner: &Runner, session: &Session, name: &str) -> Result<()> {
    if !name.is_empty() {
        session.set_model(name)?;
        hint(&format!("The next turn uses {name}."));
        return Ok(());
    }
    let chosen = session.model();
    let row = |model: &Model| {
        let in_use = chosen.as_ref().map_or(model.is_default, |chosen| *chosen == model.id);
        vec![format!("{} {}", if in_use { "*" } else { " " }, paint(BOLD, &model.id)), printable(&model.title)]
    };
    print_table(runner.models(&session.engine()).await?.iter().map(row))?;
    hint("Switch with /model NAME. A name that is not listed may work too.");
    Ok(())
}
