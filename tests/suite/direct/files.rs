//! Direct's file tools change no more than they were asked to.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use anyhow::Result;
use kinet::Access;
use kinet::event::ToolStatus::{Denied, Failed, Ok as Done};
use kinet::testing::Scenario;
use serde_json::json;

use super::tools::{results, rig, statuses};

#[tokio::test]
async fn a_changed_file_keeps_its_owner_and_its_hard_links() -> Result<()> {
    let rig = rig(Scenario::new().edit("a", "one", "one and two").read("b").write("b", "3")).await?;
    let (path, twin) = (rig.write("a", "one")?, rig.project().join("b"));
    fs::hard_link(&path, &twin)?;
    // Only root can give a file away.
    if rustix::process::geteuid().is_root() {
        chown(&path, Some(1234), Some(5678))?;
    }
    let identity = || fs::metadata(&path).map(|file| (file.uid(), file.gid(), file.ino(), file.nlink()));
    let before = identity()?;
    assert_eq!(statuses(rig.session()).await?, [Done; 3]);
    assert_eq!((identity()?, &*results(&rig)[1], &*fs::read_to_string(&path)?), (before, "one and two", "3"));
    Ok(())
}

#[tokio::test]
async fn a_rewritten_file_keeps_its_form_or_is_refused() -> Result<()> {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(Vec<u8>, Option<Vec<u8>>); 6] = [
        ("a\r\nb\r\n".into(), Some("a\r\né\r\n".into())),
        ("\u{feff}a\nb\n".into(), Some("\u{feff}a\né\n".into())),
        (utf16("\u{feff}a\r\nb\r\n"), Some(utf16("\u{feff}a\r\né\r\n"))),
        (b"caf\xe9\n".into(), None),
        ("a\r\nb\n".into(), None),
        ("a\rb\r".into(), None),
    ];
    for (before, after) in cases {
        let rig = rig(Scenario::new().read("file").write("file", "a\né\n")).await?;
        let path = rig.write("file", &before)?;
        assert_eq!(statuses(rig.session()).await?, [Done, if after.is_some() { Done } else { Failed }]);
        assert_eq!(fs::read(path)?, after.unwrap_or(before));
    }
    Ok(())
}

#[tokio::test]
async fn a_tilde_is_the_home_folder_under_the_access_level() -> Result<()> {
    let scenario = Scenario::new().write("~/new.txt", "x").write("$HOME/new.txt", "x").read("~/.ssh/id");
    let rig = rig(scenario.write("$TMPDIR/a", "x").write("~draft", "x")).await?;
    rig.write(rig.home().join(".ssh/id"), "made up")?;
    assert_eq!(statuses(rig.session()).await?, [Denied, Denied, Denied, Failed, Done]);
    assert!(!rig.home().join("new.txt").exists());

    let search = Scenario::new().write("~/new.txt", "tea").call("glob", json!({"pattern": "~/*.txt"}));
    rig.model().push(search.call("grep", json!({"pattern": "tea", "path": "~/new.txt"})));
    assert_eq!(statuses(rig.session().access(Access::Full)).await?, [Done; 3]);
    let path = rig.home().join("new.txt").display().to_string();
    assert_eq!(results(&rig)[1..], [format!("{path}\n"), format!("{path}:1:tea\n")]);
    assert!(["~", "$HOME", "$TMPDIR"].iter().all(|name| !rig.project().join(name).exists()));
    Ok(())
}
