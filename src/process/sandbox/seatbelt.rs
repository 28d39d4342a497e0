//! The sandbox on macOS.
#![cfg_attr(target_os = "linux", allow(dead_code, reason = "only its test uses it here"))]

use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::confinement::{Confinement, Permit};

/// Named in full, so that `PATH` cannot replace it.
pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";
pub(super) const MISSING: &str = "this system has neither bubblewrap nor Seatbelt.";
pub(super) const FIX: &str = "Seatbelt cannot start inside another sandbox. Run kinet outside it.";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.logd"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
"#;
/// The one Unix socket is that of the resolver.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

/// A later rule beats an earlier one. Paths go in as parameters, so none can be read as part of the profile.
pub(super) fn command_line(program: &Path, confinement: &Confinement) -> io::Result<Vec<OsString>> {
    let (mut profile, mut argv) = (BASE.to_owned(), vec![OsString::from(program)]);
    let mut add = |rule: &str, path: &Path| {
        let name = format!("P{}", argv.len());
        profile += &rule.replace('@', &format!("(param \"{name}\")"));
        profile.push('\n');
        argv.push([format!("-D{name}=").as_ref(), path.as_os_str()].into_iter().collect());
    };
    for (path, permit) in &confinement.paths {
        let rule = match permit {
            Permit::Write => "(allow file-read* file-write* (subpath @))",
            Permit::Read => "(allow file-read* (subpath @)) (deny file-write* (subpath @))",
            Permit::Hide => "(deny file-read-data file-write* (subpath @))",
        };
        add(rule, path);
    }
    // Nothing may move a protected path aside with its folder.
    for path in confinement.guarded().chain(confinement.with(Permit::Hide)) {
        let folders = path.ancestors().skip(1).take_while(|folder| confinement.permit(folder) == Permit::Write);
        folders.for_each(|folder| add("(deny file-write-unlink (literal @))", folder));
    }
    profile += if confinement.network { NETWORK } else { "" };
    argv.extend(["-p".into(), profile.into(), "--".into()]);
    Ok(argv)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_follows_its_folder_and_no_path_enters_the_profile() {
        let paths = [("/a \")", Permit::Write), ("/a \")/.git", Permit::Read)].map(|(path, it)| (path.into(), it));
        let argv = command_line(PROGRAM.as_ref(), &Confinement { paths: paths.into(), ..Default::default() }).unwrap();
        assert_eq!(argv[1..4], ["-DP1=/a \")", "-DP2=/a \")/.git", "-DP3=/a \")"]);
        let rules: Vec<_> = argv[5].to_str().unwrap().strip_prefix(BASE).unwrap().lines().collect();
        let expected = [
            r#"(allow file-read* file-write* (subpath (param "P1")))"#,
            r#"(allow file-read* (subpath (param "P2"))) (deny file-write* (subpath (param "P2")))"#,
            r#"(deny file-write-unlink (literal (param "P3")))"#,
        ];
        assert_eq!(rules, expected);
    }
}
