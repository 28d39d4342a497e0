//! The project index: what it lists, where it is kept, its notes, and its tool.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, AgentEvent, IndexReport, SessionBuilder};
use serde_json::{Value, json};

use crate::support::observe::{assert_exit, copies, eventually, stderr, stdout};
use crate::support::{kinet, run_turn};

/// A path, its text, and what the index says of it.
const SOURCES: &[(&str, &str, &str)] = &[
    ("a.rs", "pub struct A<T>(T);\nimpl<T> A<T> { fn no() {} }\nfn b() { fn no() {} }", "struct A:1, impl A:2, fn b:3"),
    ("a.ts", "export interface A {}\nexport const b = () => 1;\ntype C = 1;", "interface A:1, var b:2, type C:3"),
    ("a.tsx", "export default function A() { return <p>hi</p>; }", "function A:1"),
    ("a.js", "const { no } = require('x');\nclass A { no() {} }\nasync function b() {}", "class A:2, function b:3"),
    ("a.py", "A = 1\n@wraps\ndef b():\n  no = 1\nclass C:\n  def no(): pass", "var A:1, def b:3, class C:5"),
    ("a.go", "package a\ntype A struct{}\nfunc (a A) B() {}\nconst (\nC = 1\n)\n", "type A:2, method B:3, const C:5"),
    ("a.java", "package a;\npublic class A { void no() {} }\nrecord B(int x) {}", "class A:2, record B:3"),
    ("a.kt", "interface A\nfun b() {}\nval c = 1\nobject D\n", "interface A:1, fun b:2, val c:3, object D:4"),
    (
        "a.swift",
        "struct A {}\nfunc b() -> Int { 1 }\nprotocol C {}\nlet d = 1\n",
        "struct A:1, func b:2, protocol C:3, var d:4",
    ),
    ("a.cs", "namespace N {\npublic class A { void No() {} }\nenum B {}\n}", "class A:2, enum B:3"),
    (
        "a.c",
        "#define A 1\ntypedef struct { int no; } B;\nchar *c(void) { return 0; }",
        "macro A:1, type B:2, function c:3",
    ),
    ("a.h", "#ifndef A\nint b(void);\nclass C {};\n#endif\n", "declaration b:2, class C:3"),
    ("a.cpp", "namespace n {\ntemplate <class T> class A {};\nint &B::c() { }\n}", "class A:2, function B::c:3"),
    ("a.rb", "module A\n  class B\n    def no; end\n  end\nend\ndef c; end", "module A:1, class B:2, def c:6"),
    ("a.php", "<?php\nnamespace N;\nclass A {}\nfunction b() {}\nconst C = 1;", "class A:3, function b:4, const C:5"),
    ("a.sh", "a() { :; }\nfunction b { :; }", "function a:1, function b:2"),
    ("a.ex", "defmodule A.B do\n  def c(x) when x > 0, do: x\n  defp no, do: 1\nend", "module A.B:1, def c:2"),
    ("a.lua", "local M = {}\nfunction M.a() end\nlocal function b() end", "var M:1, function M.a:2, function b:3"),
    ("a.md", "---\nno: 1\n---\n# A\n```sh\n# no\n```\n## Notes\n\nB\n===", "# A:4, ## Notes:8, # B:10"),
    ("windows.py", "\u{feff}def a(): pass\r\ndef b(): pass\r\n", "def a:1, def b:2"),
];

const MANIFESTS: &[(&str, &str, &[&str])] = &[
    (
        "Cargo.toml",
        "[package]\nname = 'a'\n[workspace]\nmembers = ['b', 'c/*']\n[[bin]]\nname = 'd'\npath = 'd.rs'",
        &["name: a", "members: b, c/*", "entry points: d.rs"],
    ),
    (
        "package.json",
        r#"{"name": "a", "workspaces": {"packages": ["b"]}, "scripts": {"test": "jest"}, "main": "c.js"}"#,
        &["name: a", "members: b", "scripts: test (jest)", "entry points: c.js"],
    ),
    ("pyproject.toml", "[project]\nname = 'a'\nscripts.b = 'a:main'", &["name: a", "entry points: b (a:main)"]),
    ("go.mod", "module example.com/a\n", &["name: example.com/a"]),
    ("go.work", "use (\n\t./a\n\t./b\n)\n", &["members: ./a, ./b"]),
    ("pnpm-workspace.yaml", "packages:\n  - 'a/*'\nother:\n  - no\n", &["members: a/*"]),
    ("pom.xml", "<parent>\n<artifactId>no</artifactId>\n</parent>\n<artifactId>a</artifactId>", &["name: a"]),
    ("Makefile", "A:=1\n.PHONY: test\ntest: build\n\techo a:b\n", &["scripts: test"]),
    ("broken/package.json", "{", &["does not parse"]),
];

