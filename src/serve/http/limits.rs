//! What the server was started with, and how far a client's spec may go within that.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::failure::Failure;
use crate::{Access, Approve, SessionSpec};

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub address: SocketAddr,
    pub roots: Vec<PathBuf>,
    pub access: Access,
    pub approve: Approve,
    /// The network and the standing approvals, which a session gets unless it asks for less.
    pub grants: SessionSpec,
    pub engine: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_live: usize,
    pub close_idle_after: Duration,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
}

impl Settings {
    pub(super) fn serves(&self, folder: &Path) -> bool {
        self.roots.iter().any(|root| folder.starts_with(root))
    }

    /// The folder that a client names, with links resolved. The refusal does not say whether it exists. It blocks.
    pub(super) fn folder(&self, named: Option<&Path>) -> Result<PathBuf, Failure> {
        let folder = self.roots.first().cloned().unwrap_or_default().join(named.unwrap_or(".".as_ref()));
        folder.canonicalize().ok().filter(|folder| self.serves(folder)).ok_or_else(|| {
            Failure::forbidden(format!("{} is not a folder under this server's roots. See --root.", folder.display()))
        })
    }

    /// Refuses, by its name, a field that would pass these limits. It blocks.
    pub(super) fn admit(&self, spec: &SessionSpec) -> Result<(), Failure> {
        if let Some(asked) = spec.access.filter(|access| *access > self.access) {
            let (asked, widest) = (asked.name(), self.access.name());
            return Err(Failure::forbidden(format!("{asked} `access` is wider than this server's, which is {widest}")));
        }
        if let Some((field, _)) =
            [("raw", spec.raw), ("ephemeral", spec.ephemeral)].iter().find(|it| it.1 == Some(true))
        {
            return Err(Failure::invalid(format!("clients read a session from its log, so `{field}` cannot be set")));
        }
        let kept = self.narrow(spec);
        let lost = [
            ("add_dirs", count(&kept.add_dirs) < count(&spec.add_dirs), "each folder is under a --root"),
            ("approve", spec.approve.is_some() && kept.approve != spec.approve, "its --approve is as wide"),
            ("network", spec.network == Some(true) && kept.network != spec.network, "it has --network"),
            (
                "allow_commands",
                count(&kept.allow_commands) < count(&spec.allow_commands),
                "it has that --allow-command",
            ),
            ("trust", spec.trust == Some(true) && kept.trust != spec.trust, "it has --access full"),
            ("mcp_servers", count(&kept.mcp_servers) < count(&spec.mcp_servers), "it has --access full"),
            ("engine_args", count(&kept.engine_args) < count(&spec.engine_args), "it has --access full"),
        ];
        lost.into_iter().find(|(_, is_lost, _)| *is_lost).map_or(Ok(()), |(field, _, condition)| {
            Err(Failure::invalid(format!("this server takes that `{field}` only if {condition}. Leave it out.")))
        })
    }

    /// The tools and grants of `spec` that stay within these limits, and the server's own for the rest. It blocks.
    pub(super) fn narrow(&self, spec: &SessionSpec) -> SessionSpec {
        let is_open = self.access == Access::Full;
        let mut kept = self.grants.clone();
        kept.tools.clone_from(&spec.tools);
        let served = |folder: &PathBuf| self.folder(Some(folder)).ok();
        kept.add_dirs = spec.add_dirs.as_ref().map(|folders| folders.iter().filter_map(served).collect());
        kept.approve = Some(match (spec.approve.unwrap_or(self.approve), self.approve) {
            (asked, Approve::Allow) | (asked @ Approve::Deny, _) => asked,
            (asked, _) if is_open => asked,
            (_, own) => own,
        });
        kept.network = spec.network.filter(|asked| is_open || !asked).or(kept.network);
        let own_patterns = self.grants.allow_commands.as_deref().unwrap_or_default();
        let is_granted =
            |pattern: &&String| is_open || self.approve == Approve::Allow || own_patterns.contains(pattern);
        let patterns = spec.allow_commands.as_ref().map(|asked| asked.iter().filter(is_granted).cloned().collect());
        kept.allow_commands = patterns.or(kept.allow_commands);
        if is_open {
            (kept.trust, kept.mcp_servers, kept.engine_args) =
                (spec.trust, spec.mcp_servers.clone(), spec.engine_args.clone());
        }
        kept
    }
}

pub(super) fn count<T>(list: &Option<T>) -> usize
where
    for<'a> &'a T: IntoIterator,
{
    list.iter().flatten().count()
}
