//! `kinet knowledge`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kinet::Runner;
use kinet::memory::{Edit, Finding, Item, ItemDraft, ItemName, Reference, ReferenceKind, Store};

use super::input;
use super::memory::{Arguments, first_line, print_receipt, print_warnings};
use super::output::{BOLD, DIM, WARN, ago, name_of, paint, print_json, print_list, print_table, printable};
use super::status::{Status, UsageError};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the items
    List {
        /// List the archived ones instead
        #[arg(long)]
        archived: bool,
    },
    /// Print an item, or one of its artifacts
    Show { slug: String, artifact: Option<String> },
    /// Make an item. It needs --title, --summary, and --text or --artifact
    Add(Fields),
    /// Change an item. With no change given, confirm that it still holds
    Update(Fields),
    /// Move an item to .archived/
    Archive { slug: String },
    /// Bring back an archived item, or the version that an item replaced
    Restore { slug: String },
    /// Report schema faults, stale items and broken references; exit with 1 if there are any
    Audit,
    /// Install or update the system items in a folder of templates
    Sync {
        templates: PathBuf,
        /// Also archive the system items that the folder lacks
        #[arg(long)]
        prune: bool,
    },
}

#[derive(clap::Args)]
pub struct Fields {
    /// 3 to 60 of a-z, 0-9 and _; `.` stands for this project's own item
    slug: String,
    /// Up to 100 characters
    #[arg(long)]
    title: Option<String>,
    /// Up to 800 characters. Turns are given this
    #[arg(long)]
    summary: Option<String>,
    /// The text of the artifact overview.md
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// A text file to store as an artifact, under its own name or NAME
    #[arg(long, value_name = "[NAME=]FILE")]
    artifact: Vec<String>,
    /// context, playbook, reference or pitfall [default: context]
    #[arg(long)]
    purpose: Option<String>,
    /// workspace, project or ecosystem [default: by the slug]
    #[arg(long)]
    scope: Option<String>,
    /// Such as operations [default: engineering]
    #[arg(long)]
    domain: Option<String>,
    /// The item's own version [default: 1.0]
    #[arg(long)]
    version: Option<String>,
    /// A file, a URL or a conversation's id. Those given replace the old ones; '' leaves none
    #[arg(long, value_name = "VALUE")]
    reference: Option<Vec<String>>,
    /// A word to find it by. Those given replace the old ones; '' leaves none
    #[arg(long)]
    tag: Option<Vec<String>>,
}

pub fn main(Arguments { command, cwd, json }: Arguments<Command>) -> Result<Status> {
    let store = Runner::new()?.memory(&cwd)?;
    let apply = |edit: Edit| anyhow::Ok(print_receipt(&store.apply(edit)?, json)?);
    let named = |slug: String| ItemName::new(full_slug(&store, slug));
    match command {
        Command::List { archived } => {
            let listing = if archived { store.archived_items() } else { store.items() };
            let empty =
                if archived { "No item is archived." } else { "No items yet. See `kinet knowledge add --help`." };
            print_warnings(&listing.problems);
            print_list(&listing.entries, json, empty, ["SLUG", "OWNER", "MODIFIED", "TITLE"], |item| {
                let owner = if item.system { "system" } else { "user" }.to_owned();
                [item.slug.clone(), owner, item.modified.map(ago).unwrap_or_default(), first_line(&item.title)]
            })?;
        }
        Command::Show { slug, artifact: None } => show(&store.item(&named(slug).slug)?, json)?,
        Command::Show { slug, artifact: Some(name) } => match store.artifact(&named(slug).slug, &name)? {
            text if json => print_json(&text)?,
            text => writeln!(io::stdout(), "{}", printable(text.trim_end()))?,
        },
        Command::Add(fields) => apply(fields.draft(&store, &cwd)?.into())?,
        Command::Update(fields) => {
            let draft = fields.draft(&store, &cwd)?;
            let item = ItemName::new(store.item(&draft.slug)?.slug);
            apply(if draft == ItemDraft::new(&item.slug) { Edit::ConfirmItem(item) } else { draft.into() })?;
        }
        Command::Archive { slug } => apply(Edit::ArchiveItem(named(slug)))?,
        Command::Restore { slug } => apply(Edit::RestoreItem(named(slug)))?,
        Command::Audit => return audit(&store, json),
        Command::Sync { templates, prune } => {
            let synced = store.sync(templates, prune)?;
            synced.entries.iter().try_for_each(|receipt| print_receipt(receipt, json))?;
            print_warnings(&synced.problems);
            return Ok(Status::of_check(synced.problems.is_empty()));
        }
    }
    Ok(Status::Completed)
}

fn full_slug(store: &Store, slug: String) -> String {
    if slug == "." { store.project_slug() } else { slug }
}

impl Fields {
    fn draft(self, store: &Store, cwd: &Path) -> Result<ItemDraft, UsageError> {
        let mut draft = ItemDraft::new(full_slug(store, self.slug));
        (draft.title, draft.summary, draft.version) = (self.title, self.summary, self.version);
        (draft.purpose, draft.scope, draft.domain) = (self.purpose, self.scope, self.domain);
        let given = |values: Vec<String>| values.into_iter().filter(|value| !value.is_empty());
        draft.tags = self.tag.map(|tags| given(tags).collect());
        draft.references = self.reference.map(|values| given(values).map(|value| reference(value, cwd)).collect());
        draft.artifacts.extend(self.text.map(|text| ("overview.md".to_owned(), format!("{}\n", text.trim_end()))));
        for argument in &self.artifact {
            let own_name = || (argument.rsplit('/').next().unwrap_or_default(), argument.as_str());
            let (name, file) =
                argument.split_once('=').filter(|_| !Path::new(argument).exists()).unwrap_or_else(own_name);
            draft.artifacts.insert(name.to_owned(), input::text_file(file.as_ref(), "--artifact")?);
        }
        Ok(draft)
    }
}

/// A file that is found from the working directory is stored by its full path, so that an audit can check it anywhere.
fn reference(value: String, cwd: &Path) -> Reference {
    let mut reference = Reference::new(value);
    if let (ReferenceKind::File, Ok(path)) = (reference.kind, cwd.join(&reference.value).canonicalize()) {
        reference.value = path.to_string_lossy().into_owned();
    }
    reference
}

fn show(item: &Item, json: bool) -> io::Result<()> {
    if json {
        return print_json(item);
    }
    writeln!(anstream::stdout(), "{}\n{}\n", paint(BOLD, &item.title), printable(&item.summary))?;
    let rows = [("Folder", item.path.display().to_string())].into_iter();
    let rows = rows.chain(item.modified.map(|modified| ("Modified", ago(modified))));
    let rows = rows.chain(item.artifacts.iter().map(|name| ("Artifact", name.clone())));
    let rows = rows.chain(item.references.iter().map(|reference| ("Reference", reference.value.clone())));
    print_table(rows.map(|(label, value)| [paint(DIM, label), printable(&value)]))
}

fn audit(store: &Store, json: bool) -> Result<Status> {
    let findings = store.audit();
    let row = |one: &Finding| [printable(&one.slug), paint(WARN, &name_of(&one.kind)), printable(&one.message)];
    match findings.is_empty() {
        _ if json => print_json(&findings)?,
        true => writeln!(io::stdout(), "Nothing needs attention.")?,
        false => print_table(findings.iter().map(row))?,
    }
    Ok(Status::of_check(findings.is_empty()))
}
