//! Downloads.

mod file;
mod note;
mod part;
mod recovery;
mod transfer;

use std::path::Path;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};

use super::request::ApiRequest;
use crate::error::ApiError;
use file::Destination;
use recovery::Download;

/// How far a download has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The furthest byte reached.
    pub bytes: u64,
    /// The whole length, if the server gave it.
    pub total: Option<u64>,
}

/// Downloads of any size, in flat memory. They are not available in a browser.
///
/// After a break, a download resumes with `Range` if a strong validator proves that the rest belongs
/// to the same entity. The attempt timeout bounds a stall, not the transfer. Passing the furthest
/// byte so far renews the attempts and the deadline, and counts as a success for the budget. After
/// starting over, the time spent receiving bytes again counts only towards an explicit deadline.
///
/// An HTTP/1 response with neither a length nor chunks ends by closing its connection, so no client
/// can tell if it was cut.
impl<'a, C: Future> ApiRequest<'a, C> {
    /// The response with its body as a stream, once the first bytes have come. If the body breaks
    /// off and cannot be resumed, the stream ends with an error.
    pub async fn download(
        self,
    ) -> Result<
        http::Response<impl Stream<Item = Result<Bytes, ApiError>> + Send + Unpin + 'a>,
        ApiError,
    >
    where
        C: Send + 'a,
    {
        let mut download = Download::new(self.prepare()?, None)?;
        let first = download.next().await?;
        let head = std::mem::take(&mut download.transfer.head);
        let next = async |mut download: Download<'a, C>| {
            Ok(download.next().await?.map(|chunk| (chunk, download)))
        };
        let rest =
            stream::iter(first.is_some().then(|| stream::try_unfold(download, next))).flatten();
        Ok(head.map(|()| Box::pin(stream::iter(first.map(Ok)).chain(rest))))
    }

    /// Saves the body as `path`, starting over where it cannot resume, and returns its length.
    ///
    /// It writes a temporary file beside `path` and renames it at the end. So a failure, or dropping
    /// the future, leaves an existing file as it was. `on_progress` is called for each new chunk.
    ///
    /// A 304 to a conditional request leaves the file too, and gives an error for which
    /// [`is_not_modified`](ApiError::is_not_modified) is true.
    pub async fn download_to(
        self,
        path: impl AsRef<Path>,
        on_progress: impl FnMut(Progress),
    ) -> Result<u64, ApiError> {
        self.save(path.as_ref(), false, on_progress).await
    }

    /// [`download_to`](Self::download_to), but a download that does not finish keeps what it has,
    /// and the next one to `path` goes on from there, even in another process.
    ///
    /// It keeps `.NAME.part` and `.NAME.resume` beside `path`, if the server gives a strong validator.
    /// If the URL or the content has changed by then, it starts over.
    pub async fn resume_download_to(
        self,
        path: impl AsRef<Path>,
        on_progress: impl FnMut(Progress),
    ) -> Result<u64, ApiError> {
        self.save(path.as_ref(), true, on_progress).await
    }

    async fn save(
        self,
        path: &Path,
        keeps_part: bool,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<u64, ApiError> {
        let prepared = self.prepare()?;
        let destination = Destination::create(path, keeps_part).await.map_err(ApiError::unsent)?;
        let mut download = Download::new(prepared, Some(destination))?;
        while download.next().await?.is_some() {
            on_progress(download.transfer.progress());
        }
        download.transfer.finish().await
    }
}
