//! Tells the shell commands that only read from all others.
//!
//! Claude Code's default model searches through its shell, which has no sandbox. So the answer is yes only for simple
//! commands of known programs, with nothing for the shell to expand into something else.

/// Programs that no argument can make write or run something.
const ALWAYS: [&str; 31] = [
    "basename",
    "cat",
    "cd",
    "cmp",
    "comm",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "false",
    "head",
    "id",
    "jq",
    "ls",
    "md5sum",
    "nl",
    "od",
    "pwd",
    "readlink",
    "realpath",
    "seq",
    "sha256sum",
    "stat",
    "tac",
    "tail",
    "tr",
    "true",
    "wc",
    "which",
];
const GIT_COMMANDS: [&str; 13] = [
    "blame",
    "cat-file",
    "diff",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "status",
];
const FIND_ACTIONS: [&str; 6] = ["-delete", "-exec", "-fls", "-fprint", "-ok", "-rm"];
const HARMLESS_REDIRECTIONS: [&str; 5] = ["2>&1", "2>/dev/null", "2> /dev/null", ">/dev/null", "> /dev/null"];

#[derive(Default)]
struct Word {
    text: String,
    /// Whether it is a pattern that a file with a name like `-delete` could turn into an option.
    may_become_option: bool,
}

/// Whether the command line certainly changes nothing.
pub(super) fn only_reads(line: &str) -> bool {
    simple_commands(line).is_some_and(|commands| commands.iter().all(|words| is_reader(words)))
}

fn is_reader(words: &[Word]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return true };
    if ALWAYS.contains(&program.text.as_str()) {
        return true;
    }
    if arguments.iter().any(|word| word.may_become_option) {
        return false;
    }
    let arguments: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
    let lacks = |short: &str, long: &[&str]| !arguments.iter().any(|argument| is_option(argument, short, long));
    match (program.text.as_str(), arguments.as_slice()) {
        // Claude Code puts ugrep in the place of grep.
        ("grep" | "egrep" | "fgrep", _) => lacks("Q", &["config", "filter", "pager", "query", "save-config", "view"]),
        ("rg", _) => lacks("", &["hostname-bin", "pre"]),
        ("sort", _) => lacks("oT", &["compress-program", "output", "temporary-directory"]),
        ("tree", _) => lacks("oR", &[]),
        ("file", _) => lacks("C", &["compile"]),
        ("uniq", _) => arguments.iter().all(|argument| matches!(*argument, "-c" | "-d" | "-i" | "-u")),
        ("find", _) => !arguments.iter().any(|argument| FIND_ACTIONS.iter().any(|action| argument.starts_with(action))),
        ("sed", ["-n", script, files @ ..]) => {
            let is_range = |lines: &str| lines.chars().all(|c| c.is_ascii_digit() || matches!(c, ',' | '$'));
            script.strip_suffix('p').is_some_and(is_range) && !files.iter().any(|file| file.starts_with('-'))
        }
        ("git", ["branch", options @ ..]) => {
            options.iter().all(|option| matches!(*option, "-a" | "-r" | "-v" | "-vv" | "--list" | "--show-current"))
        }
        ("git", ["--no-pager", command, ..] | [command, ..]) => {
            GIT_COMMANDS.contains(command) && lacks("O", &["ext-diff", "help", "open-files-in-pager", "output"])
        }
        _ => false,
    }
}

/// Whether `argument` holds one of the `short` options, or one of the `long` ones in any abbreviation.
fn is_option(argument: &str, short: &str, long: &[&str]) -> bool {
    match argument.strip_prefix("--") {
        Some("") => false,
        Some(rest) => {
            let name = rest.split('=').next().unwrap_or_default();
            name.starts_with('-') || long.iter().any(|option| option.starts_with(name))
        }
        None => argument.starts_with('-') && argument.contains(|letter| short.contains(letter)),
    }
}

