//! What a checkpoint keeps, in every state that a folder can be in.

use std::fs;

use anyhow::Result;
use kinet::testing::{Rig, Scenario};
use kinet::{Access, ErrorKind};

use super::steps::{open, turn_running};
use crate::support::files::{brief, contents, sh};
use crate::support::observe::{notice_codes, pick};
use crate::support::{direct_anthropic, ending, run_turn};

const FILES: &str = r#"mkdir -p src/deep empty; echo one > a.txt; printf 'crlf\r\n' > dos.txt; printf '\0\1\377' > blob.bin
    echo key > private; chmod 600 private; echo run > run.sh; chmod 755 run.sh; ln -s a.txt link; echo x > src/deep/x
    chmod 700 src/deep; echo odd > "$(printf 'new\nline "q" \\ \377*')"; echo dash > ./-rf; echo latin > latin; echo g > group"#;
const UPHEAVAL: &str = r#"echo two >> a.txt; printf 'x\r\n' >> dos.txt; printf '\0\2' > blob.bin; rm private; chmod 644 run.sh
    rm link; mkdir link; echo in > link/in; rm -r src; ln -s /etc src; rmdir empty; mkdir -p made/empty; mv ./-rf moved
    rm new*; printf 'caf\351\n' >> latin; chmod 640 group; touch git~1"#;

#[tokio::test]
async fn undo_and_redo_restore_every_byte_and_mode_in_any_state_of_the_repository() -> Result<()> {
    let submodule = "git init -q ../lib; (cd ../lib; echo lib > a.txt; git add .; git commit -qm one)
        git -c protocol.file.allow=always submodule -q add ../lib lib; git add .; git commit -qm one";
    let mid_merge = "git add .; git commit -qm one; git checkout -qb side; echo side > a.txt; git commit -qam side
        git checkout -q main; echo main > a.txt; git commit -qam main; ! git merge side";
    let states = ["rm -r .git", "true", "git add a.txt; echo unstaged >> a.txt", mid_merge, submodule];
    for state in states {
        let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
        let root = rig.project();
        sh(root, &format!("{FILES}; {state}"));
        let session = rig.session().access(Access::Full).open().await?;
        let of_git = || root.join(".git").exists().then(|| contents(&root.join(".git")));
        let before = (contents(root), of_git());
        turn_running(&rig, &session, &format!("{UPHEAVAL}; [ ! -d lib ] || echo more >> lib/a.txt")).await?;
        let after = contents(root);
        assert!(session.undo(None).await?.files.left.is_empty());
        assert_eq!((contents(root), of_git()), before, "{state}");
        session.redo().await?;
        assert_eq!(contents(root), after, "{state}");
    }
    Ok(())
}

#[tokio::test]
async fn git_takes_the_patch_and_it_leaves_out_what_the_user_did() -> Result<()> {
    let (rig, session) = open().await?;
    let root = rig.project();
    sh(root, &format!("{FILES}; seq 30 > long; cp -a . ../copy"));
    let changes =
        turn_running(&rig, &session, "mv run.sh go.sh; sed -i s/^1$/first/ long; printf '\\0\\2' > blob.bin").await?;
    assert_eq!(brief(root, &changes), ["~ blob.bin", "> go.sh", "~ long"]);
    assert!(changes[2].diff.as_ref().is_some_and(|diff| diff.contains("-1\n+first\n")));
    sh(root, "sed -i s/^15$/USER/ long; echo USER > mine");
    turn_running(&rig, &session, r"sed -i s/^30$/last/ long; printf 'caf\351\n' >> latin; rm new*; ln -sf long link")
        .await?;
    assert!(session.diff(Some(1)).await?.contains("rename from run.sh\nrename to go.sh"));

    rig.write("../all.patch", rig.runner().diff(session.id(), None)?)?;
    sh(&root.join("../copy"), "git apply ../all.patch; sed -i s/^15$/USER/ long; echo USER > mine");
    assert_eq!(contents(&root.join("../copy")), contents(root));
    Ok(())
}

#[tokio::test]
async fn no_hook_or_filter_of_the_repository_runs() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let (root, planted) = (rig.project(), rig.home().join("planted"));
    sh(root, &format!(
        "echo one > a.txt; echo '* filter=trap diff=trap merge=trap text eol=crlf' > .gitattributes; echo '*.log' > .gitignore; touch x.log
        git add .; git commit -qm one; mkdir .git/hooks; printf '#!/bin/sh\\ntouch {0}\\n' > ../trap; chmod +x ../trap; trap=$PWD/../trap
        for hook in post-checkout post-index-change reference-transaction; do cp $trap .git/hooks/$hook; done
        for key in filter.trap.clean filter.trap.smudge diff.trap.textconv merge.trap.driver core.fsmonitor; do git config $key $trap; done",
        planted.display()
    ));
    let session = rig.session().access(Access::Full).worktree(true).open().await?;
    turn_running(&rig, &session, "echo two >> a.txt").await?;
    session.undo(None).await?;
    session.redo().await?;
    session.diff(None).await?;
    session.apply_worktree().await?;
    assert_eq!((fs::read_to_string(root.join("a.txt"))?.as_str(), planted.exists()), ("one\ntwo\n", false));
    Ok(())
}

