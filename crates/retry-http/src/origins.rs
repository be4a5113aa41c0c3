use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::fast::RandomState;
use http::Uri;
use http::uri::Authority;
use quick_cache::sync::Cache;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A scheme, host and port, as a 64-bit hash under a key that differs from process to process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(u64);

impl Origin {
    /// `authority` is the host and port, and is compared as it is written.
    #[inline]
    pub fn new(secure: bool, authority: &str) -> Self {
        Self(HASHER.hash_one((secure, authority)))
    }

    /// The part of this origin that `key` names.
    pub(crate) fn with_key(self, key: PaceKey) -> Self {
        Self(HASHER.hash_one((self, key)))
    }
}

/// Names the rate limit that a request counts against, such as its model's or its tenant's, as an
/// extension. Requests with the same origin and key are paced together, whatever the rules say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PaceKey(u64);

impl PaceKey {
    /// It keeps only a hash, so `key` may be a secret.
    pub fn new(key: impl Hash) -> Self {
        Self(HASHER.hash_one(key))
    }
}

/// URIs with no host all share one origin, as they share the connection that they are sent on.
impl From<&Uri> for Origin {
    #[inline]
    fn from(uri: &Uri) -> Self {
        Self::new(uri.scheme_str() == Some("https"), uri.authority().map_or("", Authority::as_str))
    }
}

/// A value for each of up to 10,000 origins. The least used are forgotten, and start afresh.
#[derive(Debug)]
pub struct PerOrigin<V>(OnceLock<Cache<Origin, Arc<V>>>);

impl<V> PerOrigin<V> {
    const CAPACITY: usize = 10_000;

    /// The origin's value, if it has one. Until some origin has, this is a single load.
    #[inline]
    pub fn get(&self, origin: Origin) -> Option<Arc<V>> {
        self.0.get()?.get(&origin)
    }

    /// The origin's value, made by `make` if it has none.
    pub fn get_or_insert(&self, origin: Origin, make: impl FnOnce() -> V) -> Arc<V> {
        let cache = self.0.get_or_init(|| Cache::new(Self::CAPACITY));
        let make = || Ok::<_, std::convert::Infallible>(Arc::new(make()));
        let Ok(value) = cache.get_or_insert_with(&origin, make);
        value
    }
}

impl<V> Default for PerOrigin<V> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}
