//! `-verify-diagnostics`: compares diagnostics with comments like `// expected-error @+1 {{text}}`.

use crate::diag::{Diagnostic, Result, Severity, Source, Span};

const KINDS: [&str; 3] = ["error", "remark", "note"];

/// A comment that expects a message of one of the [`KINDS`], on `line`, that contains `text`.
struct Expectation<'s> {
    kind: &'static str,
    line: usize,
    text: &'s str,
    span: Span,
}

/// An error for each diagnostic that no comment expects, and for each comment that none meets.
/// A label or a closing line is a `note`, which may be expected but need not be.
pub fn unmet(source: &Source, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut pending = match expectations(source) {
        Ok(expectations) => expectations,
        Err(error) => return vec![error],
    };
    let mut meet = |kind: &str, span: Option<Span>, message: &str| {
        let line = span.map(|span| source.position(span).0);
        let expects =
            |e: &Expectation| e.kind == kind && Some(e.line) == line && message.contains(e.text);
        pending.iter().position(expects).map(|found| pending.remove(found)).is_some()
    };
    let mut errors = Vec::new();
    for diagnostic in diagnostics {
        for (span, label) in &diagnostic.labels {
            meet("note", Some(*span), label);
        }
        for note in &diagnostic.notes {
            meet("note", diagnostic.span, note);
        }
        let kind = if diagnostic.severity == Severity::Error { "error" } else { "remark" };
        if !meet(kind, diagnostic.span, &diagnostic.message) {
            let message = format!("unexpected {kind}: {}", diagnostic.message);
            errors.push(Diagnostic { severity: Severity::Error, message, ..diagnostic });
        }
    }
    errors.extend(pending.iter().map(|Expectation { kind, text, span, .. }| {
        Diagnostic::error(format!("expected {kind} \"{text}\" was not produced")).at(*span)
    }));
    errors
}

fn expectations(source: &Source) -> Result<Vec<Expectation<'_>>> {
    let lines: Vec<_> = source.text().split_inclusive('\n').collect();
    let (mut found, mut end) = (Vec::new(), 0);
    for (index, line) in lines.iter().enumerate() {
        end += line.len();
        let Some((kind, rest)) = directive(line) else { continue };
        let span = Span::new(end - line.len(), end - line.len() + line.trim_end().len());
        let parsed = rest.split_once("{{").and_then(|(place, text)| {
            Some((target(place.trim(), index, &lines)?, text.rsplit_once("}}")?.0))
        });
        let (target, text) = parsed.ok_or_else(|| {
            Diagnostic::error(format!("cannot read this `expected-{kind}`"))
                .at(span)
                .note("help: write `{{text}}`, after `@+1`, `@-1`, `@below`, `@above` or nothing")
        })?;
        found.push(Expectation { kind, line: target + 1, text, span });
    }
    Ok(found)
}

/// The kind of message that a comment on this line expects, and the rest of that comment.
fn directive(line: &str) -> Option<(&'static str, &str)> {
    let rest = line.match_indices("//").find_map(|(start, _)| {
        line[start..].trim_start_matches('/').trim_start().strip_prefix("expected-")
    })?;
    KINDS.into_iter().find_map(|kind| Some((kind, rest.strip_prefix(kind)?)))
}

/// The index of the line that `place` names, seen from the line at `index`.
fn target(place: &str, index: usize, lines: &[&str]) -> Option<usize> {
    let is_code = |&other: &usize| directive(lines[other]).is_none();
    match place {
        "" => Some(index),
        "@below" => (index + 1..lines.len()).find(is_code),
        "@above" => (0..index).rfind(is_code),
        _ => index.checked_add_signed(place.strip_prefix('@')?.parse().ok()?),
    }
}
