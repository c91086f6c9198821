//! Reads a command's input, and replaces its output files only once they are whole.

use crate::data::{self, unreadable};
use crate::diag::{Diagnostic, Result, Source};
use crate::onnx::Model;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// The folder that holds `path`. For a bare name, or standard input, it is the working directory.
pub fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Reads the text of a module.
pub fn read_source(path: &Path, standard_input: &mut dyn Read) -> Result<Source> {
    let name = if is_standard(path) { Path::new("<stdin>") } else { path };
    let text = match is_standard(path) {
        true => io::read_to_string(standard_input),
        false => fs::read_to_string(path),
    };
    data::source(name, text)
}

/// Decodes an ONNX model.
pub fn read_model(path: &Path, standard_input: &mut dyn Read) -> Result<Model> {
    let mut model = if is_standard(path) {
        let (name, mut bytes) = (Path::new("<stdin>"), Vec::new());
        standard_input.read_to_end(&mut bytes).map_err(|cause| unreadable(name, cause))?;
        Model::decode(bytes.into(), name)?
    } else {
        Model::decode(data::map(path)?, path)?
    };
    model.hold_external_files(data::map);
    Ok(model)
}

/// Makes `path` hold what `write` writes, or leaves it as it was.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write_all = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let outcome = match fs::metadata(path) {
        // A device or a pipe cannot be replaced, and has no contents to lose.
        Ok(old) if !old.is_file() => File::create(path).and_then(|file| write_all(&file)),
        Ok(old) => {
            fs::canonicalize(path).and_then(|real| swap(&real, old.permissions(), write_all))
        }
        Err(_) => swap(path, Permissions::from_mode(0o666), write_all),
    };
    outcome.map_err(|cause| unwritable(path, cause))
}

/// As [`replace`], with a whole file on the same file system, which is copied only if it must be.
pub fn move_over(new: &Path, path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(old) if !old.is_file() => {
            replace(path, |out| io::copy(&mut File::open(new)?, out).map(drop))
        }
        _ => fs::rename(new, path).map_err(|cause| unwritable(path, cause)),
    }
}

/// The error for a file or a folder that cannot be written.
pub fn unwritable(path: &Path, cause: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write `{}`: {cause}", path.display()))
}

/// Writes a new file beside `path`, and renames it over that.
fn swap(
    path: &Path,
    permissions: Permissions,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    // The error for a missing folder should not name a temporary file.
    let folder = fs::canonicalize(folder(path).join("."))?;
    let new = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    write(new.as_file())?;
    new.persist(path).map(drop).map_err(|failed| failed.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "old").unwrap();
        let fail_midway = |out: &mut dyn Write| {
            out.write_all(&[0; 1 << 16])?;
            Err(io::ErrorKind::StorageFull.into())
        };
        assert!(replace(&path, fail_midway).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
