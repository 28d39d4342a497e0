use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::base::secrets;

/// An MCP server, in the shape of an entry under `mcpServers`: a `command` or a `url`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct McpServer {
    /// The transport: `stdio`, `http` or `sse`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    /// The executable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Variables to add to its environment.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The address of a remote server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Headers for a remote server.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl McpServer {
    /// A server that runs as a child and speaks on its standard input and output.
    pub fn stdio(command: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(command.into()), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Reads the servers of an MCP config file, `{"mcpServers": {"NAME": {…}}}`.
    pub fn from_json(json: &str) -> Result<BTreeMap<String, Self>, Error> {
        #[derive(Deserialize)]
        struct File {
            #[serde(rename = "mcpServers", alias = "servers")]
            servers: BTreeMap<String, McpServer>,
        }
        let wrong = |cause: serde_json::Error| {
            let cause = secrets::without_found_string(&cause.to_string());
            Error::invalid(format!(r#"expected {{"mcpServers": {{"NAME": {{"command": …}}}}}}: {cause}"#))
        };
        Ok(serde_json::from_str::<File>(json).map_err(wrong)?.servers)
    }

    /// The credentials in its variables, arguments, address and headers.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let mut found = secrets::in_variables(&self.env);
        found.extend(secrets::in_arguments(&self.args));
        found.extend(secrets::in_url(self.url.as_deref().unwrap_or_default()));
        found.extend(self.headers.iter().flat_map(|(name, value)| secrets::in_header(name, value)));
        found
    }

    pub(crate) fn check(&self, name: &str) -> Result<(), Error> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
            return Err(Error::invalid(format!("the MCP server {name:?} needs a name of letters, digits, _ and -")));
        }
        if self.command.is_some() == self.url.is_some() {
            return Err(Error::invalid(format!("the MCP server {name:?} needs either a `command` or a `url`")));
        }
        Ok(())
    }
}

/// Shows the command only, since the rest may hold keys.
impl fmt::Debug for McpServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpServer").field("command", &self.command).finish_non_exhaustive()
    }
}
