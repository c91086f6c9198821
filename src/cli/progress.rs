//! Shows on a terminal what a command is doing, once that has taken a while.

use crate::diag::Result;
use crate::ir::Module;
use crate::passes::{Instrument, Pass};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Work that ends sooner than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// A line on standard error, which is erased when this is dropped.
pub struct Progress {
    line: ProgressBar,
    /// The thread that draws the line, until the channel closes.
    painter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn start(activity: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let line = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        line.set_message(activity.to_owned());
        let (open, closed) = mpsc::channel();
        let drawn = line.clone();
        let paint = move || {
            if closed.recv_timeout(PATIENCE) == Err(Timeout) {
                drawn.set_draw_target(ProgressDrawTarget::stderr());
            }
            while closed.recv_timeout(TICK) == Err(Timeout) {
                drawn.tick();
            }
            drawn.finish_and_clear();
        };
        let painter = io::stderr().is_terminal().then(|| thread::Builder::new().spawn(paint).ok());
        Self { line, painter: painter.flatten().map(|thread| (open, thread)) }
    }

    pub fn show(&self, activity: &str) {
        self.line.set_message(activity.to_owned());
    }
}

impl Instrument for Progress {
    fn before(&mut self, pass: &Pass, _: &Module) -> bool {
        self.show(&format!("optimising: {}", pass.name));
        true
    }

    /// This is what follows the last pass. After any other, the next replaces it at once.
    fn after(&mut self, _: &Pass, _: &Module) -> Result<()> {
        self.show("generating code");
        Ok(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((open, thread)) = self.painter.take() {
            drop(open);
            thread.join().ok();
        }
    }
}
