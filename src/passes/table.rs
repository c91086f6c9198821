//! Lines up the columns of a report.

/// A wider cell sticks out of its column, so that one long name does not widen every row.
const MOST_WIDTH: usize = 48;

/// A line for each row, indented, with two spaces between columns.
pub(super) fn columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).filter(|&it| it <= MOST_WIDTH).max()
    };
    let widths: Vec<_> = (0..N).map(|column| width(column).unwrap_or(0)).collect();
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A cell for a fact that is also given as JSON: text as it is, and `-` for nothing.
pub(super) fn cell(fact: &serde_json::Value) -> String {
    use serde_json::Value::{Array, Null, String};
    match fact {
        Null => "-".into(),
        String(text) => text.clone(),
        Array(items) => format!("[{}]", items.iter().map(cell).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}
