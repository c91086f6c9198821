//! Sequences, each of which is a list in the emitter and a value that no statement defines.

use super::Emitter;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Elem, Type};
use crate::onnx::formula::{Formula, Tensor};

impl Emitter {
    pub fn sequence(&mut self, items: Vec<Tensor>) -> Formula {
        let handle = self.values.add(Type::scalar(Elem::Bool), None, self.span);
        self.sequences.insert(handle.into(), items);
        Tensor(handle.into()).into()
    }

    pub fn items(&self, sequence: Tensor) -> Result<Vec<Tensor>> {
        self.sequences
            .get(&sequence.0)
            .cloned()
            .ok_or_else(|| self.misfit("be a sequence", sequence))
    }

    /// Keeps sequences out of what statements and blocks use.
    pub fn refuse_sequences(&self, used: &[Tensor]) -> Result<()> {
        match used.iter().any(|tensor| self.sequences.contains_key(&tensor.0)) {
            true => Err(Diagnostic::error(
                "a sequence is not supported here: only tensors exist at run time",
            )),
            false => Ok(()),
        }
    }
}
