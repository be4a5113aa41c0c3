//! Part files. A download to `NAME` writes `.NAME.0.part`, or the next free number, and holds a lock
//! on it. So a part that nobody has locked was left by a process that died.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fs4::{FileExt, TryLockError};
use same_file::Handle;
use tempfile::TempPath;

/// Abandoned parts are looked for up to this many missing numbers in a row.
const GAP: u32 = 8;

/// Creates and locks a part for `target`, after removing the abandoned ones. A `private` part
/// starts with no access for others.
pub(super) fn create(target: &Path, private: bool) -> io::Result<(File, TempPath)> {
    remove_abandoned(target);
    let options = new_file(private);
    for path in (0..).map(|number| numbered(target, number)) {
        let file = match options.open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            opened => opened?,
        };
        // Until it is locked, another download can take it for abandoned.
        if claim(&file, &path) {
            return Ok((file, TempPath::try_from_path(path)?));
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// Opens and locks `.NAME.part`, the one part for `target` that outlives its process.
pub(super) fn open_kept(target: &Path, private: bool) -> io::Result<(File, TempPath)> {
    remove_abandoned(target);
    let path = beside(target, "part");
    let file = match new_file(private).open(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if !path.symlink_metadata()?.is_file() {
                return Err(io::Error::other(format!("{path:?} is not a regular file")));
            }
            OpenOptions::new().read(true).write(true).open(&path)?
        }
        opened => opened?,
    };
    if !claim(&file, &path) {
        return Err(io::Error::new(ErrorKind::WouldBlock, "another download is resuming it"));
    }
    Ok((file, TempPath::try_from_path(path)?))
}

fn new_file(private: bool) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if private { 0o600 } else { 0o666 });
    #[cfg(not(unix))]
    let _ = private;
    options
}

/// Locks `file`, unless another download has taken it or removed it. Where the file system has no
/// locks, none can.
fn claim(file: &File, path: &Path) -> bool {
    !matches!(FileExt::try_lock(file), Err(TryLockError::WouldBlock)) && is_at(file, path)
}

fn remove_abandoned(target: &Path) {
    let (mut number, mut missing) = (0, 0);
    while missing < GAP {
        let path = numbered(target, number);
        let found = path.symlink_metadata();
        missing = if found.is_ok() { 0 } else { missing + 1 };
        number += 1;
        if found.is_ok_and(|found| found.is_file())
            && let Ok(file) = File::open(&path)
            && FileExt::try_lock(&file).is_ok()
            && is_at(&file, &path)
        {
            let _ = std::fs::remove_file(path);
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(Handle::from_file);
    matches!((open, Handle::from_path(path)), (Ok(open), Ok(named)) if open == named)
}

fn numbered(target: &Path, number: u32) -> PathBuf {
    beside(target, &format!("{number}.part"))
}

/// `.NAME.suffix`. A long name is cut, to stay within the 255 bytes that file systems allow.
pub(super) fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let start = name.char_indices().take_while(|&(at, _)| at < 200).map(|(_, letter)| letter);
    target.with_file_name(format!(".{}.{suffix}", String::from_iter(start)))
}
