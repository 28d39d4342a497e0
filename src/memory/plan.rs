//! The write gate: a change is worked out against the files as they stand, checked, and then made under a lock.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Places, Receipt};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text;
use crate::event::Change;

const PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- \
    xoxp- xapp- AKIA ASIA AIza hf_ npm_ pypi-";
const SECRET_NAMES: [&str; 6] = ["key", "token", "secret", "password", "passwd", "bearer"];

/// Makes the change, and says where the replaced version went.
pub(super) type Commit<'a> = Box<dyn FnOnce() -> Result<Option<PathBuf>, Error> + 'a>;

/// A plan, or why the change cannot be made.
pub(super) type Planned<'a> = Result<Plan<'a>, Error>;

pub(super) struct Plan<'a> {
    pub action: Action,
    /// What is changed, such as `the project memory`.
    pub subject: &'static str,
    pub name: String,
    /// Whether an agent that may edit the project can do it unasked.
    pub is_automatic: bool,
    /// The folder whose lock guards it.
    pub folder: PathBuf,
    /// Who may read that folder, if it has to be created.
    pub readers: Readers,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    pub commit: Commit<'a>,
}

/// A verb as a request, and once it is done.
#[derive(Debug, Clone, Copy)]
pub(super) struct Action(&'static str, &'static str);

impl Action {
    pub(super) const CONFIRM: Self = Self("Confirm", "Confirmed");
    pub(super) const FORGET: Self = Self("Forget", "Forgot");
    pub(super) const ARCHIVE: Self = Self("Archive", "Archived");
    pub(super) const RESTORE: Self = Self("Restore", "Restored");

    pub(super) fn saving(exists: bool) -> Self {
        if exists { Self("Update", "Updated") } else { Self("Save", "Saved") }
    }
}

impl Plan<'_> {
    pub(super) fn title(&self) -> String {
        format!("{} {} {}", self.action.0, self.subject, self.name)
    }

    pub(super) fn receipt(&self) -> Receipt {
        let outcome = if self.changes.is_empty() { "Nothing to change in" } else { self.action.1 };
        let message = format!("{outcome} {} {}.", self.subject, self.name);
        let (name, changes, warnings) = (self.name.clone(), self.changes.clone(), self.warnings.clone());
        Receipt { message, name, changes, warnings, proposal: None, replaced: None }
    }
}

/// The change between two states of a file, if they differ. `None` stands for a file that does not exist.
pub(super) fn difference(path: &Path, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<Change> {
    let shown = |bytes: &[u8]| text::decode(bytes).unwrap_or_else(|| format!("[{} bytes, not text]\n", bytes.len()));
    (before != after).then(|| Change::between(path, before.map(shown).as_deref(), after.map(shown).as_deref()))
}

/// Plans under the folder's lock, so that no other writer's change is lost.
pub(super) fn commit<'a>(
    folder: &Path,
    readers: Readers,
    plan: impl FnOnce() -> Planned<'a>,
) -> Result<Receipt, Error> {
    match readers {
        Readers::Anyone => fs::create_dir_all(folder).map_err(|cause| Error::storage("create", folder, &cause))?,
        Readers::Owner => files::create_private_dir(folder)?,
    }
    let _lock = files::lock_folder(folder)?;
    let plan = plan()?;
    let receipt = plan.receipt();
    Ok(Receipt { replaced: (plan.commit)()?, ..receipt })
}

/// Keeps keys and tokens out of files that will be committed. The error does not repeat the secret.
pub(super) fn refuse_secrets(places: &Places, text: &str) -> Result<(), Error> {
    if (places.holds_known_key)(text) || looks_secret(text) {
        let message = "the text holds what looks like a key, a token or a password, and this file is meant to be \
                       committed. Name the variable or the place that holds it instead.";
        return Err(Error::invalid(message));
    }
    Ok(())
}

fn looks_secret(text: &str) -> bool {
    let is_separator = |c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c));
    text.contains("PRIVATE KEY-----")
        || text.split(is_separator).any(is_token)
        || text.split_whitespace().any(has_password_in_url)
        || text.lines().any(assigns_secret)
}

fn is_token(word: &str) -> bool {
    let is_jumbled = |rest: &str| rest.split(['-', '_']).any(|part| switches(part) >= 3) || !rest.contains(['-', '_']);
    let has_prefix = |prefix| word.strip_prefix(prefix).is_some_and(|rest: &str| rest.len() >= 16 && is_jumbled(rest));
    // Commit ids and UUIDs are long and jumbled too, but have one case.
    let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    let is_mixed = classes.iter().all(|class| word.as_bytes().iter().any(class));
    PREFIXES.split_whitespace().any(has_prefix)
        || word.starts_with("eyJ") && word.len() >= 20
        || word.len() >= 32 && is_mixed && switches(word) * 2 >= word.len()
}

/// How often neighbouring characters differ in being digits or capitals. Words have few switches.
fn switches(word: &str) -> usize {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    word.as_bytes().windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count()
}

fn has_password_in_url(word: &str) -> bool {
    let password = || word.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.split_once(':');
    password().is_some_and(|(_, password)| is_literal(password, 8))
}

/// `API_KEY=…`, `password: …`, `the token is …` or `Bearer …`, with a value that is no word or variable.
fn assigns_secret(line: &str) -> bool {
    let words = line.split(|c: char| c.is_whitespace() || "=:\"'`,".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty() && *word != "is").collect();
    let names_secret = |word: &str| SECRET_NAMES.iter().any(|name| word.to_ascii_lowercase().ends_with(name));
    words.windows(2).any(|pair| names_secret(pair[0]) && is_literal(pair[1], 12) && switches(pair[1]) >= 3)
}

fn is_literal(value: &str, least: usize) -> bool {
    value.is_ascii()
        && value.len() >= least
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && !value.starts_with(['$', '<', '{', '%', '/', '~', '.'])
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn keys_are_told_from_ordinary_text() {
        let random = "q7Zp2LmX9vB4tK8sR1dF6hJ3nW5yC0aE";
        let secret = [
            format!("use sk-ant-api03-{random}"),
            format!("ghp_{}", "a".repeat(36)),
            format!("AKIA{}", "IOSFODNN7EXAMPLE"),
            format!("密钥是{random}。"),
            format!("-----BEGIN RSA {} KEY-----", "PRIVATE"),
            "postgres://app:hunter2hunter2@db/app".to_owned(),
            "API_KEY=9f86d081884c7d659a2feaa0c55ad015".to_owned(),
            "Authorization: Bearer 9f86d081884c7d659a2f".to_owned(),
        ];
        let ordinary = [
            "Fixed in 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b.",
            "Tenant 123e4567-e89b-12d3-a456-426614174000 is the demo.",
            "The key is in $STRIPE_SECRET_KEY_V2, and the token in ~/.config/app2/token.",
            "Use the sk-learn-compatible-estimator wrapper, and set npm_config_cache_folder_path.",
            "postgres://postgres:postgres@localhost:5432/test",
            "See AbstractSingletonProxyFactoryBeanV2Configuration.",
            "The primary key is customer_id_2024.",
        ];
        assert_eq!(secret.iter().find(|text| !looks_secret(text)), None);
        assert_eq!(ordinary.iter().find(|text| looks_secret(text)), None);
    }
}
