//! The thread that works out remarks. Nothing waits for it, and it drops work that has gone stale.

use super::Event;
use super::remarks::{self, Remark};
use crate::ir::Module;
use crate::target::Target;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};

/// Passes recurse as deeply as blocks nest. Pages of stack that go unused cost nothing.
const STACK_BYTES: usize = 512 << 20;

/// Tells whether a job is still wanted, as it is while its document keeps the claim on it.
pub struct Ticket(Weak<()>);

impl Ticket {
    pub fn new(claim: &Arc<()>) -> Self {
        Self(Arc::downgrade(claim))
    }

    pub fn is_wanted(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// A valid module to optimise.
pub struct Job {
    pub uri: String,
    pub ticket: Ticket,
    pub module: Module,
}

/// What came of a [`Job`].
pub struct Finished {
    pub uri: String,
    pub ticket: Ticket,
    pub remarks: Vec<Remark>,
}

pub struct Optimizer(Sender<Job>);

impl Optimizer {
    /// Starts the thread, if the system lets it. It sends an event for each job that it finishes.
    pub fn start(target: Target, events: Sender<Event>) -> Option<Self> {
        let (sender, jobs) = mpsc::channel();
        let work = move || {
            for Job { uri, ticket, module } in jobs {
                let find = || remarks::find(module, &target, &|| ticket.is_wanted());
                // The panic hook has told the editor's log of a bug, which costs only these remarks.
                if let Ok(Some(remarks)) = catch_unwind(AssertUnwindSafe(find)) {
                    events.send(Event::Remarks(Finished { uri, ticket, remarks })).ok();
                }
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).ok()?;
        Some(Self(sender))
    }

    pub fn submit(&self, job: Job) {
        self.0.send(job).expect("the thread outlives its panics");
    }
}
