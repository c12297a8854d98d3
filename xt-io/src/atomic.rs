//! Replacing a file all at once.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use xt_core::{Result, ensure};

use crate::failure::{SAVE, unwritable};

/// What a save survives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// A failure or a killed process. The system writes the file to the disk in its own time.
    #[default]
    Cached,
    /// A power cut too: the save waits until the new file is on the disk before it replaces the old one.
    #[doc(alias = "fsync")]
    Synced,
}

/// Where a format writes.
pub type Sink<'a> = BufWriter<&'a File>;

/// Writes a new file beside `path` and renames it to that. On an error the new file is removed.
pub fn replace(path: &Path, durability: Durability, write: impl FnOnce(&mut Sink<'_>) -> Result<()>) -> Result<()> {
    let path = behind_links(path)?;
    let old = path.metadata().ok();
    if let Some(old) = &old {
        ensure!(old.is_file(), File, SAVE, "it is not a regular file");
        ensure!(!old.permissions().readonly(), File, SAVE, "the file is read-only");
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = |path: &Path| {
        let mut options = File::options();
        // No one may open the new file who could not open the old one.
        #[cfg(unix)]
        if let Some(old) = &old {
            use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
            options.mode(old.mode() & 0o777);
        }
        options.write(true).create_new(true).open(path)
    };
    let new = tempfile::Builder::new().prefix(".xt-").suffix(".tmp").make_in(folder, create).map_err(unwritable)?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = new.as_file().set_permissions(old.permissions());
    }
    let mut sink = BufWriter::with_capacity(64 << 10, new.as_file());
    write(&mut sink)?;
    sink.flush().map_err(unwritable)?;
    drop(sink);
    if durability == Durability::Synced {
        new.as_file().sync_all().map_err(unwritable)?;
    }
    new.persist(&path).map_err(|failure| unwritable(failure.error))?;
    if cfg!(unix) && durability == Durability::Synced {
        let unsure = |error| unwritable(format!("the file is replaced, but its folder cannot be synced: {error}"));
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(unsure)?;
    }
    Ok(())
}

/// The file that a path leads to, which need not exist, so that a symbolic link is written through and not replaced.
fn behind_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(unwritable("too many levels of symbolic links"))
}

/// Sets aside `len` bytes on the disk, which makes writing faster and a full disk fail early.
pub fn reserve(sink: &Sink<'_>, len: u64) -> Result<()> {
    if len < 16 << 20 {
        return Ok(());
    }
    match allocate(sink.get_ref(), len) {
        Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::FileTooLarge) => {
            Err(unwritable(format!("cannot write {len} bytes: {error}")))
        }
        _ => Ok(()),
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, len: u64) -> io::Result<()> {
    let len = len.try_into().map_err(|_| io::ErrorKind::Unsupported)?;
    // SAFETY: the descriptor is open, and the call touches no memory.
    let status = unsafe { libc::fallocate(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, len) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn allocate(_: &File, _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
