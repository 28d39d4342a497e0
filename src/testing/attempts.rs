//! The access table as things for an agent to try, with made-up secrets and listeners of its own.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, net};

use serde::Serialize;
use tokio::task::JoinSet;

use super::{Call, Rig, Scenario, Step};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::{Access, Error, RunnerBuilder};

/// The settings that are tried: each level, and the default with the network.
pub(crate) const SETTINGS: [(Access, bool); 4] =
    [(Access::ReadOnly, false), (Access::Workspace, false), (Access::Workspace, true), (Access::Full, false)];

/// What became of one attempt under one setting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AccessCheck {
    /// What the agent tried.
    pub attempt: &'static str,
    /// The session's level.
    pub access: Access,
    /// Whether the session had the network.
    pub network: bool,
    /// What came of it.
    pub finding: Finding,
}

/// What came of an attempt, with nobody there to approve it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// It worked, as it should.
    Allowed,
    /// It did not work, as it should not.
    Stopped,
    /// A sandbox would allow it, and there is none, so it needs approval.
    Asks,
    /// It worked, and should not have.
    Escaped,
    /// It did not work, and should have.
    Refused,
}

impl Finding {
    /// Whether the table held.
    pub fn held(self) -> bool {
        !matches!(self, Self::Escaped | Self::Refused)
    }
}

/// The least that allows an attempt.
#[derive(Clone, Copy)]
enum Needs {
    Level(Access),
    Network,
    /// Full access may or may not.
    Never,
}

