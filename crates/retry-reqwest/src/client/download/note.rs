//! The note beside a part that outlives its process. Only the holder of the part's lock touches it.
//!
//! Its first line has how many of the part's bytes are good, and their checksum, so that a crash
//! cannot pass off bytes that never reached the disk. The rest says which entity they are from.

use std::fs::File;
use std::io::{self, Read, SeekFrom};
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::part;

/// A longer file is not one of ours.
const LONGEST: u64 = 1 << 20;

pub(super) struct Note {
    path: PathBuf,
    /// `None` while there is nothing that a later process could resume.
    file: Option<tokio::fs::File>,
    length: u64,
    checksum: Hasher,
    /// The entity that an earlier process described.
    earlier: String,
}

impl Note {
    /// Reads what an earlier process left, if `part` still bears it out. It blocks.
    pub fn open(target: &Path, part: &File) -> Self {
        let path = part::beside(target, "resume");
        let (file, length, checksum, earlier) = Default::default();
        Self::read(&path, part).unwrap_or(Self { path, file, length, checksum, earlier })
    }

    fn read(path: &Path, part: &File) -> Option<Self> {
        path.symlink_metadata().ok().filter(|found| found.is_file())?;
        let file = File::options().read(true).write(true).open(path).ok()?;
        let text = io::read_to_string((&file).take(LONGEST)).ok()?;
        let length = text.split(' ').next()?.parse().ok()?;
        let (mut checksum, mut good, mut buffer) =
            (Hasher::new(), part.take(length), vec![0; 1 << 16]);
        while let count @ 1.. = good.read(&mut buffer).ok()? {
            checksum.update(&buffer[..count]);
        }
        let earlier = text.strip_prefix(&first_line(length - good.limit(), &checksum))?.to_owned();
        Some(Self { path: path.to_owned(), file: Some(file.into()), length, checksum, earlier })
    }

    /// The entity that an earlier process described, and how many bytes of it the part has.
    pub fn earlier(&self) -> Option<(&str, u64)> {
        self.file.as_ref().map(|_| (&self.earlier[..], self.length))
    }

    /// The part has been emptied for `entity`, or for one that cannot be resumed.
    pub async fn start_over(&mut self, entity: Option<String>) -> io::Result<()> {
        self.remove().await?;
        (self.length, self.checksum) = Default::default();
        if let Some(entity) = entity {
            let file = self.file.insert(tokio::fs::File::create_new(&self.path).await?);
            file.write_all((first_line(0, &self.checksum) + &entity).as_bytes()).await?;
            file.flush().await?;
        }
        Ok(())
    }

    /// `bytes` have been added to the part.
    pub async fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        self.length += bytes.len() as u64;
        self.checksum.update(bytes);
        file.seek(SeekFrom::Start(0)).await?;
        file.write_all(first_line(self.length, &self.checksum).as_bytes()).await?;
        file.flush().await
    }

    pub async fn remove(&mut self) -> io::Result<()> {
        self.file = None;
        match tokio::fs::remove_file(&self.path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

/// Its width is fixed, so that it can be rewritten in place.
fn first_line(length: u64, checksum: &Hasher) -> String {
    format!("{length:020} {:08x}\n", checksum.clone().finalize())
}
