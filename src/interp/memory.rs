//! Tensors and buffers, with what it takes to test the claims of `alloc` and `view`.

use super::false_claim;
use super::races::{History, Timeline, Touch};
use crate::data::Array;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{Elem, Fault, Scalar};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

/// A reference to a tensor or a buffer.
#[derive(Clone)]
pub struct Memory {
    shape: Rc<[usize]>,
    is_buffer: bool,
    /// Shared with each view of it.
    storage: Rc<RefCell<Storage>>,
}

struct Storage {
    array: Array,
    /// For a buffer, how parallel loops have touched it.
    history: Option<History>,
    /// For an `alloc(zeroed = false)`, where it is and whether each element has been stored.
    written: Option<(Span, Array)>,
    /// The `view` that claims that nothing stores here again.
    viewed_at: Option<Span>,
    /// The `alloc(offset = …)` that claims that nothing uses this again.
    displaced_at: Option<Span>,
}

impl Memory {
    pub fn tensor(array: Array) -> Self {
        Self::new(array, None, None)
    }

    pub fn buffer(array: Array) -> Self {
        Self::new(array, Some(History::default()), None)
    }

    /// A buffer whose `alloc`, at `span`, claims that each element is stored before it is read.
    pub fn unwritten(array: Array, span: Span) -> Result<Self> {
        let written =
            Array::allocate(Elem::Bool, &[array.len()]).map_err(|error| error.at(span))?;
        Ok(Self::new(array, Some(History::default()), Some((span, written))))
    }

    fn new(array: Array, history: Option<History>, written: Option<(Span, Array)>) -> Self {
        let (shape, is_buffer) = (array.shape().into(), history.is_some());
        let storage = Storage { array, history, written, viewed_at: None, displaced_at: None };
        Self { shape, is_buffer, storage: Rc::new(RefCell::new(storage)) }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn is_buffer(&self) -> bool {
        self.is_buffer
    }

    pub fn load(&self, position: usize, timeline: &Timeline, span: Span) -> Result<Scalar> {
        let mut storage = self.storage.borrow_mut();
        storage.touch(Touch::Load, position, timeline, span)?;
        Ok(storage.array.get(position))
    }

    pub fn store(&self, position: usize, value: Scalar, now: &Timeline, span: Span) -> Result<()> {
        let mut storage = self.storage.borrow_mut();
        storage.touch(Touch::Store, position, now, span)?;
        storage.array.unshare().map_err(|error| error.at(span))?;
        storage.array.set(position, value);
        Ok(())
    }

    /// Every element as it is now, which counts as a load of each.
    pub fn contents(&self, timeline: &Timeline, span: Span) -> Result<Array> {
        let mut storage = self.storage.borrow_mut();
        if storage.written.is_some() || storage.displaced_at.is_some() || timeline.is_parallel() {
            for position in 0..storage.array.len() {
                storage.touch(Touch::Load, position, timeline, span)?;
            }
        }
        storage.array.reshaped(&self.shape).ok_or_else(|| Fault::SizeOverflow.report(0, 0, span))
    }

    /// The same storage as a tensor of another shape.
    pub fn view(&self, shape: &[usize], span: Span) -> Result<Memory> {
        let mut storage = self.storage.borrow_mut();
        let (have, need) =
            (storage.array.len(), shape.iter().copied().fold(1, usize::saturating_mul));
        if have != need {
            let reason = format!("it has {need} elements, but its operand has {have}");
            return Err(false_claim("view", reason, span));
        }
        storage.viewed_at = Some(span);
        Ok(Self { shape: shape.into(), is_buffer: false, storage: self.storage.clone() })
    }
}

impl Storage {
    /// Tests every claim that touching an element could break, and records the touch.
    fn touch(&mut self, touch: Touch, position: usize, now: &Timeline, span: Span) -> Result<()> {
        let broken = |claim: &str, reason: &str, claimed_at: Span| -> Result<(), Diagnostic> {
            Err(false_claim(claim, reason, span).label(claimed_at, "claimed here"))
        };
        if let Some(alloc) = self.displaced_at {
            return broken("offset", "this uses a buffer whose bytes another has taken", alloc);
        }
        if let (Touch::Store, Some(view)) = (touch, self.viewed_at) {
            return broken("view", "this stores to a buffer that has been viewed", view);
        }
        if let Some((alloc, written)) = &mut self.written {
            let is_written = &mut written.bytes_mut()[position];
            *is_written |= u8::from(touch == Touch::Store);
            if *is_written == 0 {
                return broken("zeroed = false", "this reads an element not yet stored", *alloc);
            }
        }
        match &mut self.history {
            Some(history) if now.is_parallel() => history.record(touch, position, now, span),
            _ => Ok(()),
        }
    }
}

/// The bytes of a function or a `#threads` loop that `alloc(offset = …)` places buffers in.
#[derive(Default)]
pub struct Arena {
    /// Each buffer that still has its bytes, under the first of them. None overlap.
    tenants: BTreeMap<usize, (Range<usize>, Weak<RefCell<Storage>>)>,
}

impl Arena {
    /// Gives `buffer` the bytes from `offset` on, and displaces the buffers that had any of them.
    pub fn place(&mut self, buffer: &Memory, offset: usize, span: Span) {
        let bytes = offset..offset.saturating_add(buffer.storage.borrow().array.bytes().len());
        if bytes.is_empty() {
            return;
        }
        while let Some((&start, (held, tenant))) = self.tenants.range(..bytes.end).next_back()
            && held.end > bytes.start
        {
            if let Some(tenant) = tenant.upgrade() {
                tenant.borrow_mut().displaced_at = Some(span);
            }
            self.tenants.remove(&start);
        }
        self.tenants.insert(offset, (bytes, Rc::downgrade(&buffer.storage)));
    }
}
