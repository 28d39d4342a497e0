//! Starting an agent as its manifest says, with kinet's files, shell and tools.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::files::{self, Readers};
use crate::base::off_runtime;
use crate::engine::confines::Confines;
use crate::engine::executable::Executable;
use crate::engine::kit::{HostTool, Process, ScratchFiles};
use crate::engine::lent_shell::LentShell;
use crate::engine::manifest::SERVER_INSTRUCTIONS;
use crate::engine::manifest::dialect::When;
use crate::engine::tool_server::ToolServer;
use crate::engine::{Setup, Trust};
use crate::process::ScratchFolder;
use crate::{Access, Error};

/// What a running agent was given.
pub(super) struct Site {
    pub rules_file: PathBuf,
    /// A folder whose files the agent adds to a call's result, and then removes.
    pub mailbox: Option<PathBuf>,
    /// The names of the files that it loads by itself, when it reads anything beside or below one.
    pub loads_on_read: Vec<String>,
    pub shell: Option<LentShell>,
    pub server: Option<ToolServer>,
    pub tools: Vec<HostTool>,
    confines: Option<Confines>,
    folder: ScratchFolder,
}

/// Whether the agent may read the repository's own files and settings.
pub(super) fn is_trusted(setup: &Setup) -> bool {
    setup.trust != Trust::Withheld && setup.project_files
}

pub(super) async fn start(executable: &Executable, setup: &Setup, standing: &str) -> Result<(Process, Site), Error> {
    let (own, given) = (executable.clone(), setup.clone());
    let (executable, mut site) = off_runtime(move || furnish(own, &given)).await?;
    let command = executable.command(&setup.cwd).await?;
    let process = match &site.confines {
        Some(confines) => confines.spawn(command.as_std(), ScratchFiles::default()).await?,
        None => {
            let guarded: Vec<_> = setup.bounds.confinement.guarded().cloned().collect();
            Process::spawn_guarding(command, ScratchFiles::default(), &guarded)?
        }
    };
    let shell = site.shell.take();
    site.shell = off_runtime(|| shell.map(LentShell::prove).transpose()).await?;
    let (manifest, folder) = (&executable.manifest, site.folder.path().join("kinet"));
    if is_trusted(setup) || !manifest.acp.servers_need_trust {
        let way_out = site.shell.as_ref().and_then(|shell| shell.way_out(setup));
        let tools = setup.tools.iter().cloned().chain(way_out).collect();
        site.tools = HostTool::all(&Setup { tools, ..setup.clone() });
        let instructions = if manifest.injection.channel == SERVER_INSTRUCTIONS { standing } else { "" };
        if !(site.tools.is_empty() && instructions.is_empty()) {
            let server = ToolServer::start(&folder, site.tools.clone(), instructions.to_owned()).await;
            site.server = Some(server.map_err(|cause| Error::storage("make a pipe in", &folder, &cause))?);
        }
    }
    Ok((process, site))
}

