//! Every way to run a call, behind one type.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;

use crate::*;

/// An attempt's outcome. It holds a share of the permit, as a response holds its connection.
#[derive(Debug)]
pub enum Outcome {
    Of { attempt: usize, failure: Option<Failure>, _permit: Rc<()> },
    Interrupted(Report),
}

impl From<Interrupted> for Outcome {
    fn from(interrupted: Interrupted) -> Self {
        Self::Interrupted(*interrupted)
    }
}

#[derive(Debug)]
pub struct Server {
    pub timer: MockTimer,
    /// How long each attempt takes, and how it fails.
    pub acts: Vec<(Duration, Option<Failure>)>,
    pub permit: Rc<()>,
    /// When each attempt began, and whether it ran to its end.
    pub attempts: RefCell<Vec<(Duration, bool)>>,
}

impl Server {
    async fn answer(&self) -> Result<Outcome, Outcome> {
        let (attempt, _permit) = (self.attempts.borrow().len(), self.permit.clone());
        self.attempts.borrow_mut().push((self.timer.elapsed(), false));
        let (takes, failure) = self.acts[attempt];
        self.timer.sleep(takes).await;
        self.attempts.borrow_mut()[attempt].1 = true;
        let outcome = Outcome::Of { attempt, failure, _permit };
        if failure.is_some() { Err(outcome) } else { Ok(outcome) }
    }
}

impl Service<()> for &Server {
    type Response = Outcome;
    type Error = Outcome;

    async fn call(&mut self, (): ()) -> Result<Outcome, Outcome> {
        self.answer().await
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    LayerOnce,
    Layer,
    Plain,
    Cancellable,
    OnInterrupt,
    Detailed,
    WithReport,
    Until,
    OwnLoop,
    /// The caller's loop, which drops an attempt that takes over half a second.
    Impatient,
}

use Form::*;

pub const FORMS: [Form; 10] = [
    LayerOnce,
    Layer,
    Plain,
    Cancellable,
    OnInterrupt,
    Detailed,
    WithReport,
    Until,
    OwnLoop,
    Impatient,
];

impl Form {
    pub fn can_be_cancelled(self) -> bool {
        matches!(self, Cancellable | Detailed | Until | OwnLoop)
    }

    pub fn call<'a>(
        self,
        retrier: &'a Retrier<MockTimer, Outcome>,
        server: &'a Server,
        cancelled: &'a Cell<bool>,
    ) -> Pin<Box<dyn Future<Output = Result<Outcome, Outcome>> + 'a>> {
        let signal = poll_fn(|_| if cancelled.get() { Poll::Ready(()) } else { Poll::Pending });
        let run = retrier.run(|| server.answer());
        let mut layered = retry_core::Layer::layer(&RetryLayer::new(retrier), server);
        Box::pin(async move {
            match self {
                LayerOnce => layered.call(Request::once(())).await,
                Layer => layered.call(Request::retryable(())).await,
                Plain => run.await,
                Cancellable => run.cancel_on(signal).await,
                OnInterrupt => run.on_interrupt(Outcome::from).await,
                WithReport => run.with_report().await.0,
                Detailed => {
                    let result = run.on_interrupt(Outcome::from).detailed().cancel_on(signal).await;
                    result.map_err(|failed| {
                        let report = *failed;
                        failed.into_error().unwrap_or(Outcome::Interrupted(report))
                    })
                }
                Until => {
                    let limit = Limit::attempts(retrier.get_policy().get_max_attempts().unwrap());
                    let result =
                        run.retry_timeouts().until(|_| true, limit).cancel_on(signal).await;
                    result.or_else(|unfinished| {
                        let report = *unfinished;
                        unfinished.into_last().unwrap_or(Err(Outcome::Interrupted(report)))
                    })
                }
                OwnLoop | Impatient => {
                    let mut call = retrier.call().cancel_on(signal);
                    loop {
                        let before = server.attempts.borrow().len();
                        let mut round = pin!(call.attempt(server.answer()));
                        let mut patience =
                            Some(server.timer.sleep(millis(500))).filter(|_| self == Impatient);
                        let ended = poll_fn(|cx| {
                            let polled = round.as_mut().poll(cx);
                            let has_ended = server
                                .attempts
                                .borrow()
                                .get(before)
                                .is_none_or(|attempt| attempt.1);
                            patience
                                .take_if(|_| has_ended || Rc::strong_count(&server.permit) == 1);
                            match (polled, &mut patience) {
                                (Poll::Pending, Some(patience)) => {
                                    Pin::new(patience).poll(cx).map(|()| None)
                                }
                                (polled, _) => polled,
                            }
                        });
                        if let Some(result) = ended.await {
                            break result;
                        }
                    }
                }
            }
        })
    }
}
