use retry_core::{AnyError, Failed, Policy, Retrier, Seed, Timer, secs};

/// Its users pass their runtime's timer, such as `retry_tokio::TokioTimer`.
pub struct Sdk<T>(Retrier<T, AnyError>);

impl<T: Timer<Sleep: Send> + Sync> Sdk<T> {
    pub fn new(timer: T) -> Self {
        Self(Retrier::new(Policy::new().attempt_timeout(secs(10)), timer, Seed::OS))
    }

    pub fn send<V: Send, E: Send, F: Future<Output = Result<V, E>> + Send>(
        &self,
        request: impl FnMut() -> F + Send,
    ) -> impl Future<Output = Result<V, Failed<E>>> + Send {
        self.0.run_any(request).detailed()
    }
}
