//! Brings the contents of a file of weights into reach, without reading a large one into memory.
#![allow(unsafe_code)]

use super::unreadable;
use crate::diag::Result;
use bytes::Bytes;
use memmap2::{Mmap, MmapMut};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

/// Up to this size, a copy in memory is not worth a file.
const MOST_BYTES_IN_MEMORY: u64 = 1 << 20;

/// A way to get the contents of a file. An error has no place yet.
pub type Reader = fn(&Path) -> Result<Bytes>;

/// Maps the file itself, which must not be changed while the bytes are in use. That suits a command.
pub fn map(path: &Path) -> Result<Bytes> {
    open(path).and_then(|file| map_file(&file)).map_err(|cause| unreadable(path, cause))
}

/// The contents as they are now, whatever later happens to the file. That suits a host program,
/// which may well save new weights over it.
///
/// Even a private mapping shows later writes, and faults once the file is cut short. So this maps a
/// copy that has no name, whose pages the system can drop as it could the file's.
pub fn snapshot(path: &Path) -> Result<Bytes> {
    let take = || {
        let file = open(path)?;
        let stamp = || file.metadata().and_then(|it| Ok((it.len(), it.modified()?)));
        let before @ (length, _) = stamp()?;
        let mut folders = scratch_folders().into_iter().filter(|_| length > MOST_BYTES_IN_MEMORY);
        let on_disk = folders.find_map(|folder| copy_to_disk(&file, &folder).ok());
        let copy = on_disk.map_or_else(|| copy_to_memory(&file, length), Ok);
        if stamp()? == before { copy } else { Err(io::Error::other("it is being written")) }
    };
    take().map_err(|cause| unreadable(path, cause))
}

/// For a file that gave nothing when its program was opened: the reason, or else that it is too
/// late. Code that was compiled before and after a change to it would disagree.
pub fn missed(path: &Path) -> Result<Bytes> {
    match map(path)?.is_empty() {
        true => Ok(Bytes::new()),
        false => Err(unreadable(path, "it was missing or unreadable when the program was opened")),
    }
}

fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(file) }
}

fn map_file(file: &File) -> io::Result<Bytes> {
    // SAFETY: the mapping is read-only. Nothing else has a snapshot's file, and a command's files
    // must not be changed while it runs, just as its own executable must not.
    unsafe { Mmap::map(file) }.map(Bytes::from_owner)
}

/// `/var/tmp` comes first, since `/tmp` is often in memory.
fn scratch_folders() -> [PathBuf; 2] {
    [std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from), "/tmp".into()]
}

/// The kernel does the copying, and shares the blocks where the file system can.
fn copy_to_disk(mut file: &File, folder: &Path) -> io::Result<Bytes> {
    let mut copy = tempfile::tempfile_in(folder)?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    map_file(&copy)
}

/// Whole pages keep each weight as well aligned as it is in the file.
fn copy_to_memory(mut file: &File, length: u64) -> io::Result<Bytes> {
    let mut copy = MmapMut::map_anon(length as usize)?;
    file.rewind()?;
    file.read_exact(&mut copy)?;
    Ok(Bytes::from_owner(copy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_outlives_any_change_to_its_file() {
        for length in [0, 5, MOST_BYTES_IN_MEMORY as usize + 1] {
            let (file, old) = (tempfile::NamedTempFile::new().unwrap(), vec![7; length]);
            std::fs::write(&file, &old).unwrap();
            let kept = snapshot(file.path()).unwrap();
            std::fs::write(&file, [8]).unwrap();
            assert!(kept == old);
        }
    }
}
