//! The patterns of standing approvals.

/// Whether `command` is one simple command that fits `pattern`, in which `*` stands for any text.
pub(crate) fn allows(pattern: &str, command: &str) -> bool {
    let mut parts = pattern.trim().split('*');
    let rest = command.trim().strip_prefix(parts.next().unwrap_or_default());
    let fits = match parts.next_back() {
        None => rest == Some(""),
        Some(end) => {
            let middle = rest.and_then(|rest| rest.strip_suffix(end));
            middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
        }
    };
    fits && is_simple_command(command)
}

/// Whether a shell would run one program for `line`, with no redirection and no substitution.
pub(super) fn is_simple_command(line: &str) -> bool {
    let (mut quote, mut characters) = (None, line.trim().chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`') => return false,
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            // A quote in a comment opens nothing.
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '#' | '\n') => return false,
            _ => {}
        }
    }
    quote.is_none() && !line.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::allows;

    #[test]
    fn a_pattern_allows_one_simple_command_and_no_chain_that_starts_with_it() {
        for line in ["git commit", " git commit -a\n", r#"git commit -m "fix(a): b; c" -m '$d `e`' f\;g"#] {
            assert!(allows("git commit*", line), "{line}");
        }
        let chains =
            ["; rm a", " && rm a", " | sh", " & rm a", "\nrm a", " > a", " <(rm a)", " $(rm a)", " \"`rm a`\""];
        let tricks = [" # '\nrm a # '", r#" "\\"; rm a; echo """#, r" $'\''; rm a; echo \'", " 'open"];
        for rest in chains.iter().chain(&tricks) {
            assert!(!allows("git commit*", &format!("git commit{rest}")), "{rest}");
        }
        assert!(
            !allows("git commit*", "A=1 git commit") && !allows("npm test", "npm test -- a") && !allows("a*a", "a")
        );
        assert!(allows("npm test", "npm test") && allows("git * origin *", "git push origin main"));
    }
}