#[tokio::test]
async fn ignored_files_are_left_out_and_never_destroyed() -> Result<()> {
    let (rig, session) = open().await?;
    let root = rig.project();
    rig.write("../home/.config/git/ignore", "*.swp\n")?;
    sh(
        root,
        r"printf '\357\273\277.env\r\nbuild/\r\n' > .gitignore; mkdir build sub; echo /local > sub/.gitignore
        echo SECRET > .env; echo old > build/tracked; echo old > build/out; git add -f build/tracked",
    );
    let ignored = "echo new > build/out; echo new > build/tracked; touch sub/local local a.swp";
    assert_eq!(brief(root, &turn_running(&rig, &session, ignored).await?), ["~ build/tracked", "+ local"]);
    assert_eq!(brief(root, &turn_running(&rig, &session, "rm .gitignore").await?), ["- .gitignore"]);
    assert!(!session.diff(None).await?.contains("SECRET"));
    session.undo(Some(1)).await?;
    assert_eq!(sh(root, "cat .env build/out build/tracked; ls -A . sub | grep -c local"), "SECRET\nnew\nold\n1\n");
    Ok(())
}

#[tokio::test]
async fn a_file_too_large_to_keep_is_named_and_left() -> Result<()> {
    let (rig, session) = open().await?;
    let root = rig.project();
    sh(root, "truncate -s 30M still; truncate -s 30M renamed; echo small > grown");
    let changes = turn_running(&rig, &session, "truncate -s 30M made grown; mv renamed new-name; echo a > a").await?;
    let unkept: Vec<_> = changes.iter().filter(|change| change.unkept).cloned().collect();
    assert_eq!(brief(root, &unkept), ["~ grown", "+ made", "+ new-name", "- renamed"]);
    assert!(!session.diff(None).await?.contains("grown"));
    assert_eq!(session.undo(None).await?.files.left.len(), 4);
    assert_eq!(sh(root, "find . -size 30M | sort; ls | wc -l"), "./grown\n./made\n./new-name\n./still\n4\n");
    Ok(())
}

#[tokio::test]
async fn an_added_folder_is_covered_and_a_hidden_file_is_not() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let added = rig.write("../added/a", "one\n")?;
    rig.write("../home/.kinet/config.toml", "[access]\nhide = ['secret']\n")?;
    let runner = rig.builder().build()?;
    let session = rig.session_on(&runner).access(Access::Full).add_dir(rig.project().join("../added")).open().await?;
    let changes = turn_running(&rig, &session, "echo two > ../added/a; echo key > secret").await?;
    assert_eq!(changes.iter().map(|change| change.path.clone()).collect::<Vec<_>>(), [added.canonicalize()?]);
    session.undo(None).await?;
    assert_eq!(fs::read_to_string(added)?, "one\n");
    Ok(())
}

#[tokio::test]
async fn they_are_pruned_with_their_session() -> Result<()> {
    let (rig, first) = open().await?;
    let second = rig.session().access(Access::Full).open().await?;
    turn_running(&rig, &first, "echo FIRST-ONLY > a").await?;
    rig.write("a", "later\n")?;
    turn_running(&rig, &second, "echo second > a").await?;
    let (store, ids) = (rig.runner().home().join("checkpoints"), [&first, &second].map(|it| it.id().to_owned()));
    let copies = || sh(&store, "GIT_DIR=$(ls) git cat-file --batch --batch-all-objects").matches("FIRST-ONLY").count();
    first.close().await;
    assert_eq!(copies(), 1);
    rig.runner().remove_session(&ids[0])?;
    assert_eq!(copies(), 0);
    second.undo(None).await?;
    assert_eq!(sh(rig.project(), "cat a"), "later\n");
    second.close().await;
    rig.runner().remove_session(&ids[1])?;
    assert_eq!(sh(&store, "find . -type f"), "");
    Ok(())
}

#[tokio::test]
async fn a_turn_without_one_says_so_and_is_not_half_undone() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let without_git = rig.builder().env("PATH", rig.home()).build()?;
    let builders = [
        (rig.session_on(&without_git), vec!["no_checkpoint"]),
        (rig.session().checkpoints(false), vec![]),
        (rig.session().ephemeral(true), vec![]),
    ];
    for (builder, notices) in builders {
        let session = builder.open().await?;
        let events = [run_turn(&session, "One").await, run_turn(&session, "Two").await].concat();
        assert_eq!((&ending(&events).changes, notice_codes(&events)), (&None, notices));
        assert!(matches!(
            session.undo(None).await.unwrap_err().kind,
            ErrorKind::InvalidRequest | ErrorKind::NotInstalled
        ));
    }
    Ok(())
}

#[tokio::test]
async fn a_folder_past_the_limit_is_refused_before_anything_is_copied() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    sh(rig.project(), "rm -r .git; truncate -s 19M $(seq 14)");
    let events = run_turn(&rig.session().open().await?, "Go").await;
    assert!(pick!(events, Notice)[0].message.contains("holds over 256 MiB") && ending(&events).error.is_none());
    assert_eq!(sh(rig.runner().home(), "find checkpoints -name '*.pack'"), "");
    Ok(())
}
