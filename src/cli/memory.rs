//! `kinet memory`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use kinet::Runner;
use kinet::memory::{Edit, Kind, MemoryDraft, MemoryName, Proposal, Receipt, Shelf, Store};

use super::input;
use super::output::{
    BOLD, DIM, WARN, ago, diff, paint, print_json, print_list, print_table, print_warning, printable, say,
};
use super::status::{Status, UsageError};
use super::terminal::Terminal;

/// A `memory` or `knowledge` command, and the options that they all take.
#[derive(clap::Args)]
pub struct Arguments<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: C,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".", global = true)]
    pub cwd: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save one, or update the one of that name
    Add {
        /// What to remember; `-` reads it from standard input
        text: String,
        /// Its name [default: its first words]
        #[arg(long)]
        name: Option<String>,
        /// command, convention, gotcha, decision or fact [default: fact]
        #[arg(long)]
        kind: Option<Kind>,
        /// Keep it for yourself, in every project
        #[arg(long)]
        personal: bool,
    },
    /// List the project's and your own
    List {
        /// Only your own
        #[arg(long)]
        personal: bool,
    },
    /// Print one
    Show {
        #[command(flatten)]
        which: Which,
        /// Print its replaced and forgotten versions instead
        #[arg(long)]
        versions: bool,
    },
    /// Change one, in $VISUAL or $EDITOR unless the change is given
    Edit {
        #[command(flatten)]
        which: Which,
        /// The new text
        text: Option<String>,
        /// The new kind
        #[arg(long)]
        kind: Option<Kind>,
    },
    /// Find memories and knowledge items
    Search {
        /// Words, in any order
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Take one out of use; it can be restored
    Forget(Which),
    /// Bring back one that was forgotten, or the text that it replaced
    Restore {
        #[command(flatten)]
        which: Which,
        /// Which earlier version, as `show --versions` numbers them [default: the latest]
        #[arg(long, value_name = "N")]
        version: Option<usize>,
    },
    /// Accept or reject what agents have proposed
    Review(Review),
}

#[derive(clap::Args)]
pub struct Which {
    /// Its name
    name: String,
    /// Your own, even if the project has one of this name
    #[arg(long)]
    personal: bool,
}

impl From<Which> for MemoryName {
    fn from(Which { name, personal }: Which) -> Self {
        if personal { Self::new(name).shelf(Shelf::Personal) } else { Self::new(name) }
    }
}

pub async fn main(Arguments { command, cwd, json }: Arguments<Command>) -> Result<Status> {
    let store = Runner::new()?.memory(cwd)?;
    let apply = |edit: Edit| anyhow::Ok(print_receipt(&store.apply(edit)?, json)?);
    match command {
        Command::Add { text, name, kind, personal } => {
            let text = if text == "-" { input::text_file("/dev/stdin".as_ref(), "`-`")? } else { text };
            let mut draft = MemoryDraft::new(text).shelf(if personal { Shelf::Personal } else { Shelf::Project });
            (draft.name, draft.kind) = (name, kind);
            apply(draft.into())?;
        }
        Command::List { personal } => {
            let mut listing = store.memories();
            listing.entries.retain(|memory| !personal || memory.shelf == Shelf::Personal);
            let empty = "No memories yet. Add one with `kinet memory add TEXT`.";
            print_warnings(&listing.problems);
            print_list(&listing.entries, json, empty, ["NAME", "KIND", "WHOSE", "TEXT"], |memory| {
                [memory.name.clone(), memory.kind.to_string(), memory.shelf.to_string(), first_line(&memory.text)]
            })?;
        }
        Command::Show { which, versions: false } if json => print_json(&store.memory(&which.into())?)?,
        Command::Show { which, versions: false } => say(&printable(&store.memory(&which.into())?.text))?,
        Command::Show { which, versions: true } => show_versions(&store.earlier_versions(&which.into())?, json)?,
        Command::Edit { which, text, kind } => edit(&store, &which.into(), text, kind, apply).await?,
        Command::Search { words } => search(&store, &words.join(" "), json)?,
        Command::Forget(which) => apply(Edit::ForgetMemory(which.into()))?,
        Command::Restore { which, version } => {
            let mut name = MemoryName::from(which);
            name.version = version;
            apply(Edit::RestoreMemory(name))?;
        }
        Command::Review(arguments) => review(&store, arguments, json).await?,
    }
    Ok(Status::Completed)
}

fn show_versions(versions: &[String], json: bool) -> io::Result<()> {
    match versions {
        _ if json => print_json(&versions),
        [] => writeln!(io::stderr(), "No earlier version is kept."),
        _ => versions.iter().zip(1..).try_for_each(|(text, number)| {
            writeln!(anstream::stdout(), "{}\n{}", paint(DIM, &format!("Version {number}")), printable(text))
        }),
    }
}

