//! A user's manifest: laid over its protocol's defaults, and held to what that protocol can do.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{ACP, CLAUDE, CODEX, INSTRUCTIONS_FILE, Manifest, PLAIN, PREFIX, Protocol, SERVER_INSTRUCTIONS, Version};
use crate::Error;

const MAX_NAME_BYTES: usize = 64;
/// The keys whose defaults are the protocol's. The others describe one program.
const INHERITED: [&str; 4] = ["args", "injection", "loads", "capabilities"];
const FLAG: &str = "flag";
const FLAG_KEYS: [&str; 4] =
    ["injection.flag", "injection.file_flag", "injection.sub_agent_flag", "injection.inline_limit"];
/// What an ACP agent may have beyond the defaults, if its manifest says so.
const CLAIMABLE: [&str; 4] = ["sandbox", "reaches_outside", "usage", "cost"];

/// What decides how the rest is read.
#[derive(Deserialize)]
struct Head {
    #[serde(default, rename = "version")]
    _version: Version,
    protocol: UserProtocol,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum UserProtocol {
    Acp,
    Claude,
    Codex,
    Plain,
}

/// A file in `KINET_HOME/engines`.
pub(crate) struct UserFile<'a> {
    path: &'a Path,
    text: &'a str,
    /// As much as could be parsed.
    table: Spanned<DeTable<'a>>,
    syntax_error: Option<toml::de::Error>,
}

impl<'a> UserFile<'a> {
    pub(crate) fn new(path: &'a Path, text: &'a str) -> Self {
        let (table, errors) = DeTable::parse_recoverable(text);
        Self { path, text, table, syntax_error: errors.into_iter().next() }
    }