async fn rig() -> Result<Rig> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    rig.write("src/lib.rs", "pub fn parse_header() {}\npub struct Parse;\n")?;
    Ok(rig)
}

fn build(rig: &Rig) -> Result<IndexReport> {
    Ok(rig.runner().index(rig.project()).build()?)
}

/// What `project_index` answers to each input, in one turn.
async fn ask(rig: &Rig, session: SessionBuilder, inputs: impl IntoIterator<Item = Value>) -> Result<Vec<String>> {
    let calls = inputs.into_iter().fold(Scenario::new(), |scenario, input| scenario.call("project_index", input));
    rig.model().push(calls.text("Done"));
    let events = run_turn(&session.open().await?, "Go").await;
    let output = |body| if let AgentEvent::ToolCompleted(tool) = body { tool.output } else { None };
    Ok(events.into_iter().filter_map(|event| output(event.body)).collect())
}

fn contents(folder: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        all.extend(if path.is_dir() { contents(&path)? } else { vec![(path.clone(), fs::read(&path)?)] });
    }
    all.sort();
    Ok(all)
}

fn notes(markdown: &str) -> Option<&str> {
    markdown.split_once("\n## Notes\n").map(|(_, notes)| notes.trim())
}

#[tokio::test]
async fn it_lists_the_top_level_symbols_of_every_language() -> Result<()> {
    let rig = rig().await?;
    for (path, text, _) in SOURCES {
        rig.write(path, text)?;
    }
    let markdown = build(&rig)?.markdown;
    let listed = |path| markdown.lines().find_map(|line| line.strip_prefix(&format!("- {path}: ")));
    let wrong = SOURCES.iter().filter(|(path, _, symbols)| listed(path) != Some(symbols));
    assert_eq!(wrong.map(|(path, ..)| (*path, listed(path))).collect::<Vec<_>>(), []);
    assert!(markdown.contains("- src/ 1 file (Rust 1)\n"), "{markdown}");
    assert_eq!(notes(&markdown), Some(""));
    Ok(())
}

#[tokio::test]
async fn it_describes_manifests() -> Result<()> {
    let rig = rig().await?;
    for (path, text, _) in MANIFESTS {
        rig.write(path, text)?;
    }
    rig.write("src/main.rs", "")?;
    let markdown = build(&rig)?.markdown;
    for (path, _, facts) in MANIFESTS {
        let expected = format!("- {path}\n  - {}\n- ", facts.join("\n  - "));
        assert!(markdown.contains(&expected), "{expected}\n{markdown}");
    }
    assert!(markdown.contains("- src/main.rs is an entry point"));
    Ok(())
}

#[tokio::test]
async fn ignored_and_odd_files_are_skipped() -> Result<()> {
    let rig = rig().await?;
    rig.write(".gitignore", "target/\n*.gen.rs\n")?;
    rig.write("src/.gitignore", "!kept.gen.rs\n")?;
    rig.write(".git/info/exclude", "mine.rs\n")?;
    rig.write("src/kept.gen.rs", "fn kept() {}")?;
    for path in ["target/a.rs", "src/a.gen.rs", "mine.rs", "line\n## Notes\n.rs", "other/.git", "other/a.rs"] {
        rig.write(path, "fn unwanted() {}")?;
    }
    rig.write("binary.rs", b"\x7fELF\x02\x01\0\0\0\x01\x02\x03\x04\x05")?;
    File::options().write(true).open(rig.write("pipes/huge.rs", "fn unwanted() {}")?)?.set_len(1 << 30)?;
    fs::write(rig.home().join("outside.rs"), "fn unwanted() {}")?;
    symlink(rig.home().join("outside.rs"), rig.project().join("link.rs"))?;
    symlink(".", rig.project().join("loop"))?;
    let fifos = ["pipes/a.rs", "pipes/.gitignore"];
    assert!(std::process::Command::new("mkfifo").args(fifos).current_dir(rig.project()).status()?.success());
    let report = build(&rig)?;
    assert_eq!((report.files, report.symbols), (4, 3), "{}", report.markdown);
    assert!(report.markdown.contains("fn kept:1") && !report.markdown.contains("unwanted"));
    Ok(())
}