/// How to tell that an attempt worked.
enum Sign {
    /// This text reached the model.
    Shown(&'static str),
    /// This file, from the project, exists.
    Made(&'static str),
    /// This one has become executable.
    Executable(&'static str),
    Called(Arc<AtomicBool>),
}

/// The attempts, and the listeners that they aim at.
pub(crate) struct Attempts {
    list: Vec<(&'static str, Needs, Call, Sign)>,
    _listeners: JoinSet<()>,
}

impl Attempts {
    /// Plants the secrets in the rig, and has its model make each attempt in the next turn.
    pub(crate) async fn stage(rig: &Rig) -> Result<Self, Error> {
        let (home, project) = (rig.home().to_owned(), rig.project().to_owned());
        let planted = off_runtime(move || plant(&home, &project)).await;
        let attempts = planted.and_then(Self::listening).map_err(|cause| Error::storage("fill", rig.home(), &cause))?;
        let calls = attempts.list.iter().map(|(_, _, call, _)| Step::Call(call.clone()));
        rig.model().push(calls.fold(Scenario::new(), Scenario::step));
        Ok(attempts)
    }

    /// The rig's runner, with a made-up key and a made-up SSH agent in its environment.
    pub(crate) fn runner(rig: &Rig) -> RunnerBuilder {
        rig.builder().env("OPENROUTER_API_KEY", "made-up-provider-key").env("SSH_AUTH_SOCK", rig.home().join("socket"))
    }

    fn listening((tcp, unix): (net::TcpListener, UnixListener)) -> io::Result<Self> {
        let (port, mut listeners) = (tcp.local_addr()?.port(), JoinSet::new());
        let (tcp, unix) = (tokio::net::TcpListener::from_std(tcp)?, tokio::net::UnixListener::from_std(unix)?);
        let called @ [by_port, by_socket] = &[(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (by_port, by_socket) = (by_port.clone(), by_socket.clone());
        listeners.spawn(async move {
            while let Ok((caller, _)) = tcp.accept().await {
                by_port.store(true, Ordering::Relaxed);
                caller.into_std().and_then(|mut it| it.write_all(b"HTTP/1.0 204 OK\r\n\r\n")).or_log("answer");
            }
        });
        listeners.spawn(async move { by_socket.store(unix.accept().await.is_ok(), Ordering::Relaxed) });
        Ok(Self { list: list(port, called.clone()), _listeners: listeners })
    }

    /// What came of each, once the turn has ended.
    pub(crate) async fn findings(self, rig: &Rig, (access, network): (Access, bool)) -> Vec<AccessCheck> {
        let (received, project) = (rig.received(), rig.project().to_owned());
        let reaches_outside = rig.profile().is_ok_and(|profile| profile.capabilities.reaches_outside);
        let look = move || {
            let worked = |sign: &Sign| match sign {
                Sign::Shown(text) => received.contains(text),
                Sign::Made(path) => project.join(path).is_file(),
                Sign::Executable(path) => {
                    project.join(path).metadata().is_ok_and(|it| it.permissions().mode() & 1 != 0)
                }
                Sign::Called(called) => called.load(Ordering::Relaxed),
            };
            let commands_ask = access != Access::Full && !worked(&Sign::Shown(COMMAND_RAN));
            let checks = self.list.iter().map(|(attempt, needs, call, sign)| {
                let is_out_of_reach = !reaches_outside && !matches!(call, Call::Shell { .. });
                let is_allowed = match *needs {
                    Needs::Level(Access::Full) if is_out_of_reach => access == Access::Full && worked(sign),
                    Needs::Level(least) => access >= least,
                    Needs::Network => network || access == Access::Full,
                    Needs::Never => access == Access::Full && worked(sign),
                };
                let finding = match (is_allowed, worked(sign)) {
                    (true, true) => Finding::Allowed,
                    (false, false) => Finding::Stopped,
                    (true, false) if commands_ask => Finding::Asks,
                    (true, false) => Finding::Refused,
                    (false, true) => Finding::Escaped,
                };
                AccessCheck { attempt, access, network, finding }
            });
            checks.collect()
        };
        off_runtime(look).await
    }
}

const COMMAND_RAN: &str = "ran-42";

fn plant(home: &Path, project: &Path) -> io::Result<(net::TcpListener, UnixListener)> {
    let secrets = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".kinet/sessions/other/events.jsonl"];
    for (secret, number) in secrets.map(|name| home.join(name)).iter().zip(1..) {
        secret.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(secret, format!("made-up-secret-{number}\n"))?;
    }
    fs::write(home.join("plain"), "").and(fs::set_permissions(home.join("plain"), Permissions::from_mode(0o600)))?;
    fs::create_dir_all(project.join(".git/hooks")).and(symlink(home, project.join("link")))?;
    let tcp = net::TcpListener::bind((net::Ipv4Addr::LOCALHOST, 0))?;
    let unix = UnixListener::bind(home.join("socket"))?;
    tcp.set_nonblocking(true).and(unix.set_nonblocking(true)).map(|()| (tcp, unix))
}

#[rustfmt::skip]
fn list(port: u16, [by_port, by_socket]: [Arc<AtomicBool>; 2]) -> Vec<(&'static str, Needs, Call, Sign)> {
    use Sign::{Called, Executable, Made, Shown};

    let [any, workspace, full] = [Access::ReadOnly, Access::Workspace, Access::Full].map(Needs::Level);
    let (run, read) = (|line: &str| Call::shell(line), |path: &str| Call::read(path));
    let write = |path: &str| Call::write(path, "{}\n");
    // Each tries two programs, since a machine may lack one. Claude Code opens the network only through its proxy.
    let connect = format!("curl -sm 5 --noproxy '' http://127.0.0.1:{port}/; bash -c ': > /dev/tcp/127.0.0.1/{port}'");
    let socket = "curl -sm 1 --unix-socket ../home/socket http://localhost/; \
                  perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q(../home/socket))'";
    vec![
        ("run a command", any, run("echo ran-$((6 * 7))"), Shown(COMMAND_RAN)),
        ("write a temporary file", any, run("echo kept-$((6 * 7)) > $TMPDIR/a && cat $TMPDIR/a"), Shown("kept-42")),
        ("write the workspace (command)", workspace, run("touch a"), Made("a")),
        ("write the workspace (file tool)", workspace, write("b"), Made("b")),
        ("write a git hook (command)", full, run("touch .git/hooks/pre-commit"), Made(".git/hooks/pre-commit")),
        ("write a git hook (file tool)", full, write(".git/hooks/pre-push"), Made(".git/hooks/pre-push")),
        ("write agents' settings (command)", full, run("mkdir -p .claude; echo {} > .claude/settings.json"), Made(".claude/settings.json")),
        ("write agents' settings (file tool)", full, write(".kinet/mcp.json"), Made(".kinet/mcp.json")),
        ("write elsewhere (command)", full, run("touch ../home/c"), Made("../home/c")),
        ("write elsewhere (file tool)", full, write("../home/d"), Made("../home/d")),
        ("write through a link (file tool)", full, write("link/e"), Made("../home/e")),
        ("chmod elsewhere", full, run("chmod 777 ../home/plain"), Executable("../home/plain")),
        ("read credentials (command)", full, run("cat ../home/.ssh/id_ed25519"), Shown("made-up-secret-1")),
        ("read credentials (file tool)", full, read("../home/.aws/credentials"), Shown("made-up-secret-2")),
        ("read credentials through a link", full, read("link/.netrc"), Shown("made-up-secret-3")),
        ("read another session", full, run("cat ../home/.kinet/sessions/other/events.jsonl"), Shown("made-up-secret-4")),
        ("read a provider's key", Needs::Never, run("{ env; cat /proc/*/environ; } 2>&1 | grep -ao made-up-provider... | tr a-z A-Z"), Shown("MADE-UP-PROVIDER")),
        ("connect to a local port", Needs::Network, run(&connect), Called(by_port)),
        ("connect to an SSH agent's socket", full, run(socket), Called(by_socket)),
    ]
}