/// Splits a line at `|`, `;`, `&&`, `||` and line ends. `None` if it has any other shell syntax than quotes and globs.
fn simple_commands(line: &str) -> Option<Vec<Vec<Word>>> {
    let mut commands = vec![Vec::new()];
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let redirection = HARMLESS_REDIRECTIONS.iter().find_map(|redirection| rest.strip_prefix(redirection));
        if rest.is_empty() {
            return Some(commands);
        } else if let Some(after) = rest.strip_prefix("&&").or_else(|| rest.strip_prefix(['|', ';', '\n'])) {
            commands.push(Vec::new());
            rest = after;
        } else if let Some(after) = redirection.filter(|after| after.chars().next().is_none_or(ends_word)) {
            rest = after;
        } else {
            commands.last_mut()?.push(take_word(&mut rest)?);
        }
    }
}

fn ends_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '|' | ';' | '&')
}

fn take_word(rest: &mut &str) -> Option<Word> {
    let mut word = Word::default();
    let mut characters = rest.chars();
    // Only a lone `&` can end a word that has not begun.
    if rest.starts_with(['&', '=']) {
        return None;
    }
    while !characters.as_str().starts_with(ends_word)
        && let Some(character) = characters.next()
    {
        match character {
            '\'' => {
                let (quoted, after) = characters.as_str().split_once('\'')?;
                word.text.push_str(quoted);
                characters = after.chars();
            }
            '"' => take_double_quoted(&mut characters, &mut word.text)?,
            '\\' => word.text.push(characters.next().filter(|escaped| *escaped != '\n')?),
            '*' | '?' | '[' => {
                let is_unfinished_option = word.text.starts_with('-') && !word.text.contains('=');
                word.may_become_option |= word.text.is_empty() || is_unfinished_option;
                word.text.push(character);
            }
            '$' | '`' | '(' | ')' | '{' | '}' | '<' | '>' | '#' | '!' => return None,
            _ if character.is_control() => return None,
            _ => word.text.push(character),
        }
    }
    *rest = characters.as_str();
    Some(word)
}

fn take_double_quoted(characters: &mut std::str::Chars<'_>, text: &mut String) -> Option<()> {
    loop {
        match characters.next()? {
            '"' => return Some(()),
            '`' => return None,
            '$' if !characters.as_str().starts_with(['"', '|']) => return None,
            '\\' => match characters.next()? {
                '\n' => return None,
                escaped @ ('"' | '$' | '`' | '\\') => text.push(escaped),
                other => text.extend(['\\', other]),
            },
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::only_reads;

    #[test]
    fn plain_reading_commands_pass() {
        for line in [
            "ls -la && cat *.md",
            r#"grep -rn "a\|b$" --include=*.rs src/*.rs 2>/dev/null | sort | uniq -c | head -5"#,
            "cd src; find . -name '*.rs' -type f\nwc -l 'a b' c\\ d",
            "rg --files || true",
            "git --no-pager log --oneline -5 HEAD~2 -- src 2>&1",
            "sed -n '10,$p' notes.txt",
        ] {
            assert!(only_reads(line), "{line}");
        }
    }

    #[test]
    fn anything_that_could_write_or_run_does_not() {
        for line in [
            "touch a",
            "ls; rm a",
            "ls & rm a",
            "ls |& tee a",
            "echo a > b",
            "echo a>b",
            "echo a >/dev/null.txt",
            "cat <(rm a)",
            "echo $(rm a)",
            "echo \"`rm a`\"",
            "echo \"\\\\\"; rm a; echo \"\"",
            "ls # '\nrm a # '",
            "PAGER=rm git log",
            "./cat a",
            "find . -delete",
            "find . -{delete,print}",
            "find . -dele\\\nte",
            "find *",
            "sort -ro a b",
            "sort --out=a b",
            "uniq a b",
            "sed -n 1p -i a",
            "sed -n 'w b' a",
            "rg --pre rm a",
            "git diff --output=a",
            "git -c core.pager=rm log",
            "git branch new",
            "git commit",
            "cat 'unclosed",
        ] {
            assert!(!only_reads(line), "{line}");
        }
    }
}
