//! Stored tensors, mapped from safetensors files.

use super::array::show_type;
use super::{Array, unreadable};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Name, Type, WeightName};
use memmap2::Mmap;
use rustc_hash::FxHashMap;
use safetensors::tensor::Metadata;
use safetensors::{SafeTensorError, SafeTensors};
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The weight files of one module. Each is opened once, when it is first needed.
#[derive(Debug)]
pub struct Weights {
    directory: PathBuf,
    files: FxHashMap<Name, WeightFile>,
}

#[derive(Debug)]
struct WeightFile {
    path: PathBuf,
    bytes: Arc<Mmap>,
    /// Where the header ends, which is what the offsets in `index` count from.
    data_start: usize,
    index: Metadata,
}

impl Weights {
    /// Looks for files relative to `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), files: FxHashMap::default() }
    }

    /// The stored tensor, which must have the type `ty`. An error has no place yet.
    pub fn load(&mut self, weight: &WeightName, ty: &Type) -> Result<Array> {
        let Some(file) = &weight.file else {
            return Err(Diagnostic::error(format!("the weight `{}` has no file", weight.name))
                .note("help: add `file = \"…\"` here, or to a call that leads here"));
        };
        let file = match self.files.entry(file.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(WeightFile::open(&self.directory.join(&**file))?),
        };
        file.tensor(&weight.name, ty)
    }
}

impl WeightFile {
    fn open(path: &Path) -> Result<Self> {
        let bytes = map(path).map_err(|cause| unreadable(path, cause))?;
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
        Ok(Self { path: path.into(), bytes: Arc::new(bytes), data_start, index })
    }

    fn tensor(&self, name: &str, ty: &Type) -> Result<Array> {
        let path = self.path.display();
        let Some(stored) = self.index.info(name) else {
            return Err(Diagnostic::error(format!("`{path}` has no tensor `{name}`"))
                .suggest(name, self.index.offset_keys()));
        };
        let shape = ty.static_shape().expect("a constant has constant sizes");
        // The format's names for element types are ours, in capitals.
        let found = show_type(stored.dtype.to_string().to_lowercase(), &stored.shape);
        let wanted = show_type(ty.elem, &shape);
        if found != wanted {
            let message = format!("`{name}` in `{path}` is `{found}`, not `{wanted}`");
            return Err(Diagnostic::error(message));
        }
        let (start, end) = stored.data_offsets;
        if let Some(array) = Array::mapped(ty.elem, &shape, &self.bytes, self.data_start + start) {
            return Ok(array);
        }
        let mut aligned = Array::allocate(ty.elem, &shape)?;
        aligned.bytes_mut().copy_from_slice(&self.bytes[self.data_start..][start..end]);
        Ok(aligned)
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> std::io::Result<Mmap> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    // SAFETY: the mapping is read-only, and a weight file must not be changed while it is in use,
    // just as a shared library must not.
    unsafe { Mmap::map(&file) }
}
