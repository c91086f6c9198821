//! Stored tensors, held in memory or mapped from safetensors files.

use super::array::show_type;
use super::{Array, Reader, map, missed, unreadable};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Constant, Elem, HeldWeights, Module, Name, Op, Type, WeightName};
use crate::target::Target;
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use safetensors::tensor::Metadata;
use safetensors::{SafeTensorError, SafeTensors};
use serde_json::{Map, json};
use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How the header of each file that [`WeightWriter`] writes starts.
const OWN_HEADER: &str = r#"{"__metadata__":{"writer":"torsh-opt"},"#;

/// The weight files of one module. Each is opened once, when it is first needed.
#[derive(Debug)]
pub struct Weights {
    directory: PathBuf,
    held: Arc<HeldWeights>,
    files: FxHashMap<Name, WeightFile>,
}

#[derive(Debug)]
struct WeightFile {
    path: PathBuf,
    bytes: Bytes,
    /// Where the header ends, which is what the offsets in `index` count from.
    data_start: usize,
    index: Metadata,
}

impl Weights {
    /// The weights that a module holds, and the files relative to its directory.
    pub fn of(module: &Module) -> Self {
        Self {
            directory: module.directory.clone(),
            held: module.held.clone(),
            files: FxHashMap::default(),
        }
    }

    /// The stored tensor, which must have the type `ty`. An error has no place yet.
    pub fn load(&mut self, weight: &WeightName, ty: &Type) -> Result<Array> {
        let shape = ty.static_shape().expect("a constant has constant sizes");
        Array::mapped(ty.elem, &shape, self.bytes(weight, ty.elem, &shape)?)
    }

    /// As [`load`](Self::load), but it gives the bytes where they are, which may not be aligned.
    pub fn bytes(&mut self, weight: &WeightName, elem: Elem, shape: &[usize]) -> Result<Bytes> {
        if let Some(bytes) = held(&self.held, weight) {
            return Ok(bytes.clone());
        }
        let Some(file) = &weight.file else {
            return Err(Diagnostic::error(format!("the weight `{}` has no file", weight.name))
                .note("help: add `file = \"…\"` here, or to a call that leads here"));
        };
        let file = match self.files.entry(file.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => {
                let path = self.directory.join(&**file);
                let bytes = match self.held.files.get(file) {
                    Some(bytes) if bytes.is_empty() => missed(&path)?,
                    Some(bytes) => bytes.clone(),
                    None => map(&path)?,
                };
                new.insert(WeightFile::read(&path, bytes)?)
            }
        };
        file.tensor(&weight.name, elem, shape)
    }
}

impl WeightFile {
    fn read(path: &Path, bytes: Bytes) -> Result<Self> {
        let (header_bytes, index) = SafeTensors::read_metadata(&bytes).map_err(|cause| {
            let cause = match cause {
                SafeTensorError::MetadataIncompleteBuffer => {
                    "it is truncated, or longer than its header says".into()
                }
                _ => format!("it is not a whole safetensors file ({cause})"),
            };
            unreadable(path, cause)
        })?;
        let data_start = size_of::<u64>() + header_bytes;
        Ok(Self { path: path.into(), bytes, data_start, index })
    }

    fn tensor(&self, name: &str, elem: Elem, shape: &[usize]) -> Result<Bytes> {
        let path = self.path.display();
        let Some(stored) = self.index.info(name) else {
            return Err(Diagnostic::error(format!("`{path}` has no tensor `{name}`"))
                .suggest(name, self.index.offset_keys()));
        };
        // The format's names for element types are ours, in capitals.
        let found = show_type(stored.dtype.to_string().to_lowercase(), &stored.shape);
        let wanted = show_type(elem, shape);
        if found != wanted {
            let message = format!("`{name}` in `{path}` is `{found}`, not `{wanted}`");
            return Err(Diagnostic::error(message));
        }
        let (start, end) = stored.data_offsets;
        Ok(self.bytes.slice(self.data_start..).slice(start..end))
    }
}

/// Writes the held weights that a module uses, as a safetensors file.
#[derive(Debug)]
pub struct WeightWriter<'m>(Vec<(&'m Name, &'m Type, &'m Bytes)>);

impl<'m> WeightWriter<'m> {
    /// The writer for a module, unless that uses no held weight.
    pub fn of(module: &'m Module) -> Option<Self> {
        let mut used = Vec::new();
        for func in &module.funcs {
            func.body.walk(&mut |stmt| {
                if let Op::Const(Constant::Stored(weight)) = &stmt.op
                    && let Some(bytes) = held(&module.held, weight)
                {
                    used.push((&weight.name, &func.values[stmt.result()].ty, bytes));
                }
            });
        }
        // The format allows no gaps, so putting the widest elements first is what aligns them all.
        used.sort_by_key(|(name, ty, _)| (std::cmp::Reverse(ty.elem.bytes()), *name));
        used.dedup_by_key(|(name, ..)| *name);
        (!used.is_empty()).then_some(Self(used))
    }

    /// Whether a file that has this `start` came from [`write`](Self::write).
    pub fn wrote(start: &[u8]) -> bool {
        start.get(size_of::<u64>()..).is_some_and(|it| it.starts_with(OWN_HEADER.as_bytes()))
    }

    /// Writes the whole file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut end = 0;
        let entry = |(name, ty, bytes): &(&Name, &Type, &Bytes)| {
            end += bytes.len();
            let (dtype, offsets) = (ty.elem.name().to_uppercase(), [end - bytes.len(), end]);
            let entry =
                json!({"dtype": dtype, "shape": ty.static_shape(), "data_offsets": offsets});
            (name.to_string(), entry)
        };
        let mut header = serde_json::to_vec(&self.0.iter().map(entry).collect::<Map<_, _>>())?;
        header.splice(.."{".len(), OWN_HEADER.bytes());
        let data_start = (size_of::<u64>() + header.len()).next_multiple_of(Target::CACHE_LINE);
        header.resize(data_start - size_of::<u64>(), b' ');
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        self.0.iter().try_for_each(|(.., bytes)| out.write_all(bytes))
    }
}

/// Gives a module the contents of the files that it names, so that it no longer depends on their
/// paths. One that cannot be read is held as empty, and is an error only once it is needed.
pub fn hold_weight_files(module: &mut Module, read: Reader) {
    let mut names = FxHashSet::default();
    for func in &module.funcs {
        func.body.walk(&mut |stmt| match &stmt.op {
            Op::Const(Constant::Stored(weight)) => names.extend(weight.file.clone()),
            Op::Call(call) => names.extend(call.scope.file.clone()),
            _ => {}
        });
    }
    let held = Arc::make_mut(&mut module.held);
    for name in names {
        let path = module.directory.join(&*name);
        if !held.files.contains_key(&name) && name != held.file {
            let bytes = path.is_file().then(|| read(&path).ok()).flatten();
            held.files.insert(name, bytes.unwrap_or_default());
        }
    }
}

fn held<'h>(held: &'h HeldWeights, weight: &WeightName) -> Option<&'h Bytes> {
    held.tensors.get(&weight.name).filter(|_| weight.file.as_ref() == Some(&held.file))
}
