//! Keeps the pages that are generated from the source in step with it.

use std::path::Path;

/// Fails unless `docs/{name}` is `page`. With `UPDATE_DOCS` set, it first makes it so.
pub fn assert_current(name: &str, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    assert!(written == page, "docs/{name} is stale; run this test with UPDATE_DOCS=1");
}
