use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::config::Throttling;

const TOKEN: u32 = 1000;

/// One channel's `retryThrottling`. Amounts are in thousandths of a token.
#[derive(Debug)]
pub(crate) struct Throttle {
    settings: Throttling,
    tokens: AtomicU32,
}

impl Throttle {
    pub fn new(settings: Throttling) -> Self {
        Self { settings, tokens: settings.max_tokens.into() }
    }

    pub fn on_success(&self) {
        let Throttling { max_tokens, token_ratio } = self.settings;
        let earn = |tokens| (tokens < max_tokens).then(|| max_tokens.min(tokens + token_ratio));
        let _ = self.tokens.fetch_update(Relaxed, Relaxed, earn);
    }

    pub fn on_failure(&self) {
        let _ = self.tokens.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(TOKEN)));
    }

    pub fn allows_retry(&self) -> bool {
        self.tokens.load(Relaxed) > self.settings.max_tokens / 2
    }
}