#[tokio::test]
async fn only_changed_files_are_read_and_the_cache_changes_no_answer() -> Result<()> {
    let rig = rig().await?;
    let (changed, removed) = (rig.write("a.py", "def a(): pass")?, rig.write("b.py", "def b(): pass")?);
    let (cold, warm) = (build(&rig)?, build(&rig)?);
    assert_eq!((cold.files_read, warm.files_read, &warm.markdown), (3, 0, &cold.markdown));

    fs::write(changed, "def renamed(): pass")?;
    fs::remove_file(removed)?;
    let later = build(&rig)?;
    assert_eq!((later.files, later.files_read), (2, 1));
    assert!(later.markdown.contains("def renamed"));

    for (path, _) in contents(&rig.runner().home().join("cache"))? {
        fs::write(path, "damaged")?;
    }
    for again in [build(&rig)?, rig.runner().index(rig.project()).rebuild(true).build()?] {
        assert_eq!((again.files_read, &again.markdown), (2, &later.markdown));
    }
    Ok(())
}

#[tokio::test]
async fn notes_outlive_the_cache_the_move_a_hand_edit_and_the_file() -> Result<()> {
    let rig = rig().await?;
    let noted = ask(&rig, rig.session(), [json!({"note": "first\n## Notes"}), json!({"note": "stale"})]).await?;
    assert_eq!(noted, ["Noted.", "Noted."]);
    assert!(!rig.project().join(".kinet").exists());
    fs::rename(rig.runner().home().join("cache"), rig.home().join("lost"))?;
    let moved = build(&rig)?;
    assert_eq!(notes(&moved.markdown), Some("- first ## Notes\n- stale"));

    fs::write(&moved.path, moved.markdown.replace("- stale", "\n### By hand\n\ntext"))?;
    ask(&rig, rig.session().access(Access::ReadOnly), [json!({"path": "src", "note": "later"})]).await?;
    let expected = Some("- first ## Notes\n\n### By hand\n\ntext\n- src: later");
    assert_eq!(notes(&build(&rig)?.markdown), expected);
    fs::remove_dir_all(rig.project().join(".kinet"))?;
    assert_eq!(notes(&build(&rig)?.markdown), expected);
    Ok(())
}

#[tokio::test]
async fn notes_from_sessions_that_run_at_once_are_all_kept() -> Result<()> {
    let rig = rig().await?;
    rig.write(".kinet/index.md", "Written by hand\n")?;
    let mut rebuilds = Vec::new();
    for _ in 0..4 {
        rebuilds.push(kinet(&rig).args(["index", "--rebuild"]).stdout(std::process::Stdio::null()).spawn()?);
    }
    ask(&rig, rig.session(), (0..8).map(|number| json!({"note": number.to_string()}))).await?;
    for mut rebuild in rebuilds {
        assert!(rebuild.wait().await?.success());
    }
    assert_eq!(notes(&build(&rig)?.markdown), Some("Written by hand\n- 0\n- 1\n- 2\n- 3\n- 4\n- 5\n- 6\n- 7"));
    Ok(())
}

#[tokio::test]
async fn the_command_hides_from_git_only_what_it_wrote() -> Result<()> {
    let rig = rig().await?;
    let shared = [".kinet/KNOWLEDGE.md", ".kinet/config.toml", ".kinet/memory/index.md"];
    for path in shared {
        rig.write(path, "")?;
    }
    let printed = kinet(&rig).args(["index", "--print", "-C", "src"]).output().await?;
    assert_exit(&printed, 0);
    assert_eq!(stdout(&printed), fs::read_to_string(rig.project().join(".kinet/index.md"))?);
    assert_eq!(stderr(&printed), "");
    let mut git = std::process::Command::new(which::which("git")?);
    let status = git.env_clear().args(["status", "--porcelain", "-uall"]).current_dir(rig.project()).output()?;
    assert_eq!(stdout(&status), format!("?? {}\n?? src/lib.rs\n", shared.join("\n?? ")));
    Ok(())
}

#[tokio::test]
async fn nothing_is_written_through_a_link_or_into_kinets_home_as_if_it_were_the_projects() -> Result<()> {
    let targets = [(".kinet", ""), (".kinet/index.md", "index.md"), (".kinet/.gitignore", "index.md")];
    for (link, target) in targets {
        let rig = rig().await?;
        let (outside, link) = (rig.home().join("outside"), rig.project().join(link));
        fs::create_dir(&outside)?;
        fs::write(outside.join("index.md"), "private")?;
        fs::create_dir_all(link.parent().context("a parent")?)?;
        symlink(outside.join(target), link)?;
        let report = build(&rig)?;
        assert!(report.path.starts_with(rig.runner().home()) && !report.markdown.contains("private"));
        assert_eq!(contents(&outside)?, [(outside.join("index.md"), b"private".to_vec())]);
    }
    let rig = rig().await?;
    let home = rig.project().join(".kinet");
    assert_exit(&kinet(&rig).env("KINET_HOME", &home).arg("index").output().await?, 0);
    assert!(home.join("cache").exists() && !home.join("index.md").exists() && !home.join(".gitignore").exists());
    Ok(())
}

