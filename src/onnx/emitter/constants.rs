//! Constants: small ones are written in place, and the others stay in memory as weights.

use super::Emitter;
use crate::diag::Result;
use crate::ir::*;
use crate::onnx::formula::{Compose, Formula, Tensor, op};
use crate::onnx::known::{Element, small_count};
use crate::onnx::storage::Stored;
use crate::onnx::{listing, proto};

/// More elements than this would not be read by a person.
const MOST_INLINE: usize = 16;

impl Emitter {
    /// One of the model's tensors. If it is a weight, its name is `name` where that is free.
    pub fn constant(&mut self, tensor: &proto::Tensor, name: &str) -> Result<Tensor> {
        let stored = self.storage.read(tensor)?;
        self.stored(stored, listing::address(tensor), name)
    }

    /// The list of numbers in an attribute, as for [`constant`](Self::constant).
    pub fn listed(&mut self, list: &proto::Attribute, elem: Elem, name: &str) -> Result<Tensor> {
        let bytes: Vec<_> = match elem {
            Elem::F32 => list.floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
            _ => list.ints.iter().flat_map(|x| x.to_le_bytes()).collect(),
        };
        let stored = Stored { elem, shape: vec![bytes.len() / elem.bytes()], bytes: bytes.into() };
        self.stored(stored, listing::address(list), name)
    }

    fn stored(&mut self, stored: Stored, address: usize, name: &str) -> Result<Tensor> {
        let Stored { elem, shape, bytes } = stored;
        let ty =
            Type::tensor(elem, shape.iter().map(|&size| (size as i64).into()).collect::<Shape>());
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let elements = bytes.chunks(elem.bytes()).map(|bytes| Scalar::from_bits(elem, bits(bytes)));
        if elements.len() <= MOST_INLINE {
            return self.inline(&ty, elements.collect());
        }
        let name = self.weight_names.entry(address).or_insert_with(|| {
            // The format of weight files keeps one name for itself.
            let mut unique = name.replace("__metadata__", "metadata");
            while self.weights.tensors.contains_key(&*unique) {
                unique = format!("{unique}.{}", self.weights.tensors.len());
            }
            self.weights.tensors.insert(unique.as_str().into(), bytes.clone());
            unique.into()
        });
        let weight = WeightName { file: Some(self.weights.file.clone()), name: name.clone() };
        let tensor = self.statement(Op::Const(Constant::Stored(weight)), Some(&ty))?[0];
        if let (Some(_), Some(value)) = (small_count(&ty), tensor.0.as_value()) {
            self.knowledge.set(value, elements.map(Element::Literal), 0);
        }
        Ok(tensor)
    }

    fn inline(&mut self, ty: &Type, elements: Vec<Scalar>) -> Result<Tensor> {
        if ty.rank() == 0 {
            return Ok(Tensor(elements[0].into()));
        }
        verify::check_rank(ty.rank())?;
        let constant = Op::Const(Constant::Inline(elements.as_slice().into()));
        let value = self.build(|b| b.emit(constant, ty.clone()));
        self.knowledge.set(value, elements.into_iter().map(Element::Literal), 0);
        Ok(Tensor(value.into()))
    }

    /// A constant with the elements of `value`, if they are known and few, or else the value.
    pub(super) fn folded(&mut self, value: Value) -> Result<Tensor> {
        let known = self.knowledge.get_fixed(value.into(), &self.values);
        let few = known.filter(|known| known.elements.len() <= MOST_INLINE);
        match few.and_then(|known| known.literals()) {
            Some(elements) => self.inline(&self.values.ty(value), elements),
            None => Ok(Tensor(value.into())),
        }
    }

    /// An `i64` tensor of rank 1.
    pub fn vector(&mut self, sizes: &[Expr]) -> Result<Tensor> {
        let constants = sizes.iter().map(|size| size.as_constant().map(Scalar::from)).collect();
        if let Some(constants) = constants {
            let ty = Type::tensor(Elem::I64, [(sizes.len() as i64).into()]);
            return self.inline(&ty, constants);
        }
        let parts = sizes.iter().map(|size| Formula::from(size).reshape([1]));
        let vector = self.emit(op("concat", parts))?;
        if let Some(value) = vector.0.as_value() {
            self.knowledge.set(value, sizes.iter().cloned().map(Element::from), 0);
        }
        Ok(vector)
    }
}
