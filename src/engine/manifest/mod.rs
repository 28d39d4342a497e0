//! The TOML file that describes an engine.

pub(crate) mod dialect;
mod user;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use self::dialect::{Dialect, Tokens};
pub(crate) use self::user::UserFile;
use super::{Capabilities, Profile, arguments};
use crate::blocks::Channel;
use crate::guidance::discover::NativeLoading;
use crate::{Error, ErrorKind};

const CLAUDE: &str = include_str!("../../../engines/claude.toml");
const CODEX: &str = include_str!("../../../engines/codex.toml");
const DIRECT: &str = include_str!("../../../engines/direct.toml");
const PLAIN: &str = include_str!("../../../engines/plain.toml");
const ACP: &str = include_str!("../../../engines/acp.toml");
const GEMINI: &str = include_str!("../../../engines/gemini.toml");
const OPENCODE: &str = include_str!("../../../engines/opencode.toml");

/// The built-in engines, in the order in which a default is sought.
pub(crate) const BUILT_IN: [&str; 5] = [CLAUDE, CODEX, DIRECT, GEMINI, OPENCODE];

pub(crate) const PREFIX: &str = "prompt_prefix";
/// A file that an ACP agent reads before each request.
pub(crate) const INSTRUCTIONS_FILE: &str = "instructions_file";
/// The instructions of the MCP server with the host's tools.
pub(crate) const SERVER_INSTRUCTIONS: &str = "server_instructions";

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    #[serde(default, rename = "version")]
    _version: Version,
    /// Whether it came from `KINET_HOME`.
    #[serde(skip)]
    pub is_users: bool,
    #[serde(default)]
    pub name: String,
    pub title: Option<String>,
    pub protocol: Protocol,
    /// The executable, with arguments if need be. The user's settings can replace it.
    #[serde(default)]
    pub command: String,
    /// Arguments for every launch, after the command's own.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables for every launch. One that the caller's environment sets keeps the caller's value.
    #[serde(default)]
    pub default_env: BTreeMap<String, String>,
    /// The `default_env` of a user's manifest. It joins the CLI's environment, so `verify` leaves it out with the rest.
    #[serde(skip)]
    pub own_env: BTreeMap<String, String>,
    /// The command that installs it.
    pub install: Option<String>,
    /// The oldest version that works, such as `2.1.314`.
    pub oldest_version: Option<String>,
    pub injection: Injection,
    #[serde(default)]
    pub loads: NativeLoading,
    #[serde(default)]
    pub capabilities: Capabilities,
    #[serde(default)]
    pub needs: Needs,
    #[serde(default)]
    pub acp: Dialect,
}

/// What a command that runs whole in the sandbox needs there in order to work at all.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Needs {
    pub network: bool,
    /// The providers' keys that it gets.
    pub variables: Vec<String>,
    /// The folders of its own that it may write.
    pub folders: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Protocol {
    Acp,
    Claude,
    Codex,
    Direct,
    Plain,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Injection {
    pub channel: String,
    /// The flag that takes the text. With `-file` appended, Claude Code's takes a file.
    pub flag: Option<String>,
    /// The same, for sub-agents.
    pub sub_agent_flag: Option<String>,
    /// The flag with which a plain command takes a file.
    pub file_flag: Option<String>,
    /// The most bytes that go inline after a flag, where any user of the machine can see them. None by default.
    #[serde(default)]
    pub inline_limit: usize,
}

/// A file that states no version is version 1.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version == 1 { Ok(Self) } else { Err(format!("version {version} is unknown; this kinet reads version 1")) }
    }
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        toml::from_str(text).map_err(|error| Error::invalid(error.to_string()).caused_by(error))
    }

    pub(crate) fn title(&self) -> &str {
        self.title.as_deref().unwrap_or(&self.name)
    }

    /// Whether a user's manifest may take its name, and so its place.
    pub(crate) fn gives_way(&self) -> bool {
        self.protocol == Protocol::Acp && !self.is_users
    }

    pub(crate) fn cannot_honour(&self, what: &str, fix: &str) -> Error {
        Error::new(ErrorKind::Unsupported, format!("{} cannot honour {what}. {fix}", self.title()))
    }

    /// Refuses a version that is known to be too old.
    pub(crate) fn check_version(&self, found: Option<&str>) -> Result<(), Error> {
        let numbers = |text: &str| Vec::from_iter(text.split(['.', '-', ' ']).map_while(|it| it.parse::<u64>().ok()));
        match found.zip(self.oldest_version.as_deref()) {
            Some((found, oldest)) if !numbers(found).is_empty() && numbers(found) < numbers(oldest) => {
                let how = self.install.as_ref().map(|command| format!(" with `{command}`")).unwrap_or_default();
                let message =
                    format!("{} {found} is too old: kinet needs {oldest} or later. Update it{how}.", self.title());
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a caller's argument that names one of the flags which carry the guidance.
    pub(crate) fn check_injection_is_kept(&self, given: &[String]) -> Result<(), Error> {
        let Injection { flag, sub_agent_flag, file_flag, .. } = &self.injection;
        let is_given = |flag: &&String| given.iter().any(|word| word == *flag || arguments::split(word).0 == *flag);
        let found = [flag, sub_agent_flag, file_flag].into_iter().flatten().find(is_given);
        found.map_or(Ok(()), |flag| Err(arguments::refusal(flag, arguments::GUIDANCE)))
    }

    pub(crate) fn profile(&self) -> Profile {
        let Injection { channel, file_flag, inline_limit, .. } = &self.injection;
        let has_no_room = self.protocol == Protocol::Plain && file_flag.is_none() && *inline_limit == 0;
        Profile {
            name: self.name.clone(),
            title: self.title().to_owned(),
            channel: if has_no_room { PREFIX } else { channel }.to_owned(),
            channel_kind: match self.protocol {
                Protocol::Claude => Channel::FixedAtLaunch,
                Protocol::Acp if channel == SERVER_INSTRUCTIONS => Channel::FixedAtLaunch,
                Protocol::Acp if channel == INSTRUCTIONS_FILE => Channel::RebuiltEachRequest,
                Protocol::Acp | Protocol::Codex => Channel::AppendOnly,
                Protocol::Direct | Protocol::Plain => Channel::RebuiltEachRequest,
            },
            capabilities: self.capabilities,
            keeps_history: self.protocol != Protocol::Plain,
            loads: self.loads.clone(),
            counts_late: self.protocol == Protocol::Acp && self.acp.tokens != Tokens::EachRequest,
        }
    }
}
