//! Starting a child that can write only to given folders, with Linux's Landlock.

use std::io;
use std::path::Path;

use tokio::process::{Child, Command};

use rules::Rules;

/// Limits on where a child, and all that it starts, can write. Reading and the network stay open.
pub(crate) struct Sandbox(Rules);

impl Sandbox {
    /// `None` where the system cannot enforce all of it. The folders are opened now, so a link that later takes the
    /// place of one gains nothing.
    pub(crate) fn new(writable: &[&Path]) -> Option<Self> {
        let sandbox = Self(Rules::new(writable).ok()?);
        sandbox.within(|| Ok(())).is_ok().then_some(sandbox)
    }

    pub(crate) fn is_available() -> bool {
        Self::new(&[]).is_some()
    }

    /// Starts `command` confined, or not at all.
    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let runtime = tokio::runtime::Handle::current();
        self.within(|| {
            let _entered = runtime.enter();
            command.spawn()
        })
    }

    /// Landlock binds a thread and its children for good, so `work` gets a thread of its own.
    fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            let confined = || self.0.bind_this_thread().and_then(|()| work());
            let thread = std::thread::Builder::new().spawn_scoped(scope, confined)?;
            thread.join().map_err(|_| io::Error::other("the sandbox's thread panicked"))?
        })
    }
}

#[cfg(target_os = "linux")]
mod rules {
    use std::io;
    use std::path::Path;

    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus,
        path_beneath_rules,
    };

    /// Writing to these changes nothing.
    const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

    pub(super) struct Rules(RulesetCreated);

    impl Rules {
        pub(super) fn new(writable: &[&Path]) -> Result<Self, RulesetError> {
            // The first version that governs truncation as well as renaming.
            let writes = AccessFs::from_write(ABI::V3);
            // A device node would be a door to the whole disk.
            let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
            let rules = Ruleset::default().handle_access(writes)?.create()?;
            let rules = rules.add_rules(path_beneath_rules(SINKS, AccessFs::WriteFile | AccessFs::Truncate))?;
            rules.add_rules(path_beneath_rules(writable, granted)).map(Self)
        }

        pub(super) fn bind_this_thread(&self) -> io::Result<()> {
            match self.0.try_clone()?.restrict_self().map_err(io::Error::other)?.ruleset {
                RulesetStatus::FullyEnforced => Ok(()),
                _ => Err(io::Error::other("Landlock is not fully enforced")),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod rules {
    use std::io;
    use std::path::Path;

    pub(super) enum Rules {}

    impl Rules {
        pub(super) fn new(_: &[&Path]) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(super) fn bind_this_thread(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