    /// The engine's name, which even a broken file has. It becomes a folder's name and part of a variable's.
    pub(crate) fn name(&self) -> Result<String, Error> {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = self.value("name").and_then(|name| name.get_ref().as_str()).unwrap_or(&stem);
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_safe = name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "-_".contains(c));
        if is_safe && name.len() <= MAX_NAME_BYTES {
            return Ok(name.to_owned());
        }
        let problem = format!(
            "{name:?} cannot name an engine. Set `name` to at most {MAX_NAME_BYTES} of a-z, 0-9, - and _, starting \
             with a letter or a digit."
        );
        Err(self.error_at("name", &problem))
    }

    pub(crate) fn manifest(&self) -> Result<Manifest, Error> {
        self.syntax_error.as_ref().map_or(Ok(()), |error| Err(self.toml_error(error)))?;
        let defaults = match self.read::<Head>(self.table.clone())?.protocol {
            UserProtocol::Acp => ACP,
            UserProtocol::Claude => CLAUDE,
            UserProtocol::Codex => CODEX,
            UserProtocol::Plain => PLAIN,
        };
        let base = Manifest::parse(defaults)?;
        let mut manifest: Manifest = self.read(self.over(defaults))?;
        manifest.name = self.name()?;
        manifest.is_users = true;
        manifest.command = self.command(&manifest.command)?;
        manifest.own_env = std::mem::replace(&mut manifest.default_env, base.default_env.clone());
        if let Some(home) = &mut manifest.loads.home
            && let Some(folder) = home.variable.as_ref().and_then(|variable| manifest.own_env.get(variable))
        {
            home.folder = folder.into();
        }
        self.check_keys(&base)?;
        self.check_capabilities(&manifest, &base)?;
        self.settle_channel(&mut manifest, &base)?;
        Ok(manifest)
    }

    /// An error at the line of `key`, which may be `table.key`.
    pub(crate) fn error_at(&self, key: &str, problem: &str) -> Error {
        self.error(self.value(key).map_or(0, |value| value.span().start), problem)
    }

    /// The file's keys over those of `defaults`. They keep their places, so an error still finds its line.
    fn over(&self, defaults: &'a str) -> Spanned<DeTable<'a>> {
        let mut merged = self.table.clone();
        let defaults = DeTable::parse_recoverable(defaults).0.into_inner();
        for (key, default) in defaults.into_iter().filter(|(key, _)| INHERITED.contains(&&**key.get_ref())) {
            let own = merged.get_mut().entry(key).or_insert_with(|| default.clone());
            if let (DeValue::Table(own), DeValue::Table(default)) = (own.get_mut(), default.into_inner()) {
                for (key, value) in default {
                    own.entry(key).or_insert(value);
                }
            }
        }
        merged
    }

    /// A relative path starts at the manifest, so that a repository cannot supply the engine.
    fn command(&self, line: &str) -> Result<String, Error> {
        let mut words = shell_words::split(line).map_err(|cause| {
            self.error_at("command", &format!("`command` has a {cause}. Quote it as a shell would."))
        })?;
        let Some(program) = words.first_mut() else {
            return Err(self.error_at("command", "`command` is missing or empty. Set it to the program to run."));
        };
        if program.contains('/') && !program.starts_with(['/', '~']) {
            *program = self.path.with_file_name(program.trim_start_matches("./")).to_string_lossy().into_owned();
        }
        Ok(shell_words::join(words))
    }

    fn check_keys(&self, base: &Manifest) -> Result<(), Error> {
        let unfit: &[&str] = match base.protocol {
            Protocol::Acp => &FLAG_KEYS,
            Protocol::Claude => &["injection.file_flag", "needs", "acp"],
            Protocol::Codex | Protocol::Direct => &[&FLAG_KEYS[..], &["needs", "acp"]].concat(),
            // Nothing could keep a repository's settings from a plain command.
            Protocol::Plain => &[
                "injection.sub_agent_flag",
                "loads.settings",
                "loads.harmless",
                "loads.needs_trust",
                "loads.own_trust_list",
                "acp",
            ],
        };
        unfit.iter().find(|key| self.value(key).is_some()).map_or(Ok(()), |key| Err(self.cannot_honour(key, base)))
    }

    fn check_capabilities(&self, manifest: &Manifest, base: &Manifest) -> Result<(), Error> {
        let claims = |manifest: &Manifest| {
            let all = toml::Table::try_from(manifest.capabilities).unwrap_or_default();
            all.into_iter().filter(|(_, on)| on.as_bool() == Some(true)).map(|(name, _)| name).collect::<Vec<_>>()
        };
        let mut possible = claims(base);
        possible.extend(CLAIMABLE.map(str::to_owned).into_iter().filter(|_| base.protocol == Protocol::Acp));
        let lacking = claims(manifest).into_iter().find(|name| !possible.contains(name));
        lacking.map_or(Ok(()), |name| Err(self.cannot_honour(&format!("capabilities.{name}"), base)))
    }

    /// Gives the channel the name that events use. A flag alone is enough to choose its channel.
    fn settle_channel(&self, manifest: &mut Manifest, base: &Manifest) -> Result<(), Error> {
        let injection = &mut manifest.injection;
        for flag in [&mut injection.flag, &mut injection.file_flag, &mut injection.sub_agent_flag] {
            flag.take_if(|flag| flag.is_empty());
        }
        let has_flag = injection.flag.is_some() || injection.file_flag.is_some();
        let wanted = match injection.channel.as_str() {
            _ if has_flag && self.value("injection.channel").is_none() => FLAG,
            "prefix" => PREFIX,
            "append_system_prompt" if base.protocol == Protocol::Claude => FLAG,
            other => other,
        };
        let (is_honoured, choices) = match base.protocol {
            Protocol::Acp => (
                [PREFIX, INSTRUCTIONS_FILE, SERVER_INSTRUCTIONS].contains(&wanted),
                "\"prefix\", \"instructions_file\" or \"server_instructions\"",
            ),
            Protocol::Claude => (wanted == FLAG, "\"flag\""),
            Protocol::Codex | Protocol::Direct => (wanted == PREFIX, "\"prefix\""),
            Protocol::Plain => ([FLAG, PREFIX].contains(&wanted), "\"flag\" or \"prefix\""),
        };
        let problem = if !is_honoured {
            format!("the {} protocol cannot honour the channel {:?}. Use {choices}.", base.name, injection.channel)
        } else if wanted == FLAG && !has_flag {
            "the channel \"flag\" needs `injection.flag`. Set it to the flag that takes the guidance.".to_owned()
        } else if wanted == PREFIX && has_flag {
            "the channel \"prefix\" uses no flag. Remove the flag, or use the channel \"flag\".".to_owned()
        } else {
            let as_built_in = has_flag && injection.flag == base.injection.flag && injection.file_flag.is_none();
            injection.channel = if as_built_in { &base.injection.channel } else { wanted }.to_owned();
            return Ok(());
        };
        Err(self.error_at("injection.channel", &problem))
    }

    fn cannot_honour(&self, key: &str, base: &Manifest) -> Error {
        self.error_at(key, &format!("the {} protocol cannot honour `{key}`. Remove it.", base.name))
    }

    fn value(&self, key: &str) -> Option<&Spanned<DeValue<'a>>> {
        let mut keys = key.split('.');
        let first = self.table.get_ref().get(keys.next()?)?;
        keys.try_fold(first, |value, key| value.get_ref().as_table()?.get(key))
    }

    fn read<T: DeserializeOwned>(&self, table: Spanned<DeTable<'a>>) -> Result<T, Error> {
        T::deserialize(Deserializer::from(table)).map_err(|error| self.toml_error(&error))
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        let problem = crate::base::secrets::without_found_string(error.message().trim());
        self.error(error.span().map_or(0, |span| span.start), &format!("{problem}."))
    }

    /// It names the line without quoting it, since that may hold a key.
    fn error(&self, offset: usize, problem: &str) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{}, line {line}: {problem}", self.path.display()))
    }
}