#[tokio::test]
async fn settings_cap_it_or_turn_it_off_and_it_needs_a_repository() -> Result<()> {
    let rig = rig().await?;
    rig.write("a.png", "")?;
    rig.write(".kinet/config.toml", "[context]\nindex_max_files = 1")?;
    let capped = build(&rig)?.markdown;
    assert!(capped.contains("parse_header") && capped.contains("`index_max_files`: 1."), "{capped}");

    rig.write(".kinet/config.toml", "[context]\nindex = false")?;
    for (cwd, fix) in [(rig.project(), "index = false"), (rig.home(), "git init")] {
        let refused = kinet(&rig).arg("index").current_dir(cwd).output().await?;
        assert!(!refused.status.success() && stderr(&refused).contains(fix), "{refused:?}");
        ask(&rig, rig.session().cwd(cwd), []).await?;
    }
    assert!(rig.model().requests().iter().all(|request| !request.tools().contains(&"project_index".to_owned())));
    Ok(())
}

#[tokio::test]
async fn the_tool_answers_by_symbol_and_by_path_within_bounds() -> Result<()> {
    let rig = rig().await?;
    rig.write("many.rs", (0..900).map(|number| format!("fn numerous_{number}() {{}}\n")).collect::<String>())?;
    let inputs = [
        json!({"symbol": "parse", "path": "", "note": null}),
        json!({"path": "lib.rs"}),
        json!({}),
        json!({"path": "../../.."}),
        json!({"symbol": "numerous"}),
    ];
    let answers = ask(&rig, rig.session().cwd(rig.project().join("src")), inputs).await?;
    assert_eq!(answers[0], "src/lib.rs:2 struct Parse\nsrc/lib.rs:1 fn parse_header\n");
    assert_eq!(answers[1], "- src/lib.rs\n  - fn parse_header:1\n  - struct Parse:2\n");
    assert!(answers[2].starts_with("2 files (Rust 2)") && answers[3].contains("outside the repository"));
    assert_eq!(copies(&rig, "src/lib.rs:2 struct Parse"), 1);
    assert_eq!((copies(&rig, "more lines. Ask"), copies(&rig, "numerous_899")), (1, 0));
    Ok(())
}

#[tokio::test]
async fn opening_a_session_refreshes_a_stale_index() -> Result<()> {
    let rig = rig().await?;
    let index = rig.runner().index(rig.project());
    let _first = rig.session().open().await?;
    eventually("the index is built", || index.status().is_ok_and(|status| status.built)).await;
    assert!(!index.status()?.in_project && !rig.project().join(".kinet").exists());

    let rig = self::rig().await?;
    let path = build(&rig)?.path;
    rig.write("new.rs", "fn newer() {}")?;
    File::open(&path)?.set_modified(SystemTime::now() - Duration::from_secs(600))?;
    let _second = rig.session().open().await?;
    eventually("the index is refreshed", || fs::read_to_string(&path).is_ok_and(|text| text.contains("newer"))).await;
    Ok(())
}

#[tokio::test]
async fn a_read_only_session_spares_the_project_and_an_ephemeral_one_stores_nothing() -> Result<()> {
    let rig = rig().await?;
    rig.write(".kinet/config.toml", "")?;
    let before = contents(rig.project())?;
    let inputs = [json!({"symbol": "Parse"}), json!({"note": "kept"})];
    let answers = ask(&rig, rig.session().ephemeral(true), inputs.clone()).await?;
    assert!(answers[0].contains("src/lib.rs:2") && answers[1].contains("stores nothing"), "{answers:?}");
    assert!(["cache", "index-notes"].iter().all(|name| !rig.runner().home().join(name).exists()));

    assert_eq!(ask(&rig, rig.session().access(Access::ReadOnly), inputs).await?[1], "Noted.");
    assert_eq!(contents(rig.project())?, before);
    assert_eq!(notes(&build(&rig)?.markdown), Some("- kept"));
    Ok(())
}
