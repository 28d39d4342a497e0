//! Knowing that folders have not changed, without looking at each of their files.

use std::path::PathBuf;

/// It hears of every change to the files directly in its folders.
pub(super) struct Watch {
    events: std::os::fd::OwnedFd,
    /// Each with what it was, since a folder that is missing or replaced sends no event.
    folders: Vec<(PathBuf, Option<(u64, u64)>)>,
}

impl Watch {
    /// `None` where a change could go unheard, as on a file system that other machines write.
    #[cfg(target_os = "linux")]
    pub(super) fn start(folders: Vec<PathBuf>) -> Option<Self> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags as On};
        /// ext4, XFS, Btrfs, ZFS, F2FS, overlayfs and tmpfs.
        const LOCAL: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x794c_7630, 0x0102_1994];

        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let folders: Vec<_> = folders.into_iter().map(|folder| (folder.clone(), identity(&folder))).collect();
        let changes = On::ATTRIB | On::CLOSE_WRITE | On::CREATE | On::DELETE | On::DELETE_SELF | On::MODIFY | On::MOVE;
        for (folder, _) in folders.iter().filter(|(_, identity)| identity.is_some()) {
            LOCAL.contains(&(rustix::fs::statfs(folder).ok()?.f_type as u32)).then_some(())?;
            inotify::add_watch(&events, folder, changes).ok()?;
        }
        Some(Self { events, folders })
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn start(_: Vec<PathBuf>) -> Option<Self> {
        None
    }

    pub(super) fn is_quiet(&self) -> bool {
        rustix::io::ioctl_fionread(&self.events) == Ok(0)
            && self.folders.iter().all(|(folder, was)| identity(folder) == *was)
    }
}

fn identity(folder: &std::path::Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    folder.metadata().ok().map(|found| (found.dev(), found.ino()))
}
