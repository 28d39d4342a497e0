//! `kinet completions`.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use tokio::process::Command;

use crate::support::kinet;
use crate::support::observe::{assert_exit, stdout};

/// Loads the script, and calls the function that it registered as bash does at a Tab after the last argument.
const TAB: &str = r#"
source "$0"
function=$(complete -p kinet | sed -E 's/.* -F ([^ ]+) .*/\1/')
COMP_WORDS=(kinet "$@") COMP_CWORD=$#
"$function" kinet "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
echo "${COMPREPLY[*]}"
"#;

#[tokio::test]
async fn bash_completes_commands_options_and_values() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let script = rig.write("kinet.bash", kinet(&rig).args(["completions", "bash"]).output().await?.stdout)?;
    let cases =
        [("do", "doctor"), ("sessions ex", "export"), ("run --eph", "--ephemeral"), ("run --access r", "read-only")];
    for (typed, offered) in cases {
        let mut bash = Command::new("bash");
        bash.env_clear().envs(rig.environment()).args(["--norc", "-c", TAB]).arg(&script).args(typed.split(' '));
        let output = bash.output().await?;
        assert_eq!(stdout(&output).trim(), offered, "after `kinet {typed}`: {output:?}");
    }
    Ok(())
}

#[tokio::test]
async fn other_shells_get_a_script_and_an_unknown_one_is_refused() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let output = kinet(&rig).args(["completions", shell]).output().await?;
        assert_exit(&output, 0);
        assert!(stdout(&output).contains("no-discovery"), "{shell}");
    }
    assert_exit(&kinet(&rig).args(["completions", "csh"]).output().await?, 2);
    Ok(())
}
