//! Downloads: a transfer that moves outside any call, and a call to recover from each break.

mod file;
mod receiving;
mod transfer;

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::Fuse;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use retry_core::driver::{Manual, Terms, Veto};
use retry_core::{Call, Failure, Kind};

use super::request::{ApiRequest, Prepared};
use super::target::Target;
use crate::error::ApiError;
use crate::platform::OnRetry;
use file::Destination;
use receiving::Receiving;
use transfer::Transfer;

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
        let mut download = Download::new(self.prepare()?, None);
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
    pub async fn download_to(
        self,
        path: impl AsRef<Path>,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<u64, ApiError> {
        let prepared = self.prepare()?;
        let destination = Destination::create(path.as_ref()).await.map_err(ApiError::unsent)?;
        let mut download = Download::new(prepared, Some(destination));
        while download.next().await?.is_some() {
            on_progress(download.transfer.progress());
        }
        download.transfer.finish().await
    }
}

struct Download<'a, C> {
    target: Target,
    transfer: Transfer<'a>,
    on_retry: Option<OnRetry<'a>>,
    cancel: Pin<Box<Fuse<C>>>,
}

impl<'a, C: Future> Download<'a, C> {
    fn new(prepared: Prepared<'a, C>, destination: Option<Destination>) -> Self {
        let Prepared { target, sender, on_retry, cancel } = prepared;
        let policy = *target.settings::<()>().policy();
        let stall = policy.get_attempt_timeout().or(policy.get_deadline()).unwrap_or(Duration::MAX);
        Self {
            target,
            transfer: Transfer::new(sender, stall, destination),
            on_retry,
            cancel: Box::pin(cancel.fuse()),
        }
    }

    /// The next bytes past the furthest so far.
    async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let mut broke_off = None;
        if self.transfer.is_open() {
            let read = tokio::select! {
                biased;
                _ = &mut self.cancel => Err(ApiError::new(Failure::permanent(Kind::Aborted), None)),
                read = self.transfer.read() => read,
            };
            match read {
                Ok(chunk) => return Ok(chunk),
                Err(error) => broke_off = Some(error),
            }
        }
        let Self { target, transfer, on_retry, cancel } = self;
        let (begins, receiving) = (broke_off.is_none(), Receiving::default());
        let call = Call::<_, Manual<_, ApiError>>::manual(target.settings())
            .hook((Veto(transfer.obstacle()), &receiving));
        let call = call.on_retry(|retry| on_retry.iter_mut().for_each(|callback| callback(retry)));
        let mut call = call.cancel_on(cancel).detailed();
        let recover = async {
            loop {
                // The break is the call's first attempt, so a wait comes before the next request.
                let (broke_off, attempt) = (broke_off.take(), call.next_attempt());
                let step = async {
                    match broke_off {
                        Some(error) => Err(error),
                        None => transfer.reopen(attempt, &receiving).await,
                    }
                };
                if let Some(done) = call.attempt(step).await {
                    return done;
                }
            }
        };
        target.complete(begins, recover).await
    }
}
