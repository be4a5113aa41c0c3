//! All that differs in a retrier with and without `std`: how it holds a budget and its callbacks.

use crate::budget::Budget;

/// The type of a callback as a parameter: any closure, or without `std` a plain function.
#[cfg(feature = "std")]
macro_rules! callback {
    ($argument:ty $(=> $result:ty)?) => { impl Fn($argument) $(-> $result)? + Send + Sync + 'static };
}
#[cfg(not(feature = "std"))]
macro_rules! callback {
    ($argument:ty $(=> $result:ty)?) => { fn($argument) $(-> $result)? };
}

/// The type of a callback once it is [`store`]d.
#[cfg(feature = "std")]
macro_rules! stored {
    ($argument:ty $(=> $result:ty)?) => { std::sync::Arc<dyn Fn($argument) $(-> $result)? + Send + Sync> };
}
#[cfg(not(feature = "std"))]
pub(super) use callback as stored;

pub(super) use callback;
pub(super) use imp::{List, Owned, store};
#[cfg(feature = "std")]
pub(super) use stored;

#[cfg(feature = "std")]
mod imp {
    pub use std::sync::Arc as Owned;
    pub use std::vec::Vec as List;

    pub fn store<T>(value: T) -> Owned<T> {
        Owned::new(value)
    }
}

#[cfg(not(feature = "std"))]
mod imp {
    pub type Owned<T> = T;

    pub fn store<T>(value: T) -> T {
        value
    }

    /// Up to two functions.
    #[derive(Clone)]
    pub struct List<F>([Option<F>; 2]);

    impl<F> List<F> {
        pub fn new() -> Self {
            Self([None, None])
        }

        #[track_caller]
        pub fn push(&mut self, function: F) {
            match self.0.iter_mut().find(|slot| slot.is_none()) {
                Some(slot) => *slot = Some(function),
                None => panic!("without `std`, a retrier takes two functions of each kind"),
            }
        }

        pub fn is_empty(&self) -> bool {
            self.0[0].is_none()
        }

        pub fn iter(&self) -> impl Iterator<Item = &F> {
            self.0.iter().flatten()
        }
    }
}

/// What [`Retrier::budget`](crate::Retrier::budget) takes: a `Budget`, a `&'static Budget`, or with
/// `std` an `Arc<Budget>`.
#[derive(Debug)]
#[cfg_attr(feature = "std", derive(Clone))]
pub enum SharedBudget {
    /// One that outlives every retrier.
    Static(&'static Budget),
    /// One that belongs to the retrier and its clones.
    Owned(Owned<Budget>),
}

impl core::ops::Deref for SharedBudget {
    type Target = Budget;

    #[inline]
    fn deref(&self) -> &Budget {
        match self {
            Self::Static(budget) => budget,
            Self::Owned(budget) => budget,
        }
    }
}

impl From<Budget> for SharedBudget {
    fn from(budget: Budget) -> Self {
        Self::Owned(store(budget))
    }
}

impl From<&'static Budget> for SharedBudget {
    fn from(budget: &'static Budget) -> Self {
        Self::Static(budget)
    }
}

#[cfg(feature = "std")]
impl From<std::sync::Arc<Budget>> for SharedBudget {
    fn from(budget: std::sync::Arc<Budget>) -> Self {
        Self::Owned(budget)
    }
}
