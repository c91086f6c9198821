//! Hands results to NumPy, and takes back the memory of large ones when Python is done with them.
//!
//! The system zeroes each new page on its first use, which can take longer than the call itself.

use crate::arrays::{self, NumpyArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use torsh_opt::Array;

/// Copying this many bytes costs about as much as lending them.
const MOST_COPIED_BYTES: usize = 4096;
/// One is enough for a loop that replaces its result, and another serves a second thread.
const MOST_RETURNED_PER_RESULT: usize = 2;

/// The memory for one function's results that is not in use.
///
/// It is locked only with the GIL held, and never while Python code may run.
#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// The results of earlier calls, with a stand-in for each that was lent.
    sets: Vec<Vec<Array>>,
    /// Large arrays that have come back, each with its position among the results.
    returned: Vec<(usize, Array)>,
}

/// The `base` of a large result.
#[pyclass(frozen, module = "torsh_opt._native")]
struct Loan {
    array: Option<Array>,
    position: usize,
    lender: Weak<Pool>,
}

impl Pool {
    /// Arrays for a call to put its results in.
    pub fn take(&self) -> Vec<Array> {
        let Idle { sets, returned } = &mut *self.lock();
        let mut set = sets.pop().unwrap_or_default();
        for (position, array) in set.iter_mut().enumerate().filter(|(_, array)| is_small(array)) {
            if let Some(latest) = returned.iter().rposition(|it| it.0 == position) {
                *array = returned.remove(latest).1;
            }
        }
        set
    }

    /// Takes back what [`take`](Self::take) gave.
    pub fn restore(&self, set: Vec<Array>) {
        self.lock().sets.push(set);
    }

    /// What a call returns: `None`, one array, or a tuple of them.
    pub fn export<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        results: &mut [Array],
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(match results {
            [] => py.None().into_bound(py),
            [only] => self.export_one(py, 0, only)?.into_any(),
            several => {
                let each = several.iter_mut().enumerate();
                let arrays = each.map(|(position, array)| self.export_one(py, position, array));
                PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?.into_any()
            }
        })
    }

    fn export_one<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        position: usize,
        result: &mut Array,
    ) -> PyResult<NumpyArray<'py>> {
        if is_small(result) {
            let (copy, bytes) = (arrays::empty(py, result.elem(), result.shape())?, result.bytes());
            // SAFETY: the new array is dense, and of the same type and shape.
            unsafe { arrays::start(&copy).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            return Ok(copy);
        }
        let mut array = std::mem::replace(result, Array::scalar(false.into()));
        let (elem, shape) = (array.elem(), array.shape().to_vec());
        let start = array.bytes_mut().as_mut_ptr();
        let loan =
            Bound::new(py, Loan { array: Some(array), position, lender: Arc::downgrade(self) })?;
        // SAFETY: the loan keeps those elements, and nothing else uses them until it is dropped.
        unsafe { arrays::view(loan.into_any(), elem, &shape, None, start, true) }
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (Some(pool), Some(array)) = (self.lender.upgrade(), self.array.take()) else { return };
        let returned = &mut pool.lock().returned;
        if returned.iter().filter(|it| it.0 == self.position).count() < MOST_RETURNED_PER_RESULT {
            returned.push((self.position, array));
        }
    }
}

fn is_small(array: &Array) -> bool {
    array.bytes().len() <= MOST_COPIED_BYTES
}