fn search(store: &Store, query: &str, json: bool) -> Result<()> {
    let hits = store.search(query)?;
    let rows = hits.iter().map(|hit| [printable(&hit.name), paint(DIM, &hit.sort), printable(&first_line(&hit.text))]);
    Ok(match hits.is_empty() {
        _ if json => print_json(&hits),
        true => writeln!(io::stderr(), "Nothing matches."),
        false => print_table(rows),
    }?)
}

async fn edit(
    store: &Store,
    name: &MemoryName,
    text: Option<String>,
    kind: Option<Kind>,
    apply: impl Fn(Edit) -> Result<()>,
) -> Result<()> {
    let memory = store.memory(name)?;
    let draft = |text| MemoryDraft::new(text).name(&memory.name).shelf(memory.shelf).kind(kind.unwrap_or(memory.kind));
    if text.is_some() || kind.is_some() {
        return apply(draft(text.unwrap_or_else(|| memory.text.clone())).into());
    }
    let Some(editor) = input::editor() else {
        return Err(UsageError("no editor is set. Set EDITOR, or give the new text after the name.".to_owned()).into());
    };
    let copy = tempfile::Builder::new().prefix("kinet-memory-").suffix(".md").tempfile()?.into_temp_path();
    std::fs::write(&copy, format!("{}\n", memory.text))?;
    input::run_editor(&editor, &copy).await.context("nothing was changed")?;
    let saved = match store.memory(name) {
        Ok(now) if now != memory => Err(anyhow::anyhow!("{} changed while you were editing it", memory.name)),
        _ => apply(draft(input::text_file(&copy, "the editor")?).into()),
    };
    saved.or_else(|error| Err(error.context(format!("not saved; your text is in {}", copy.keep()?.display()))))
}

#[derive(clap::Args)]
pub struct Review {
    /// Show the proposals without asking about them
    #[arg(long, conflicts_with_all = ["accept", "reject"])]
    list: bool,
    /// Accept this proposal
    #[arg(long, value_name = "ID")]
    accept: Vec<String>,
    /// Reject this proposal
    #[arg(long, value_name = "ID")]
    reject: Vec<String>,
}

async fn review(store: &Store, Review { list, accept, reject }: Review, json: bool) -> Result<()> {
    if !accept.is_empty() || !reject.is_empty() {
        accept.iter().try_for_each(|id| anyhow::Ok(print_receipt(&store.accept(id)?, json)?))?;
        return Ok(reject.iter().try_for_each(|id| store.reject(id))?);
    }
    let waiting = store.proposals();
    print_warnings(&waiting.problems);
    if json {
        return Ok(print_json(&waiting.entries)?);
    }
    let terminal = Terminal::open().filter(|_| !list);
    for proposal in &waiting.entries {
        show_proposal(proposal)?;
        let Some(terminal) = &terminal else { continue };
        if !decide(store, terminal, proposal).await? {
            break;
        }
    }
    if waiting.entries.is_empty() {
        writeln!(io::stderr(), "No proposals are waiting.")?;
    } else if terminal.is_none() {
        writeln!(io::stderr(), "Decide with `kinet memory review --accept ID` or `--reject ID`.")?;
    }
    Ok(())
}

/// Gives `false` if the user quits.
async fn decide(store: &Store, terminal: &Terminal, proposal: &Proposal) -> Result<bool> {
    let can_accept = proposal.problem.is_none();
    let question = if can_accept { "[a]ccept, [r]eject, [s]kip or [q]uit?" } else { "[r]eject, [s]kip or [q]uit?" };
    loop {
        match terminal.ask(question).await.map(|reply| reply.to_lowercase()).as_deref() {
            Some("a" | "accept") if can_accept => print_receipt(&store.accept(&proposal.id)?, false)?,
            Some("r" | "reject") => store.reject(&proposal.id)?,
            Some("s" | "skip") => {}
            Some("q" | "quit") | None => return Ok(false),
            _ => continue,
        }
        return Ok(true);
    }
}

fn show_proposal(proposal: &Proposal) -> io::Result<()> {
    let mut out = anstream::stdout();
    let origin = format!("{} · {} · {}", proposal.id, proposal.root.display(), ago(proposal.created));
    writeln!(out, "{}\n{}", paint(BOLD, &proposal.title), paint(DIM, &origin))?;
    for change in &proposal.changes {
        write!(out, "{}", diff(change.diff.as_deref().unwrap_or(&change.path.to_string_lossy())))?;
    }
    writeln!(out, "{}", paint(WARN, proposal.problem.as_deref().unwrap_or_default()))
}

pub fn print_warnings(warnings: &[String]) {
    warnings.iter().for_each(|text| print_warning(text));
}

pub fn print_receipt(receipt: &Receipt, json: bool) -> io::Result<()> {
    print_warnings(&receipt.warnings);
    if json { print_json(receipt) } else { writeln!(io::stdout(), "{}", printable(&receipt.message)) }
}

pub fn first_line(text: &str) -> String {
    let line: String = text.lines().next().unwrap_or_default().chars().take(80).collect();
    if line.len() < text.len() { line + "…" } else { line }
}
