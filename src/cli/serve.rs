//! Serving other programs: `kinet serve`, `kinet acp` and `kinet mcp`.

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use kinet::serve::{Server, ServerBuilder};
use kinet::tool::ToolContext;
use kinet::{Access, Approve, Runner, SessionSpec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::options::{Grants, GuidanceOptions, access_level, policy, seconds, session};
use super::output::{BOLD, DIM, or_log, paint, print_json, print_warning};
use super::signals::Signals;
use super::status::Status;

/// Each client takes two descriptors and each engine several, and the usual limit is 1,024 or less.
const OPEN_FILES: u64 = 8192;

#[derive(clap::Args)]
pub struct Http {
    /// 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 4747, help_heading = "Server")]
    port: u16,
    /// The address to listen on. There is no TLS, so think before you leave loopback
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", help_heading = "Server")]
    host: IpAddr,
    /// A folder that sessions may work in or under; the first is the default
    #[arg(long, short = 'C', alias = "cwd", value_name = "DIR", default_value = ".", help_heading = "Server")]
    root: Vec<PathBuf>,
    /// The engine of a new session that names none
    #[arg(short, long, value_name = "NAME", help_heading = "New sessions")]
    engine: Option<String>,
    /// That engine's model
    #[arg(short, long, help_heading = "New sessions")]
    model: Option<String>,
    /// How hard that model thinks, such as low, medium or high
    #[arg(long, value_name = "LEVEL", help_heading = "New sessions")]
    effort: Option<String>,
    /// The widest access that any session gets
    #[arg(long, value_name = "LEVEL", default_value = "workspace", value_parser = access_level(), help_heading = "Access")]
    access: Access,
    /// What happens when an agent wants more; with ask, clients answer
    #[arg(long, value_name = "POLICY", default_value = "ask", value_parser = policy(), help_heading = "Access")]
    approve: Approve,
    #[command(flatten, next_help_heading = "Access")]
    grants: Grants,
    /// The most sessions with a live engine
    #[arg(long, value_name = "N", default_value_t = 32, help_heading = "Server")]
    max_live: usize,
    /// Close a session's engine after this many seconds with no turn
    #[arg(long, value_name = "S", default_value = "300", value_parser = seconds, help_heading = "Server")]
    close_idle: Duration,
    /// Let pages from this origin, such as http://localhost:5173, call the API
    #[arg(long, value_name = "ORIGIN", help_heading = "Server")]
    allow_origin: Vec<String>,
    /// Answer to this host name too
    #[arg(long, value_name = "NAME", help_heading = "Server")]
    allow_host: Vec<String>,
    /// Print {"url", "token"} as one line of JSON
    #[arg(long, help_heading = "Server")]
    json: bool,
}

pub async fn http(arguments: Http) -> Result<Status> {
    let mut server = Server::builder(Runner::new()?).address((arguments.host, arguments.port));
    server = server.access(arguments.access).approve(arguments.approve).network(arguments.grants.network);
    server = arguments.grants.allow_command.into_iter().fold(server, ServerBuilder::allow_command);
    server = server.max_live(arguments.max_live).close_idle_after(arguments.close_idle);
    server = arguments.root.into_iter().fold(server, ServerBuilder::root);
    server = arguments.engine.into_iter().fold(server, ServerBuilder::engine);
    server = arguments.model.into_iter().fold(server, ServerBuilder::model);
    server = arguments.effort.into_iter().fold(server, ServerBuilder::effort);
    server = arguments.allow_origin.into_iter().fold(server, ServerBuilder::allow_origin);
    let server = arguments.allow_host.into_iter().fold(server, ServerBuilder::allow_host).bind().await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    allow_more_open_files();

    if !arguments.host.is_loopback() {
        print_warning("this is plain HTTP beyond loopback, and whoever reads the token can run commands as you");
    }
    if arguments.json {
        print_json(&serde_json::json!({ "url": server.url(), "token": server.token() }))?;
    } else {
        let address = paint(BOLD, &format!("{}/#token={}", server.url(), server.token()));
        let advice = paint(DIM, "Keep that address to yourself. The API is under /v1. Ctrl-C stops.");
        writeln!(anstream::stdout(), "The console is at {address}\n{advice}")?;
    }
    io::stdout().flush()?;
    let mut status = Status::Completed;
    let stop = async {
        status =
            tokio::select! { _ = interrupt.recv() => Status::Cancelled, _ = terminate.recv() => Status::Terminated };
    };
    server.run(stop).await?;
    Ok(status)
}

fn allow_more_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    if current.is_some_and(|current| current < wanted) {
        or_log(setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }), "allow more open files");
    }
}

/// An editor keeps many sessions open and uses few.
const IDLE_ENGINE_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Acp {
    /// claude, codex, gemini, opencode, direct or an engine of your own [default: the session's, the config's, else the first usable]
    #[arg(short, long, value_name = "NAME")]
    engine: Option<String>,
    /// The model. Direct's is PROVIDER/NAME, such as anthropic/claude-sonnet-4-5
    #[arg(short, long)]
    model: Option<String>,
    /// How hard the model thinks, such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// Add one argument to the engine's own command line, such as --engine-arg=--fallback-model=sonnet
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    engine_arg: Vec<String>,
    /// What the agent may do unasked [default: the session's, else workspace]
    #[arg(long, value_name = "LEVEL", value_parser = access_level())]
    access: Option<Access>,
    /// What happens when it wants more
    #[arg(long, value_name = "POLICY", default_value = "ask", value_parser = policy())]
    approve: Approve,
    #[command(flatten)]
    grants: Grants,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
}

pub async fn acp(Acp { engine, model, effort, engine_arg, access, approve, grants, guidance }: Acp) -> Result<Status> {
    let signals = Signals::watch()?;
    let runner = Runner::new()?;
    let mut spec = SessionSpec::default();
    (spec.engine, spec.model, spec.access, spec.approve) = (engine, model, access, Some(approve));
    (spec.effort, spec.engine_args) = (effort, Some(engine_arg).filter(|arguments| !arguments.is_empty()));
    grants.add_to(&mut spec);
    guidance.add_to(&mut spec)?;
    let template = session(&runner, spec).close_idle_engine_after(IDLE_ENGINE_TIME);

    // A signal ends the input, so that the sessions close in the same way.
    let (mut feed, input) = tokio::io::duplex(1 << 16);
    let watcher = signals.clone();
    tokio::spawn(async move {
        let mut stdin = tokio::io::stdin();
        tokio::select! {
            copied = tokio::io::copy(&mut stdin, &mut feed) => or_log(copied, "read from the editor"),
            _ = watcher.quit() => {}
        }
    });
    kinet::serve::acp(runner, template, input, tokio::io::stdout()).await?;
    Ok(signals.status().unwrap_or(Status::Completed))
}

#[derive(clap::Args)]
pub struct Mcp {
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Under read-only, a change to project memory is a proposal too
    #[arg(long, value_name = "LEVEL", default_value = "workspace", value_parser = access_level())]
    access: Access,
}

pub async fn mcp(Mcp { cwd, access }: Mcp) -> Result<Status> {
    let tools = Runner::new()?.default_session().cwd(&cwd).access(access).own_tools()?;
    let mut context = ToolContext::default();
    (context.cwd, context.access) = (cwd.canonicalize()?, access);
    kinet::serve::mcp(tools, context, tokio::io::stdin(), tokio::io::stdout()).await?;
    Ok(Status::Completed)
}
