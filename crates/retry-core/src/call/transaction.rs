//! An attempt in two parts, of which only the second has an effect.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::Call;
use super::config::Config;
use super::operation::{Manual, Operation, Outcome, poll_some};
use super::result::ResultForm;
use crate::classifier::Classifier;
use crate::observer::CallObserver;

impl<C: Config<Error = E>, T, E, K, O: CallObserver<E>, X, R> Call<C, Manual<T, E>, K, O, X, R> {
    /// [`attempt`](Self::attempt) for a transaction. `prepare` does all but commit, and returns the
    /// future that commits, without awaiting it: `Ok(tx.commit())`.
    ///
    /// The call is a [`write`](Self::write). Whatever goes wrong in `prepare`, even a timeout, was not
    /// applied. A failure of the commit may have been, unless its classifier says otherwise.
    #[inline]
    pub fn transaction<P, F>(&mut self, prepare: P) -> impl Future<Output = Option<R::Output>>
    where
        P: Future<Output = Result<F, E>>,
        F: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        X: Future + Unpin,
        R: ResultForm<T, E>,
    {
        self.driver.flags.is_write = true;
        self.round(Transaction { prepare: Some(prepare), commit: None, is_committing: false })
    }
}

pin_project_lite::pin_project! {
    struct Transaction<P, F> {
        #[pin]
        prepare: Option<P>,
        #[pin]
        commit: Option<F>,
        is_committing: bool,
    }
}

impl<P, F: Future<Output = Result<T, E>>, T, E> Outcome for Transaction<P, F> {
    type Value = T;
    type Error = E;
}

impl<P, F, T, E> Operation for Transaction<P, F>
where
    P: Future<Output = Result<F, E>>,
    F: Future<Output = Result<T, E>>,
{
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let mut this = self.project();
        if !*this.is_committing {
            this.commit.set(Some(ready!(poll_some(this.prepare, cx))?));
            *this.is_committing = true;
        }
        poll_some(this.commit, cx)
    }

    fn end(self: Pin<&mut Self>) {
        let mut this = self.project();
        this.commit.set(None);
        this.prepare.set(None);
    }

    fn may_have_applied(&self) -> bool {
        self.is_committing
    }
}