/// Writes the agent's files, and gives its command with all that the manifest adds. It blocks.
fn furnish(mut executable: Executable, setup: &Setup) -> Result<(Executable, Site), Error> {
    executable.locate()?;
    refuse_what_would_run(&executable, setup)?;
    let (dialect, scratch) = (executable.manifest.acp.clone(), ScratchFolder::new(&executable.environment)?);
    let [folder, temporary, rules_file, mailbox] =
        ["kinet", "tmp", "kinet/rules.md", "kinet/late"].map(|name| scratch.path().join(name));
    files::create_private_dir(&mailbox).and(files::create_private_dir(&temporary))?;
    let is_confined = setup.access != Access::Full;
    let confine = || Confines::for_agent(&executable, &setup.bounds, scratch.path());
    let confines = (is_confined && !dialect.asks).then(confine).transpose().map_err(|error| {
        let fix = format!("Its manifest does not say that it asks, and {error} Or use `.access()` full.");
        executable.manifest.cannot_honour(&format!("`.access()` {}", setup.access.name()), &fix)
    })?;
    let names = dialect.launch.iter().flat_map(|launch| launch.env.keys()).collect();
    let lend = || LentShell::new(&folder, &temporary, &setup.bounds, &executable.environment, names);
    let shell = (dialect.lends_shell && dialect.asks && !setup.workspace.is_empty()).then(lend).transpose()?;
    let (environment, secret) = (&mut executable.environment, PathBuf::from(uuid::Uuid::new_v4().to_string()));
    if let Some(shell) = &shell {
        shell.lend(environment);
    }
    let shell_path = shell.as_ref().map_or("/bin/sh".as_ref(), |shell| &*shell.path);
    for launch in &dialect.launch {
        let applies = match launch.when {
            When::Always | When::AddedFolder => true,
            When::Confined => is_confined,
            When::Offline => is_confined && !setup.network,
            When::Trusted | When::Untrusted => is_trusted(setup) == (launch.when == When::Trusted),
            When::Ephemeral => setup.state_dir.is_none(),
        };
        let once = std::slice::from_ref(&setup.cwd);
        let times = if launch.when == When::AddedFolder { setup.workspace.get(1..).unwrap_or_default() } else { once };
        for added in times.iter().filter(|_| applies) {
            let keys = ["{folder}", "{temporary}", "{rules}", "{shell}", "{secret}", "{added}"];
            let values: [&Path; 6] = [&folder, &temporary, &rules_file, shell_path, &secret, added];
            let put = |text: String, (key, value): (&&str, &Path)| text.replace(key, &value.to_string_lossy());
            let fill = |text: &str| keys.iter().zip(values).fold(text.to_owned(), put);
            executable.manifest.args.extend(launch.args.iter().map(|word| fill(word)));
            for (name, value) in &launch.env {
                let mut whole = environment.get(name).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
                lay_over(&mut whole, value, &fill);
                environment.set(name, whole.as_str().map_or_else(|| whole.to_string(), str::to_owned));
            }
            for (name, text) in &launch.files {
                files::replace(&folder.join(name), fill(text).as_bytes(), Readers::Owner)?;
            }
        }
    }
    let (mailbox, loads_on_read) =
        (dialect.collects_rules.then_some(mailbox), if is_trusted(setup) { dialect.loads_on_read } else { Vec::new() });
    let site =
        Site { rules_file, mailbox, loads_on_read, shell, server: None, tools: Vec::new(), confines, folder: scratch };
    Ok((executable, site))
}

fn refuse_what_would_run(Executable { manifest, .. }: &Executable, setup: &Setup) -> Result<(), Error> {
    let folders = setup.project_folders().filter(|_| setup.trust != Trust::Given);
    let mut paths = folders.flat_map(|folder| manifest.acp.runs_untrusted.iter().map(|name| folder.join(name)));
    paths.find(|path| path.exists()).map_or(Ok(()), |path| {
        let fix = format!(
            "It would use {} all the same. Read that, then run `kinet trust` or pass `.trust()`.",
            path.display()
        );
        Err(manifest.cannot_honour("a repository that is not trusted", &fix))
    })
}

/// Tables are merged, lists are joined, and anything else is replaced.
fn lay_over(whole: &mut Value, ours: &Value, fill: &impl Fn(&str) -> String) {
    match ours {
        Value::Object(fields) => {
            *whole = Some(whole.take()).filter(Value::is_object).unwrap_or_default();
            fields.iter().for_each(|(name, field)| lay_over(&mut whole[name], field, fill));
        }
        Value::Array(items) => {
            let filled = items.iter().map(|item| item.as_str().map_or_else(|| item.clone(), |text| fill(text).into()));
            *whole = whole.as_array().into_iter().flatten().cloned().chain(filled).collect();
        }
        Value::String(text) => *whole = fill(text).into(),
        other => *whole = other.clone(),
    }
}
