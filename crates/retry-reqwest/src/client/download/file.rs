use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};

/// A temporary file beside its final path. Dropping it removes it.
pub(super) struct Destination {
    writer: BufWriter<File>,
    temporary: TempPath,
    path: PathBuf,
}

impl Destination {
    pub async fn create(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        let create = move || {
            Self::create_now(&path).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot write {path:?}: {error}"))
            })
        };
        tokio::task::spawn_blocking(create).await?
    }

    fn create_now(path: &Path) -> io::Result<Self> {
        // Through a link, it is the linked file that is replaced.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        // `create_new` gives the permissions of any new file, where tempfile's own would be private.
        let directory = path.parent().unwrap_or(&path);
        let made = tempfile::Builder::new()
            .prefix(".download")
            .make_in(directory, |path| std::fs::File::create_new(path))?;
        let (file, temporary) = made.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { writer: BufWriter::with_capacity(1 << 20, file.into()), temporary, path })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes).await
    }

    pub async fn clear(&mut self) -> io::Result<()> {
        self.writer.rewind().await?;
        self.writer.get_ref().set_len(0).await
    }

    /// Syncs first, so that a crash cannot leave the final name on a file that is not all there.
    pub async fn keep(mut self) -> io::Result<()> {
        self.writer.flush().await?;
        self.writer.into_inner().sync_all().await?;
        Ok(tokio::task::spawn_blocking(move || self.temporary.persist(self.path)).await??)
    }
}
