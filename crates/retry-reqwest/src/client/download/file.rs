//! The file that a download is saved as.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio::task::spawn_blocking;

use super::note::Note;
use super::part;

/// A part file beside its final path. Dropping it removes it, unless it has a note.
pub(super) struct Destination {
    // Declared first, so that it is removed while the open file still holds the lock.
    part: TempPath,
    writer: BufWriter<tokio::fs::File>,
    path: PathBuf,
    /// `Some` if the part is to outlive a failure.
    note: Option<Note>,
}

impl Destination {
    pub async fn create(path: &Path, keeps_part: bool) -> io::Result<Self> {
        let path = path.to_owned();
        let create = move || {
            Self::create_now(&path, keeps_part).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot write {path:?}: {error}"))
            })
        };
        spawn_blocking(create).await?
    }

    fn create_now(path: &Path, keeps_part: bool) -> io::Result<Self> {
        let (path, existing) = resolve(path)?;
        let open = if keeps_part { part::open_kept } else { part::create };
        let (file, mut part) = open(&path, existing.is_some())?;
        let note = keeps_part.then(|| Note::open(&path, &file));
        part.disable_cleanup(note.as_ref().is_some_and(|note| note.earlier().is_some()));
        if let Some(existing) = existing {
            inherit(&file, &existing)?;
        }
        Ok(Self { part, writer: BufWriter::with_capacity(1 << 20, file.into()), path, note })
    }

    /// The entity that an earlier process described, and how many bytes of it the part has.
    pub fn earlier(&self) -> Option<(&str, u64)> {
        self.note.as_ref()?.earlier()
    }

    /// A later process has no range to ask for after the last bytes, so the note leaves those out.
    pub async fn write(&mut self, bytes: &[u8], is_last: bool) -> io::Result<()> {
        self.writer.write_all(bytes).await?;
        let Some(note) = self.note.as_mut().filter(|_| !is_last) else { return Ok(()) };
        self.writer.flush().await?;
        note.add(bytes).await
    }

    /// Drops all but the first `length` bytes, and goes on from there.
    pub async fn cut(&mut self, length: u64) -> io::Result<()> {
        self.writer.seek(io::SeekFrom::Start(length)).await?;
        self.writer.get_ref().set_len(length).await
    }

    /// Empties it for a new `entity`, which is `None` if a later process could not resume it.
    pub async fn start_over(&mut self, entity: Option<String>) -> io::Result<()> {
        self.cut(0).await?;
        let Some(note) = &mut self.note else { return Ok(()) };
        self.part.disable_cleanup(entity.is_some());
        note.start_over(entity).await
    }

    /// Syncs first, so that a crash cannot leave the final name on a file that is not all there.
    pub async fn keep(mut self) -> io::Result<()> {
        self.writer.flush().await?;
        self.writer.get_ref().sync_all().await?;
        if let Some(note) = &mut self.note {
            note.remove().await?;
        }
        let rename = move || {
            let Self { part, writer: _locked, path, .. } = self;
            part.persist(&path)?;
            // The file is in place by now, and not every system can sync a directory.
            let _ = path.parent().map(|directory| File::open(directory)?.sync_all());
            Ok(())
        };
        spawn_blocking(rename).await?
    }
}

/// Follows links, even to a file that does not exist yet, and finds the file to be replaced.
fn resolve(path: &Path) -> io::Result<(PathBuf, Option<Metadata>)> {
    let refuse = |why| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    let mut path = path.to_owned();
    for _ in 0..40 {
        // `file_name` skips a final `/` or `/.`.
        let text = path.as_os_str().as_encoded_bytes();
        if !path.file_name().is_some_and(|name| text.ends_with(name.as_encoded_bytes())) {
            return refuse("it names a directory");
        }
        path = std::path::absolute(path)?;
        match path.symlink_metadata() {
            Ok(link) if link.is_symlink() => path = path.with_file_name("").join(path.read_link()?),
            Ok(file) if file.is_file() => return Ok((path, Some(file))),
            Ok(_) => return refuse("it is not a regular file"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((path, None)),
            Err(error) => return Err(error),
        }
    }
    refuse("it leads through too many links")
}

/// Gives `file` the owner and permissions of the one that it replaces, as far as that is allowed.
/// New content never gets setuid or setgid.
#[cfg(unix)]
fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let mut mode = old.mode() & 0o777;
    if fchown(file, None, Some(old.gid())).is_err() {
        // Our own group gets no more than anybody had.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    file.set_permissions(PermissionsExt::from_mode(mode))?;
    // Only root can give a file away.
    let _ = fchown(file, Some(old.uid()), None);
    Ok(())
}

#[cfg(not(unix))]
fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    file.set_permissions(old.permissions())
}
