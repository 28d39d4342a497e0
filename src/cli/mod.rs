//! Parsing the command line, and one module for each command.

mod acp;
mod chat;
mod completions;
mod context;
mod demo;
mod doctor;
mod follow;
mod index;
mod input;
mod logging;
mod mcp;
mod memory;
mod options;
mod render;
mod run;
mod serve;
mod sessions;
mod signals;
mod status;
mod terminal;
mod trust;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::status::Status;

/// Run an agent turn on Claude Code, Codex or a model API, with the same rules and one stream of events.
#[derive(Parser)]
#[command(name = "kinet", version, max_term_width = 110, after_help = "Try `kinet demo` first: it needs no account.")]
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
    /// Serve sessions over HTTP, SSE and AG-UI, with a console for the browser
    Serve(serve::Arguments),
    /// Be an agent for an editor, by the Agent Client Protocol on stdio
    Acp(acp::Arguments),
    /// Prove against the installed CLIs what reaches the model, at no cost
    Verify(verify::Arguments),
    /// Map this repository's files, packages and symbols in .kinet/index.md
    Index(index::Arguments),
    /// Show what a turn would be given, and why
    Context(context::Arguments),
    /// List, replay, export or remove stored sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Keep facts that every engine is given
    Memory(memory::Arguments),
    /// Keep longer knowledge: a summary that every engine is given, and artifacts to read
    Knowledge(Box<memory::knowledge::Arguments>),
    /// Serve memory, the index and the context report to another agent, by MCP on stdio
    Mcp(mcp::Arguments),
    /// Let this repository's hooks, MCP servers and settings load, until they change
    Trust(trust::Arguments),
    /// Say which engines are usable, and how to fix the rest
    Doctor(doctor::Arguments),
    /// Run one turn on each engine against a scripted model, with no account, key or network
    Demo,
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
    let Arguments { command, verbose } = Arguments::parse();
    logging::start(verbose);
    let status = match command {
        Command::Run(arguments) => block_on(run::main(arguments)),
        Command::Chat(arguments) => block_on(chat::main(arguments)),
        Command::Serve(arguments) => block_on(serve::main(arguments)),
        Command::Acp(arguments) => block_on(acp::main(arguments)),
        Command::Verify(arguments) => block_on(verify::main(arguments)),
        Command::Index(arguments) => index::main(&arguments),
        Command::Context(arguments) => context::main(arguments),
        Command::Sessions(command) => sessions::main(command),
        Command::Memory(arguments) => block_on(memory::main(arguments)),
        Command::Knowledge(arguments) => memory::knowledge::main(*arguments),
        Command::Mcp(arguments) => block_on(mcp::main(arguments)),
        Command::Trust(arguments) => trust::main(&arguments),
        Command::Doctor(arguments) => block_on(doctor::main(arguments)),
        Command::Demo => block_on(demo::main()),
        Command::Completions { shell } => completions::main(shell),
        Command::Fixture { arguments } => return kinet::testing::run_fixture(arguments),
    };
    status.unwrap_or_else(|error| Status::report(&error)).into()
}

/// Sessions run on a worker, so that signals and time limits work while this thread waits to write.
fn block_on(command: impl Future<Output = anyhow::Result<Status>>) -> anyhow::Result<Status> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let status = runtime.block_on(command);
    // A read of stdin cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    status
}
