use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::task::Waker;

use js_sys::Function;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;

/// A JavaScript function that wakes a task.
pub(crate) struct Callback {
    waker: Rc<Cell<Option<Waker>>>,
    closure: Closure<dyn Fn()>,
}

impl Callback {
    pub fn new() -> Self {
        let waker = Rc::new(Cell::new(None::<Waker>));
        let shared = waker.clone();
        Self {
            waker,
            closure: Closure::new(move || shared.take().into_iter().for_each(Waker::wake)),
        }
    }

    /// Sets the task to wake. Returns whether an earlier one was still waiting for the call.
    pub fn arm(&self, waker: &Waker) -> bool {
        self.waker.replace(Some(waker.clone())).is_some()
    }

    pub fn function(&self) -> &Function {
        self.closure.as_ref().unchecked_ref()
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}
