//! The note beside a part that outlives its process. It says which entity the part's bytes are from.
//! Only the holder of the part's lock touches it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::part;

/// A longer file is not one of ours.
const LONGEST: u64 = 1 << 20;

pub(super) struct Note {
    path: PathBuf,
    /// What an earlier process left: its note, and the length of its part.
    pub earlier: Option<(Vec<u8>, u64)>,
}

impl Note {
    pub fn open(target: &Path, part: &File) -> io::Result<Self> {
        let path = part::beside(target, "resume");
        let mut earlier = None;
        if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            let mut note = Vec::new();
            File::open(&path)?.take(LONGEST).read_to_end(&mut note)?;
            earlier = Some((note, part.metadata()?.len()));
        }
        Ok(Self { path, earlier })
    }

    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }
}

/// Empties `part` and gives it a new note, in an order in which no crash can leave a note beside
/// another entity's bytes.
pub(super) fn replace(path: &Path, part: &File, note: Option<String>) -> io::Result<()> {
    part.set_len(0)?;
    part.sync_all()?;
    remove(path)?;
    sync_directory(path);
    let Some(note) = note else { return Ok(()) };
    File::create_new(path)?.write_all(note.as_bytes())
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Not every system can sync a directory, so an error is ignored.
pub(super) fn sync_directory(of: &Path) {
    let _ = of.parent().map(|directory| File::open(directory)?.sync_all());
}
