//! Tests the claim of a parallel loop: that no iteration touches an element that another stores.
//!
//! A clock ticks at the start of each iteration of such a loop, and each element remembers when it
//! was loaded and stored. A time belongs to an earlier iteration of a running loop exactly when it
//! lies between the start of that loop and the start of its current iteration. A buffer that is
//! allocated inside an iteration has no such times, so it needs no special case.

use super::false_claim;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{Fault, Mode};
use std::ops::Range;

/// The parallel loops that are running, across all calls. A serial loop leaves it unchanged.
#[derive(Default)]
pub struct Timeline {
    now: u64,
    running: Vec<ParallelLoop>,
}

struct ParallelLoop {
    mode: Mode,
    span: Span,
    /// The times of its iterations before the current one.
    earlier: Range<u64>,
}

impl Timeline {
    pub fn is_parallel(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn enter(&mut self, mode: Mode, span: Span) {
        if mode.is_parallel() {
            self.running.push(ParallelLoop { mode, span, earlier: self.now + 1..self.now + 1 });
        }
    }

    pub fn next_iteration(&mut self, mode: Mode) {
        if let Some(innermost) = self.running.last_mut().filter(|_| mode.is_parallel()) {
            self.now += 1;
            innermost.earlier.end = self.now;
        }
    }

    pub fn leave(&mut self, mode: Mode) {
        self.running.pop_if(|_| mode.is_parallel());
    }

    /// The running loop of which `event` was in an earlier iteration.
    fn separating(&self, event: Event) -> Option<&ParallelLoop> {
        self.running.iter().find(|each| each.earlier.contains(&event.time))
    }
}

/// What an access does to an element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Touch {
    Load,
    Store,
}

/// A load or a store. The default is at time 0, before every loop.
#[derive(Clone, Copy, Default)]
struct Event {
    time: u64,
    span: Span,
}

/// For each element of a buffer, the one load and the one store that could yet be in a race.
#[derive(Default)]
pub struct History(Vec<[Event; 2]>);

impl History {
    /// Records a touch at `span`, unless it races with an earlier one.
    pub fn record(
        &mut self,
        touch: Touch,
        position: usize,
        now: &Timeline,
        span: Span,
    ) -> Result<()> {
        if self.0.len() <= position {
            let bytes = (position + 1) * size_of::<[Event; 2]>();
            let fails = || Fault::OutOfMemory.report(bytes as i64, 0, span);
            let missing = position + 1 - self.0.len();
            crate::data::try_reserve(&mut self.0, missing).ok_or_else(fails)?;
            self.0.resize(position + 1, Default::default());
        }
        let [load, store] = &mut self.0[position];
        let event = Event { time: now.now, span };
        if let Some(each) = now.separating(*store) {
            return Err(each.race((touch, event), (Touch::Store, *store)));
        }
        match (touch, now.separating(*load)) {
            (Touch::Store, Some(each)) => {
                return Err(each.race((touch, event), (Touch::Load, *load)));
            }
            (Touch::Store, None) => *store = event,
            // Any store that would race with this load also races with the one on record.
            (Touch::Load, Some(_)) => {}
            (Touch::Load, None) => *load = event,
        }
        Ok(())
    }
}

impl ParallelLoop {
    fn race(&self, later: (Touch, Event), earlier: (Touch, Event)) -> Diagnostic {
        let verb = |touch| if touch == Touch::Load { "loads" } else { "stores" };
        let (_, word) = Mode::CLAIMS.iter().find(|(mode, _)| *mode == self.mode).expect("a claim");
        let (this, other) = (verb(later.0), verb(earlier.0));
        let reason = format!("one iteration {this} an element that another {other}");
        false_claim(&format!("#{word}"), reason, later.1.span)
            .label(self.span, "claimed here")
            .label(earlier.1.span, format!("an earlier iteration {other} it here"))
    }
}
