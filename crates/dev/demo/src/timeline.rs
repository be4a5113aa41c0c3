use std::fmt::Display;
use std::time::Instant;

use retry_core::{Event, Observer};

/// An observer that prints each event with its time.
pub struct Timeline(Instant);

impl Timeline {
    pub fn start(title: &str) -> Self {
        println!("\n{title}");
        Self(Instant::now())
    }
}

impl<E: Display> Observer<E> for Timeline {
    fn observe(&self, event: &Event<'_, E>) {
        let line = match event {
            Event::Attempt { number, .. } => format!("attempt {number}"),
            Event::Failure { failure, error: Some(error), .. } => {
                format!("  failed: {} ({error})", failure.kind())
            }
            Event::Failure { failure, .. } => format!("  failed: {}", failure.kind()),
            Event::Retry(retry) => format!("  wait {:.1?}", retry.delay()),
            Event::Stop { report, .. } => report.to_string(),
            _ => return,
        };
        println!("{:6} ms  {line}", self.0.elapsed().as_millis());
    }
}
