//! The command in a pseudo-terminal, and the screen as a terminal would show it.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use kinet::testing::Rig;
use nix::pty::{Winsize, openpty};
use tokio::process::{Child, Command};

use crate::support::kinet;
use crate::support::observe::comes_to_hold;

const SCROLLBACK: usize = 1000;

pub struct Pty {
    child: Child,
    keyboard: File,
    terminal: Arc<Mutex<vt100::Parser>>,
    bytes: Arc<Mutex<Vec<u8>>>,
}

/// `kinet chat` on the rig's target.
pub fn kinet_chat(rig: &Rig) -> Command {
    let mut command = kinet(rig);
    command.args(["chat", "--engine", rig.target().engine()]);
    command.args(rig.target().model_name().into_iter().flat_map(|name| ["--model", name]));
    command
}

impl Pty {
    pub fn start(command: &mut Command) -> Result<Self> {
        Self::sized(command, 100, 100)
    }

    #[allow(unsafe_code, reason = "only the child can make the terminal its own")]
    pub fn sized(command: &mut Command, columns: u16, rows: u16) -> Result<Self> {
        let ends = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        // The copies are closed on exec, so that the children of other tests do not hold this terminal.
        let (keyboard, slave) = (File::from(ends.master.try_clone()?), ends.slave.try_clone()?);
        drop(ends);
        command.env("TERM", "xterm-256color").stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        // SAFETY: both are plain system calls, which allocate nothing and take no lock, and standard input is open.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?)
            });
        }
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(rows.try_into()?, columns.try_into()?, SCROLLBACK)));
        let pty = Self { child: command.spawn()?, keyboard, terminal, bytes: Arc::default() };
        let (mut output, terminal, bytes) = (pty.keyboard.try_clone()?, pty.terminal.clone(), pty.bytes.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                bytes.lock().unwrap().extend(&buffer[..length]);
                terminal.lock().unwrap().process(&buffer[..length]);
            }
        });
        Ok(pty)
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Types at the chat's next empty prompt.
    pub async fn type_in(&self, keys: &str) {
        self.wait("an empty prompt", |text| text.rsplit('\n').next().is_some_and(is_prompt)).await;
        self.press(keys);
    }

    /// Sends a line, and waits for the prompt after it.
    pub async fn send(&self, line: &str) {
        self.type_in("").await;
        let prompts = |text: &str| text.lines().filter(|row| row.split(' ').next().is_some_and(is_prompt)).count();
        let before = prompts(&self.text());
        self.press(&format!("{line}\r"));
        self.wait("the next prompt", |text| prompts(text) > before).await;
    }

    /// The scrollback and the screen, a line for each row.
    pub fn text(&self) -> String {
        let mut terminal = self.terminal.lock().unwrap();
        let (screen, mut rows) = (terminal.screen_mut(), Vec::new());
        screen.set_scrollback(SCROLLBACK);
        for back in (0..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).take(if back == 0 { usize::MAX } else { 1 }));
        }
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    /// All that the command wrote, escape sequences included.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    /// The cell at which `needle` starts, on a row that has no wide character before it.
    pub fn cell(&self, needle: &str) -> vt100::Cell {
        let terminal = self.terminal.lock().unwrap();
        let find = |(row, text): (u16, String)| Some((row, text[..text.find(needle)?].chars().count()));
        let place = (0..).zip(terminal.screen().rows(0, u16::MAX)).find_map(find);
        let (row, column) = place.unwrap_or_else(|| panic!("no {needle:?} in\n{}", terminal.screen().contents()));
        terminal.screen().cell(row, column as u16).unwrap().clone()
    }

    pub async fn shows(&self, needle: &str) -> String {
        self.wait(needle, |text| text.contains(needle)).await;
        self.text()
    }

    pub async fn wait(&self, what: &str, holds: impl Fn(&str) -> bool) {
        assert!(comes_to_hold(|| holds(&self.text())).await, "never saw {what:?} in\n{}", self.text());
    }

    pub async fn status(mut self) -> Result<Option<i32>> {
        Ok(self.child.wait().await?.code())
    }
}

fn is_prompt(row: &str) -> bool {
    ["direct>", "claude>", "codex>"].contains(&row)
}
