//! Writes a library's machine code and weights as an object file, an archive or a shared library.

use crate::codegen::export::{Contents, SERVICES, WeightSection};
use crate::codegen::{architecture, target_for};
use crate::diag::{Diagnostic, Result};
use crate::target::Target;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where a 64-bit ELF file says what its sections are, and the size of each such number.
const SECTION_HEADERS: (usize, usize) = (0x28, 8);
const SECTION_COUNT: (usize, usize) = (0x3c, 2);
const NAMES_SECTION: (usize, usize) = (0x3e, 2);
/// The same within the header of a section.
const NAME: (usize, usize) = (0, 4);
const OFFSET: (usize, usize) = (0x18, 8);
const SIZE: (usize, usize) = (0x20, 8);
const SECTION_HEADER_BYTES: usize = 64;

const ARCHIVE_MAGIC: &str = "!<arch>\n";
const MEMBER_HEADER_BYTES: usize = 60;
/// A member's header has ten digits for its size.
const MOST_MEMBER_BYTES: usize = 9_999_999_999;

/// An object file, whose weights are still in their own files.
#[derive(Debug)]
pub struct Object {
    /// All that comes before the weights.
    start: Vec<u8>,
    weights: WeightSection,
    name: String,
    symbols: Vec<String>,
    triple: String,
}

impl Object {
    /// Takes what LLVM wrote, and has its empty section of weights lie past its end.
    pub(super) fn new(contents: &Contents, mut start: Vec<u8>, weights: WeightSection) -> Object {
        start.resize(start.len().next_multiple_of(Target::CACHE_LINE), 0);
        if let Some(header) = find_section(&start, weights.name()) {
            for ((at, bytes), value) in [(OFFSET, start.len()), (SIZE, weights.bytes())] {
                start[header + at..][..bytes].copy_from_slice(&(value as u64).to_le_bytes());
            }
        }
        let name = contents.name.clone();
        let services = SERVICES.map(|service| format!("{name}_{service}"));
        let symbols = contents.exports.iter().map(|it| it.symbol.clone()).chain(services).collect();
        Object { start, weights, name, symbols, triple: contents.cpus.least().triple.clone() }
    }

    /// Writes the object file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.start).and_then(|()| self.weights.write(out))
    }

    /// Writes a static library in the format of System V: an index of symbols, and then the object.
    pub fn write_archive(&self, out: &mut dyn Write) -> io::Result<()> {
        let object_bytes = self.start.len() + self.weights.bytes();
        if object_bytes > MOST_MEMBER_BYTES {
            return Err(io::Error::other(
                "an archive holds less than 10 GB; write a `.o` or a `.so`",
            ));
        }
        let mut names: String = self.symbols.iter().flat_map(|symbol| [symbol, "\0"]).collect();
        // A member starts at an even offset.
        names.extend((names.len() % 2 == 1).then_some('\0'));
        let index_bytes = size_of::<u32>() * (1 + self.symbols.len()) + names.len();
        let object_at = (ARCHIVE_MAGIC.len() + MEMBER_HEADER_BYTES + index_bytes) as u32;
        write!(out, "{ARCHIVE_MAGIC}{}", member_header("", index_bytes))?;
        out.write_all(&(self.symbols.len() as u32).to_be_bytes())?;
        out.write_all(&object_at.to_be_bytes().repeat(self.symbols.len()))?;
        write!(out, "{names}{}", member_header(&format!("{:.13}.o", self.name), object_bytes))?;
        self.write(out)
    }

    /// Has a C compiler link a shared library in `scratch`, an empty folder, and gives its path.
    /// The usual `linker` is `cc`, or GCC's name for itself when the target is another architecture.
    pub fn link(&self, linker: Option<&Path>, scratch: &Path) -> Result<PathBuf> {
        let (object, shared) = (scratch.join("library.o"), scratch.join("library.so"));
        let failed = |cause| Diagnostic::error(format!("cannot link a shared library: {cause}"));
        let mut file = BufWriter::new(File::create(&object).map_err(failed)?);
        self.write(&mut file).and_then(|()| file.flush()).map_err(failed)?;

        let usual = match architecture(&self.triple) {
            own if own == architecture(&target_for(None, None)?.triple) => "cc".into(),
            other => format!("{other}-linux-gnu-gcc"),
        };
        let linker = linker.unwrap_or(Path::new(&usual));
        let mut command = Command::new(linker);
        // The library is never unloaded, since the pool's workers stay in its code.
        command
            .args(["-shared", "-Wl,-z,defs,-z,nodelete,--as-needed", "-o"])
            .args([&shared, &object]);
        let outcome = command.args(["-lm", "-pthread"]).output().map_err(|cause| {
            Diagnostic::error(format!("cannot run the linker `{}`: {cause}", linker.display()))
                .note(
                    "help: install it, name a C compiler with `-linker`, or write a `.a` or a `.o`",
                )
        })?;
        if !outcome.status.success() {
            let message = format!("the linker `{}` failed ({})", linker.display(), outcome.status);
            let said = String::from_utf8_lossy(&outcome.stderr);
            return Err(said.lines().fold(Diagnostic::error(message), Diagnostic::note));
        }
        Ok(shared)
    }
}

/// The name, a time, an owner and a group that never vary, the mode, and the size.
fn member_header(name: &str, bytes: usize) -> String {
    format!("{:16}{:12}{:6}{:6}{:8}{bytes:<10}`\n", format!("{name}/"), "0", "0", "0", "644")
}

/// Where the header of the section with this name is, in a little-endian ELF file that LLVM wrote.
fn find_section(file: &[u8], name: &str) -> Option<usize> {
    let read = |base: usize, (at, bytes): (usize, usize)| {
        file[base + at..][..bytes].iter().rfold(0, |high, &low| high << 8 | usize::from(low))
    };
    let header = |position: usize| read(0, SECTION_HEADERS) + position * SECTION_HEADER_BYTES;
    let (names, name) =
        (&file[read(header(read(0, NAMES_SECTION)), OFFSET)..], format!("{name}\0"));
    let mut headers = (0..read(0, SECTION_COUNT)).map(header);
    headers.find(|&header| names[read(header, NAME)..].starts_with(name.as_bytes()))
}
