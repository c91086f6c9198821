//! The elements of a model's tensors: in the file, in lists of numbers, or in files beside it.

use super::proto;
use crate::data::{Array, Reader, unreadable};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Elem, Name};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::path::{Component, Path, PathBuf};

/// The element type that has this code in ONNX.
pub fn elem(code: impl Into<i64>) -> Result<Elem> {
    use Elem::*;
    let missing = match code.into() {
        code @ 1..=7 => return Ok([F32, U8, I8, U16, I16, I32, I64][code as usize - 1]),
        code @ 9..=13 => return Ok([Bool, F16, F64, U32, U64][code as usize - 9]),
        16 => return Ok(BF16),
        8 => "strings".into(),
        14 | 15 => "complex numbers".into(),
        17..=20 | 23 | 24 | 27 | 28 => "floats of 8 bits or fewer".into(),
        21 | 22 | 25 | 26 => "integers of fewer than 8 bits".into(),
        code => format!("elements of type {code}"),
    };
    Err(Diagnostic::error(format!("{missing} are not supported")))
}

/// A tensor whose bytes are as many as its type needs. They may not be aligned.
pub struct Stored {
    pub elem: Elem,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
}

/// Reads tensors, and maps each external file once.
pub struct Storage {
    folder: PathBuf,
    reader: Reader,
    pub files: FxHashMap<Name, Bytes>,
}

impl Storage {
    /// Looks for external data in these `files`, and then in `folder` alone.
    pub fn new(folder: &Path, files: FxHashMap<Name, Bytes>, reader: Reader) -> Self {
        Self { folder: Path::new(".").join(folder), reader, files }
    }

    /// Maps the files that a graph's tensors are in, where it can.
    pub fn map_graph(&mut self, graph: &proto::Graph) {
        graph.initializers.iter().for_each(|tensor| self.map_tensor(tensor));
        graph.nodes.iter().flat_map(|node| &node.attributes).for_each(|it| self.map_attribute(it));
    }

    pub fn map_attribute(&mut self, attribute: &proto::Attribute) {
        attribute.tensor.iter().for_each(|tensor| self.map_tensor(tensor));
        attribute.graph.iter().for_each(|graph| self.map_graph(graph));
    }

    fn map_tensor(&mut self, tensor: &proto::Tensor) {
        if tensor.is_external {
            self.external(tensor, 0).ok();
        }
    }

    pub fn read(&mut self, tensor: &proto::Tensor) -> Result<Stored> {
        let elem = elem(tensor.elem).map_err(|error| error.note(describe(tensor)))?;
        let extent = |&size| usize::try_from(size).unwrap_or(usize::MAX);
        let shape: Vec<_> = tensor.shape.iter().map(extent).collect();
        let needed = Array::size_in_bytes(elem, &shape)
            .map_err(|_| damaged(tensor, format!("its shape is {:?}", tensor.shape)))?;
        let bytes = match &tensor.raw {
            _ if tensor.is_external => self.external(tensor, needed)?,
            Some(raw) => raw.clone(),
            None => listed(tensor, elem).into(),
        };
        if bytes.len() != needed {
            let cause = format!("it has {} bytes, but `{elem}{shape:?}` has {needed}", bytes.len());
            return Err(damaged(tensor, cause));
        }
        Ok(Stored { elem, shape, bytes })
    }

    fn external(&mut self, tensor: &proto::Tensor, needed: usize) -> Result<Bytes> {
        let entry = |key| tensor.external.iter().find(|it| it.key == key).map(|it| &it.value);
        let number = |key, default: usize| {
            let number = entry(key).map_or(Ok(default), |text| text.parse());
            number.map_err(|_| damaged(tensor, format!("its `{key}` is not a number")))
        };
        let (start, length) = (number("offset", 0)?, number("length", needed)?);
        let location = entry("location").ok_or_else(|| damaged(tensor, "it has no `location`"))?;
        let file = match self.files.entry(location.into()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(
                map_within(&self.folder, location, self.reader)
                    .map_err(|error| error.note(describe(tensor)))?,
            ),
        };
        match start.checked_add(length).filter(|&end| end <= file.len()) {
            Some(end) => Ok(file.slice(start..end)),
            None => Err(damaged(tensor, format!("it runs past the end of `{location}`"))),
        }
    }
}

/// Maps the file at `location`, unless that or a link on the way leads out of `folder`.
fn map_within(folder: &Path, location: &str, read: Reader) -> Result<Bytes> {
    let outside = || {
        Diagnostic::error(format!("the external data `{location}` is outside the model's folder"))
            .note("help: copy the model and its data into one folder, without links")
    };
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(descends) {
        return Err(outside());
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|cause| unreadable(path, cause));
    let path = resolve(&folder.join(location))?;
    match path.starts_with(resolve(folder)?) {
        true if path.is_file() => read(&path),
        true => Err(unreadable(&path, "it is not a regular file")),
        false => Err(outside()),
    }
}

/// The bytes of elements that are written as a list of numbers.
fn listed(tensor: &proto::Tensor, elem: Elem) -> Vec<u8> {
    let width = elem.bytes();
    match elem {
        Elem::F32 => tensor.floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Elem::F64 => tensor.doubles.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Elem::I64 => tensor.signed.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Elem::U32 | Elem::U64 => {
            tensor.unsigned.iter().flat_map(|x| x.to_le_bytes().into_iter().take(width)).collect()
        }
        _ => tensor.narrow.iter().flat_map(|x| x.to_le_bytes().into_iter().take(width)).collect(),
    }
}

fn describe(tensor: &proto::Tensor) -> String {
    format!("this is needed for the tensor `{}`", tensor.name)
}

fn damaged(tensor: &proto::Tensor, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("the tensor `{}` is damaged: {cause}", tensor.name))
}
