//! The sandbox on Linux.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::confinement::{Confinement, Permit};

pub(super) const PROGRAM: &str = "bwrap";
pub(super) const MISSING: &str = "`bwrap` is not on PATH. Install bubblewrap, as with `apt install bubblewrap socat`.";
pub(super) const FIX: &str = "It needs bubblewrap 0.8 and user namespaces. On Ubuntu, allow those with `sysctl \
                              kernel.apparmor_restrict_unprivileged_userns=0`. A container has to allow them too.";

/// Root could undo the mounts if it kept its capabilities, and could write `/proc/sys` even without them.
const RECIPE: &str = "--unshare-user --unshare-pid --unshare-ipc --disable-userns --cap-drop ALL --new-session \
                      --die-with-parent --seccomp 9 --ro-bind / / --dev /dev --proc /proc --ro-bind /proc/sys /proc/sys";
/// Hands bubblewrap the filter on descriptor 9. The shell also stands in as its parent, since `--die-with-parent` would
/// otherwise follow whichever of kinet's threads started it.
const WITH_FILTER: &str = r#"exec 8<&0; printf "$0" | "$@" 9<&0 <&8 8<&-"#;
/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

pub(super) fn command_line(program: &Path, confinement: &Confinement) -> io::Result<Vec<OsString>> {
    let filter = socket_filter().map_err(io::Error::other)?;
    let mut argv: Vec<OsString> =
        vec!["/bin/sh".into(), "-c".into(), WITH_FILTER.into(), filter.into(), program.into()];
    argv.extend(RECIPE.split(' ').chain((!confinement.network).then_some("--unshare-net")).map(OsString::from));
    let mut hidden_folders = Vec::new();
    let mounts = mounts(confinement);
    for (&path, permit) in &mounts {
        let words: &[&Path] = match permit {
            Permit::Write => &["--bind".as_ref(), path, path],
            Permit::Read => &["--ro-bind".as_ref(), path, path],
            Permit::Hide if path.is_dir() => {
                hidden_folders.push(path);
                let leads_on = mounts.keys().any(|other| *other != path && other.starts_with(path));
                &["--perms".as_ref(), if leads_on { "0111" } else { "0000" }.as_ref(), "--tmpfs".as_ref(), path]
            }
            Permit::Hide => &["--ro-bind".as_ref(), "/dev/null".as_ref(), path],
        };
        argv.extend(words.iter().map(OsString::from));
    }
    argv.extend(hidden_folders.into_iter().flat_map(|folder| ["--remount-ro".into(), folder.into()]));
    argv.push("--".into());
    Ok(argv)
}

/// The entries that can be mounted, each folder before what it holds.
fn mounts(confinement: &Confinement) -> BTreeMap<&Path, Permit> {
    let mut mounts = BTreeMap::new();
    for (path, permit) in &confinement.paths {
        let is_writable = |folder: &&Path| confinement.permit(folder) == Permit::Write;
        if path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            // A mount point cannot be renamed, so nothing can move a protected path aside with its folder.
            for folder in path.ancestors().skip(1).take_while(is_writable).filter(|_| *permit != Permit::Write) {
                mounts.entry(folder).or_insert(Permit::Write);
            }
            mounts.insert(path.as_path(), *permit);
        } else if *permit == Permit::Read && !path.is_symlink() {
            // It got no placeholder, and so its folder must not be made writable either.
            mounts
                .extend(path.parent().filter(|folder| is_writable(folder) && folder.is_dir()).zip(Some(Permit::Read)));
        }
    }
    mounts
}

/// The program, as a format for `printf`, that keeps a command from sockets such as Docker's or an SSH agent's. A
/// read-only mount does not.
fn socket_filter() -> Result<String, BackendError> {
    let is = |argument, comparison, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)?])
    };
    let kind = |kind| is(1, SeccompCmpOp::MaskedEq(0xf), kind);
    let refused = [
        (libc::SYS_socket, vec![is(0, SeccompCmpOp::Eq, libc::AF_UNIX)?, is(0, SeccompCmpOp::Eq, libc::AF_VSOCK)?]),
        // One of these could send to any address.
        (libc::SYS_socketpair, vec![kind(libc::SOCK_DGRAM)?, kind(libc::SOCK_RAW)?]),
        (libc::SYS_io_uring_setup, Vec::new()),
    ];
    let rules = refused.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]).collect();
    let (refusal, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
    let program = BpfProgram::try_from(SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine)?)?;
    let bytes =
        program.iter().flat_map(|op| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat());
    Ok(bytes.map(|byte| format!("\\{byte:03o}")).collect())
}
