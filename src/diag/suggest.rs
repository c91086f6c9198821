//! Finds the name that a misspelling probably meant.

/// The candidate with the fewest edits from `name`, if a third of its letters or fewer differ.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let most_edits = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|known| (strsim::osa_distance(&name, &known.as_ref().to_lowercase()), known))
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, known)| known)
}
