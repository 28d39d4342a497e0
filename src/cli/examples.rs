//! The examples at the end of each command's help.

use clap::Command;

/// Each is a purpose and a command line. It is listed under the command that it runs.
const EXAMPLES: [(&str, &str); 33] = [
    ("Ask about the project, changing nothing", "kinet run --access read-only \"How is a login checked?\""),
    ("Review what is piped in", "git diff | kinet run \"Review this\""),
    ("Go on with the last session, on another engine", "kinet run --continue -e codex \"Now add a test\""),
    ("Work unattended, within limits", "kinet run --worktree --timeout 600 --json \"Fix the failing test\""),
    ("Chat on one engine, and on another when that is out of quota", "kinet chat -e claude --fallback gemini"),
    ("Pick an earlier session to go on with", "kinet chat --resume"),
    ("Let the tests judge two engines", "kinet compare -e claude -e opencode --check 'cargo test' \"Fix the test\""),
    ("See what the second turn changed", "kinet diff --turn 2"),
    ("Save the whole session's changes", "kinet diff > changes.patch"),
    ("See what an undo would change", "kinet undo --dry-run"),
    ("Take back the second turn and all after it", "kinet undo --turn 2"),
    ("Bring an undone turn back without being asked", "kinet redo --yes"),
    ("Take over the work of one session", "kinet apply --session 7c0e"),
    ("Serve every project in a folder", "kinet serve --root ~/code"),
    ("Give this command to your editor", "kinet acp -e codex"),
    ("Count what reaches the model on one engine", "kinet verify -e claude"),
    ("Try what an agent can reach", "kinet verify --access"),
    ("Refresh the index and read it", "kinet index --print"),
    ("Find the rules for one file", "kinet context --for src/main.rs"),
    ("Fail in CI if a rule is broken", "kinet context --check"),
    ("Find a session", "kinet sessions list"),
    ("Read one, by the start of its id", "kinet sessions show 7c0e"),
    ("Tell every engine a fact", "kinet memory add \"Prices are in whole cents.\""),
    ("Accept or reject what agents propose", "kinet memory review"),
    ("See what is kept", "kinet knowledge list"),
    ("Read one item", "kinet knowledge show billing"),
    ("Give this command to another agent as an MCP server", "kinet mcp"),
    ("Trust this repository", "kinet trust"),
    ("Take that back", "kinet trust --revoke"),
    ("Check the engines from a script", "kinet doctor --json"),
    ("See kinet work before you set anything up", "kinet demo"),
    ("Play a scenario, and print the variables that lead to it", "kinet model --scenario test.toml --json"),
    ("Save the script for bash", "kinet completions bash > kinet.bash"),
];

const FIRST_STEPS: [(&str, &str); 4] = [
    ("Try this first: it needs no account", "kinet demo"),
    ("See which engines you can use", "kinet doctor"),
    ("Run one turn", "kinet run \"Explain this project\""),
    ("Take many turns", "kinet chat"),
];

pub fn with_examples(command: Command) -> Command {
    let more = "`kinet COMMAND --help` gives a command's options, and examples of it.";
    command.after_help(format!("{}\n{more}", section(&FIRST_STEPS))).mut_subcommands(|command| {
        let runs_it =
            |line: &str| line.split(' ').skip_while(|word| *word != "kinet").nth(1) == Some(command.get_name());
        let own: Vec<_> = EXAMPLES.into_iter().filter(|(_, line)| runs_it(line)).collect();
        if own.is_empty() { command } else { command.after_help(section(&own)) }
    })
}

fn section(examples: &[(&str, &str)]) -> String {
    let (heading, comment) = (anstyle::Style::new().bold().underline(), anstyle::Style::new().dimmed());
    let lines = examples.iter().map(|(purpose, line)| format!("  {comment}# {purpose}{comment:#}\n  {line}\n"));
    format!("{heading}Examples:{heading:#}\n{}", lines.collect::<String>())
}
