//! A text as the editor has it, and its positions: lines, and UTF-16 units within a line.

use serde::{Deserialize, Serialize};

/// A place between two characters. Both numbers count from 0.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Position {
    line: usize,
    character: usize,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

/// New text for a range, or with none for the whole.
#[derive(Deserialize)]
pub struct Change {
    range: Option<Range>,
    text: String,
}

pub struct Text {
    text: String,
    /// The first byte of each line.
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(text: String) -> Self {
        let line_starts = [0].into_iter().chain(line_starts(&text, 0..text.len())).collect();
        Self { text, line_starts }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Makes a change. Only its own text is searched for line ends.
    pub fn apply(&mut self, Change { range, text }: Change) {
        let Some(range) = range else { return *self = Self::new(text) };
        let (start, end) = (self.offset(range.start), self.offset(range.end));
        let (start, end) = (start.min(end), start.max(end));
        self.text.replace_range(start..end, &text);
        // The byte before may be a CR that has gained an LF.
        let searched = start.saturating_sub(1)..start + text.len();
        let lines_to = |offset| self.line_starts.partition_point(|&line| line <= offset);
        let replaced = lines_to(searched.start)..lines_to(end);
        for line in &mut self.line_starts[replaced.end..] {
            *line = *line - end + searched.end;
        }
        self.line_starts.splice(replaced, line_starts(&self.text, searched));
    }

    /// The byte at a position. One past the end of its line or of the text stands for that end,
    /// and one inside a character for its start.
    pub fn offset(&self, Position { line, character }: Position) -> usize {
        let Some(&start) = self.line_starts.get(line) else { return self.text.len() };
        let mut units = 0;
        let end = self.text[start..].find(|next: char| {
            units += next.len_utf16();
            units > character || matches!(next, '\r' | '\n')
        });
        end.map_or(self.text.len(), |end| start + end)
    }

    /// The position of a byte.
    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let before = &self.text[self.line_starts[line]..offset];
        let character =
            if before.is_ascii() { before.len() } else { before.encode_utf16().count() };
        Position { line, character }
    }
}

/// The byte after each line end that finishes among `bytes`. A line ends in LF, CR LF or CR.
fn line_starts(text: &str, bytes: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    let text = text.as_bytes();
    let ends_line = move |&at: &usize| {
        text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n')
    };
    bytes.filter(ends_line).map(|at| at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_edit_leaves_the_lines_of_the_new_text() {
        let old = "\r\n😀\ra\n\r";
        let places =
            || (0..6).flat_map(|line| (0..4).map(move |character| Position { line, character }));
        for range in places().flat_map(|start| places().map(move |end| Range { start, end })) {
            for new in ["", "\n", "\r", "é", "\nb\r"] {
                let mut text = Text::new(old.into());
                text.apply(Change { range: Some(range), text: new.into() });
                let afresh = Text::new(text.text.clone());
                assert_eq!(text.line_starts, afresh.line_starts, "{new:?} for {range:?}");
            }
        }
    }
}
