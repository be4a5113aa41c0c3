/// The builder methods that the middleware and the API client share. `$error` is what their
/// observers see. The builder keeps its `HttpRetrier` in a field named `shared`.
macro_rules! retrier_options {
    ($error:ty) => {
        /// Replaces [`Rules::standard`](crate::Rules::standard).
        pub fn rules(mut self, rules: $crate::Rules) -> Self {
            self.shared.rules = rules;
            self
        }

        /// Revises the rules' verdict on each [`Outcome`](crate::Outcome). `None` is a success.
        ///
        /// It cannot make an unmarked mutation repeatable: `not_applied` holds only if the rules'
        /// verdict has it too. For an error, `None` only means that it is not retried.
        pub fn classify(
            mut self,
            classifier: impl Fn(
                &$crate::Outcome<'_>,
                Option<$crate::Failure>,
            ) -> Option<$crate::Failure>
            + Send
            + Sync
            + 'static,
        ) -> Self {
            self.shared.classifier = Some(std::sync::Arc::new(classifier));
            self
        }

        /// Takes the policy, the budget and the rules from a file's settings.
        #[cfg(feature = "serde")]
        pub fn config(self, config: $crate::Config) -> Self {
            let builder = self.policy(config.policy).rules(config.rules);
            match config.budget {
                Some(template) => builder.budget(template),
                None => builder.no_budget(),
            }
        }

        /// Gives each origin a budget with these settings, in place of the default ones.
        pub fn budget(mut self, template: $crate::Budget) -> Self {
            self.shared.retrier = self.shared.retrier.budget(template);
            self
        }

        /// Removes the budgets, so that every call gets its whole schedule even in an outage.
        pub fn no_budget(mut self) -> Self {
            self.shared.retrier = self.shared.retrier.no_budget();
            self
        }

        /// Fixes the jitter, so that the sequence of waits repeats from run to run.
        pub fn seed(mut self, seed: u64) -> Self {
            self.shared.retrier = self.shared.retrier.seed(seed);
            self
        }

        /// Calls `callback` for each failure that will be retried, before the wait.
        pub fn on_retry(
            mut self,
            callback: impl Fn(&$crate::Retrying<'_, $error>) + Send + Sync + 'static,
        ) -> Self {
            self.shared.retrier = self.shared.retrier.on_retry(callback);
            self
        }

        /// Adds an observer of every [`Event`](crate::Event).
        pub fn observe(
            mut self,
            observer: impl $crate::Observer<$error> + Send + Sync + 'static,
        ) -> Self {
            self.shared.retrier = self.shared.retrier.observe(observer);
            self
        }
    };
}

pub(crate) use retrier_options;
