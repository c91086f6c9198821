//! The cache of compiled code on disk: a folder with a file for each [`Key`].
//!
//! Nothing here fails. An entry that cannot be read or trusted is a miss, and one that cannot be
//! written is not kept. Entries appear by renaming and carry a checksum, so there is no lock.

mod key;
mod process;

pub(super) use key::Key;

use super::image::Image;
use sha2::{Digest, Sha256};
use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Hundreds of models.
const USUAL_MEGABYTES: u64 = 256;

/// Each new entry has the folder listed, which has to stay quick beside the smallest compilation.
const MOST_ENTRIES: usize = 1000;

/// The start and the end of the name of each entry, and of each that is being written. No other
/// file is ever deleted, since the folder may be one that the user has other uses for.
const PREFIX: &str = "torsh-";
const SUFFIX: &str = ".code";

/// Where compiled code is kept from one process to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    /// The folder, which is made when it is first needed.
    pub folder: PathBuf,
    /// How large its entries may be in all. Those that have gone unused the longest make room.
    pub most_bytes: u64,
}

impl Cache {
    /// The one that `TORSH_CACHE` [names](Self::named), or else `torsh-opt` in the user's cache
    /// directory, if there is one.
    pub fn usual() -> Option<Self> {
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let absolute = |name| variable(name).filter(|path| path.is_absolute());
        let users =
            || absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        Self::named(&variable("TORSH_CACHE").or_else(|| Some(users()?.join("torsh-opt")))?)
    }

    /// The one in this folder, or none for the word `off`. `TORSH_CACHE_MB` may set its size.
    pub fn named(folder: &Path) -> Option<Self> {
        let megabytes = env::var("TORSH_CACHE_MB").ok().and_then(|text| text.parse().ok());
        let most_bytes = megabytes.unwrap_or(USUAL_MEGABYTES).saturating_mul(1 << 20);
        // The process may change its working directory before it compiles.
        let folder = std::path::absolute(folder).ok().filter(|_| folder.as_os_str() != "off")?;
        Some(Self { folder, most_bytes })
    }

    /// The image that was kept under `key`.
    pub(super) fn get(&self, key: &Key) -> Option<Image> {
        // Opening a pipe would otherwise wait for a writer.
        let mut file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path(key)).ok()?;
        let about = file.metadata().ok()?;
        // The contents will run as this user, so nobody else may have had a hand in them.
        let is_private = about.uid() == process::user() && about.mode() & 0o022 == 0;
        if !about.is_file() || !is_private || about.len() > self.most_bytes {
            return None;
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).ok()?;
        let (_, body) = contents.split_first_chunk().filter(|it| *it.0 == checksum(key, it.1))?;
        file.set_modified(SystemTime::now()).ok();
        postcard::from_bytes(body).ok()
    }

    /// Keeps an image, if it can.
    pub(super) fn put(&self, key: &Key, image: &Image) {
        let body = postcard::to_vec(image).expect("an image is plain data");
        let contents = [&checksum(key, &body)[..], &body].concat();
        if contents.len() as u64 <= self.most_bytes.min(process::most_file_bytes()) {
            self.write(key, &contents).ok();
            self.evict().ok();
        }
    }

    fn write(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut new =
            tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(&self.folder)?;
        new.write_all(contents)?;
        // The time that the system would give is coarser, and may be before that of an earlier use.
        new.as_file().set_modified(SystemTime::now())?;
        new.persist(self.path(key))?;
        Ok(())
    }

    /// Deletes the oldest entries, down to the limits. What a killed writer left goes in its turn.
    fn evict(&self) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
            let about = entry.metadata().ok()?;
            Some((about.modified().ok()?, about.len(), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut total = 0_u64;
        for (newer, (_, bytes, path)) in entries.into_iter().rev().enumerate() {
            total = total.saturating_add(bytes);
            if total > self.most_bytes || newer >= MOST_ENTRIES {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }

    fn path(&self, key: &Key) -> PathBuf {
        let digits: String = key.0.iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(format!("{PREFIX}{digits}{SUFFIX}"))
    }
}

/// It covers the key, so that an entry under another's name counts as damaged.
fn checksum(key: &Key, body: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key.0).chain_update(body).finalize().into()
}
