//! The stored weights of a library, which go from their files to its file without passing LLVM.
//!
//! LLVM is given a section that is empty, or that names a file for the assembler to include.

use crate::codegen::cpu::has_feature;
use crate::data::{Array, Weights};
use crate::diag::Result;
use crate::ir::{Module, Type, WeightName};
use crate::target::Target;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a file of them starts with, so that it can be told from a file of the user's.
const FILE_MARK: &str = "weights written by torsh-compile\n";

/// The weights one after another, each once, and each at the start of a cache line.
#[derive(Debug)]
pub struct WeightSection {
    symbol: String,
    name: &'static str,
    flags: &'static str,
    files: Weights,
    offsets: FxHashMap<(WeightName, Type), usize>,
    arrays: Vec<Array>,
    bytes: usize,
}

impl WeightSection {
    /// An empty one, in the library called `library`, for the weights of `module`.
    pub(super) fn new(library: &str, module: &Module, target: &Target) -> Self {
        // On x86, code reaches only 2 GiB. Linkers put a "large" section after all that it must.
        let (name, flags) = match has_feature(target, "sse2") {
            true => (".lrodata.weights", "al"),
            false => (".rodata.weights", "a"),
        };
        let (symbol, files) = (format!("{library}.weights"), Weights::of(module));
        Self { symbol, name, flags, files, offsets: Default::default(), arrays: vec![], bytes: 0 }
    }

    /// The symbol at its start.
    pub(super) fn symbol(&self) -> &str {
        &self.symbol
    }

    /// Its name in an object file.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The offset of a weight, which is added if it is new. An error has no place yet.
    pub(super) fn place(&mut self, weight: &WeightName, ty: &Type) -> Result<usize> {
        let key = (weight.clone(), ty.clone());
        if !self.offsets.contains_key(&key) {
            let array = self.arrays.push_mut(self.files.load(weight, ty)?);
            self.offsets.insert(key.clone(), self.bytes);
            self.bytes += array.bytes().len().next_multiple_of(Target::CACHE_LINE);
        }
        Ok(self.offsets[&key])
    }

    /// The assembly that defines it, with the contents of `file` or with none.
    pub(super) fn assembly(&self, file: Option<&Path>) -> String {
        let Self { symbol, name, flags, .. } = self;
        let escape = |&byte: &u8| match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let contents = file.filter(|_| self.bytes > 0).map_or(String::new(), |file| {
            let path: String = file.as_os_str().as_bytes().iter().map(escape).collect();
            format!(".incbin \"{path}\", {}\n", FILE_MARK.len())
        });
        let (start, alignment) =
            (format!(".pushsection {name},\"{flags}\",%progbits"), Target::CACHE_LINE);
        format!("{start}\n.balign {alignment}\n{symbol}:\n{contents}.popsection\n")
    }

    /// Writes the file that its assembly includes.
    pub fn write_file(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(FILE_MARK.as_bytes()).and_then(|()| self.write(out))
    }

    /// Whether a file that has this `start` came from [`write_file`](Self::write_file).
    pub fn is_file(start: &[u8]) -> bool {
        start.starts_with(FILE_MARK.as_bytes())
    }

    /// Writes its contents.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.arrays.iter().map(Array::bytes).try_for_each(|bytes| {
            let padding = bytes.len().next_multiple_of(Target::CACHE_LINE) - bytes.len();
            out.write_all(bytes).and_then(|()| out.write_all(&[0; Target::CACHE_LINE][..padding]))
        })
    }
}
