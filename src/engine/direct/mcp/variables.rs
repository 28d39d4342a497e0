//! `${NAME}` and `${NAME:-default}` in a server's settings.

use std::collections::BTreeSet;

use crate::Environment;
use crate::engine::McpServer;

/// The settings with their variables filled in, and the names of those that are not set.
pub(super) fn expand(settings: &McpServer, environment: &Environment) -> (McpServer, BTreeSet<String>) {
    let (mut expanded, mut unset) = (settings.clone(), BTreeSet::new());
    let McpServer { command, args, env, url, headers, .. } = &mut expanded;
    for text in command.iter_mut().chain(args).chain(env.values_mut()).chain(url).chain(headers.values_mut()) {
        *text = expand_text(text, environment, &mut unset);
    }
    (expanded, unset)
}

/// A bare `$NAME`, and a variable that is not set, stay as they are: they may be meant for the server's own shell.
fn expand_text(text: &str, environment: &Environment, unset: &mut BTreeSet<String>) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let is_empty = || environment.iter().any(|(known, value)| known == name && value.is_empty());
        match environment.get(name).or(default).or_else(|| is_empty().then_some("")) {
            Some(value) => expanded.extend([before, value]),
            None => {
                unset.insert(name.to_owned());
                expanded.extend([before, "${", inside, "}"]);
            }
        }
        rest = after;
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_is_replaced_and_only_once() {
        let (mut environment, mut unset) = (Environment::default(), BTreeSet::new());
        environment.set("A", "${B}");
        environment.set("EMPTY", "");
        let expanded = expand_text("${A} $A [${EMPTY}] ${EMPTY:-e} ${B:-b} ${C} ${", &environment, &mut unset);
        assert_eq!((&*expanded, Vec::from_iter(unset)), ("${B} $A [] e b ${C} ${", vec!["C".to_owned()]));
    }
}
