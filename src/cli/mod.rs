//! Parsing the command line, and starting the command.

mod changes;
mod chat;
mod compare;
mod context;
mod demo;
mod doctor;
mod examples;
mod follow;
mod input;
mod knowledge;
mod memory;
mod model;
mod options;
mod output;
mod project;
mod render;
mod run;
mod serve;
mod sessions;
mod signals;
mod status;
mod terminal;
mod verify;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use self::status::Status;

/// Run an agent turn on Claude Code, Codex, Gemini CLI, OpenCode or a model API, with the same rules and one stream of events.
#[derive(Parser)]
#[command(name = "kinet", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Log what kinet does to stderr, without prompts or keys. RUST_LOG works too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Run one turn: the answer on stdout, progress on stderr
    Run(run::Arguments),
    /// Take many turns on a warm engine
    Chat(chat::Arguments),
    /// Run one task on several engines side by side, each in a worktree
    Compare(Box<compare::Arguments>),
    /// Print what a session has changed, as a patch
    Diff(changes::DiffArguments),
    /// Take back the last turn: its changes, and the model's memory of it
    Undo(changes::UndoArguments),
    /// Take the last undo back
    Redo(changes::RedoArguments),
    /// Bring the changes in a session's worktree to the checkout
    Apply(changes::ApplyArguments),
    /// Serve sessions over HTTP, SSE and AG-UI, with a console for the browser
    Serve(serve::Http),
    /// Be an agent for an editor, by the Agent Client Protocol on stdio
    Acp(serve::Acp),
    /// Prove against the installed CLIs what reaches the model, at no cost
    Verify(verify::Verify),
    /// Map this repository's files, packages and symbols in .kinet/index.md
    Index(project::Index),
    /// Show what a turn would be given, and why
    Context(context::Arguments),
    /// List, replay, export or remove stored sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Keep facts that every engine is given
    Memory(memory::Arguments<memory::Command>),
    /// Keep longer knowledge: a summary that every engine is given, and artifacts to read
    Knowledge(Box<memory::Arguments<knowledge::Command>>),
    /// Serve memory, the index and the context report to another agent, by MCP on stdio
    Mcp(serve::Mcp),
    /// Let this repository's hooks, MCP servers and settings load, until they change
    Trust(project::Trust),
    /// Say which engines are usable, and how to fix the rest
    Doctor(doctor::Doctor),
    /// Run one turn on each engine against a scripted model, with no account, key or network
    Demo,
    /// Serve a scripted model, to test prompts and injection from any language with no account
    Model(model::Arguments),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Stand in for `claude` or `codex`, playing a scenario
    #[command(disable_help_flag = true)]
    Fixture {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

pub fn main() -> ExitCode {
    let matches = examples::with_examples(Arguments::command()).get_matches();
    let Arguments { command, verbose } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    start_logging(verbose);
    let status = match command {
        Command::Run(arguments) => block_on(run::main(arguments)),
        Command::Chat(arguments) => block_on(chat::main(arguments)),
        Command::Compare(arguments) => block_on(compare::main(*arguments)),
        Command::Diff(arguments) => changes::print_diff(&arguments),
        Command::Undo(arguments) => block_on(changes::undo(arguments)),
        Command::Redo(arguments) => block_on(changes::redo(arguments)),
        Command::Apply(arguments) => block_on(changes::apply(arguments)),
        Command::Serve(arguments) => block_on(serve::http(arguments)),
        Command::Acp(arguments) => block_on(serve::acp(arguments)),
        Command::Verify(arguments) => block_on(verify::verify(arguments)),
        Command::Index(arguments) => project::index(&arguments),
        Command::Context(arguments) => context::main(arguments),
        Command::Sessions(command) => sessions::main(command),
        Command::Memory(arguments) => block_on(memory::main(arguments)),
        Command::Knowledge(arguments) => knowledge::main(*arguments),
        Command::Mcp(arguments) => block_on(serve::mcp(arguments)),
        Command::Trust(arguments) => project::trust(&arguments),
        Command::Doctor(arguments) => block_on(doctor::doctor(arguments)),
        Command::Demo => block_on(demo::main()),
        Command::Model(arguments) => block_on(model::main(arguments)),
        Command::Completions { shell } => completions(shell),
        Command::Fixture { arguments } => return kinet::testing::run_fixture(arguments),
    };
    ExitCode::from(status.unwrap_or_else(|error| Status::report(&error)) as u8)
}

/// Sessions run on a worker, so that signals and time limits work while this thread waits to write.
fn block_on(command: impl Future<Output = anyhow::Result<Status>>) -> anyhow::Result<Status> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let status = runtime.block_on(command);
    // A read of stdin cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    status
}

/// Logs to stderr, as `-v` or `RUST_LOG` asks.
/// Only kinet's own lines are let through, since another crate's may hold a prompt or a key.
fn start_logging(verbosity: u8) {
    let wanted = match (verbosity, std::env::var("RUST_LOG")) {
        (0, Err(_)) => return,
        // The variable may be meant for another program, in a form that means nothing here.
        (0, Ok(directives)) => directives.parse().unwrap_or_default(),
        (1, _) => Targets::new().with_default(Level::DEBUG),
        _ => Targets::new().with_default(Level::TRACE),
    };
    let is_kinets = filter_fn(|line| line.target().split("::").next() == Some("kinet"));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(wanted).with_filter(is_kinets);
    tracing_subscriber::registry().with(lines).init();
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Status> {
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "kinet", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Status::Completed)
}
