//! Reads the editor's messages. lsp-server's reader refuses one whose text is not Unicode, and
//! after a lost edit every position would be wrong, so this one mends such text.

use super::Event;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::Sender;

/// Sends an event for each message, and one for the end.
pub fn listen(mut input: impl BufRead, events: &Sender<Event>) {
    let end = loop {
        let body = match read_body(&mut input) {
            Ok(Some(body)) => body,
            end => break end.map(drop),
        };
        let event = match serde_json::from_str(&mend(&body)) {
            Ok(message) => Event::Message(message),
            Err(cause) => Event::Malformed(format!("ignored a malformed message: {cause}")),
        };
        if events.send(event).is_err() {
            return;
        }
    };
    events.send(Event::End(end)).ok();
}

/// The next message without its headers, unless the input ends first.
fn read_body(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        if input.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse::<usize>().ok();
            }
            Some(_) => {}
            None => break,
        }
    }
    let length = length.ok_or_else(|| io::Error::other("a message has no `Content-Length`"))?;
    let mut body = Vec::new();
    input.take(length as u64).read_to_end(&mut body)?;
    Ok((body.len() == length).then_some(body))
}

/// Puts U+FFFD for each byte that is not UTF-8, and for each escaped surrogate that has no partner.
/// Either counts as one unit of a position, before and after.
fn mend(body: &[u8]) -> String {
    const ESCAPE: usize = r"\ud800".len();
    let mut json = String::with_capacity(body.len());
    for chunk in body.utf8_chunks() {
        json.push_str(chunk.valid());
        json.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    let mut next = 0;
    while let Some(at) = json.get(next..).and_then(|rest| Some(next + rest.find('\\')?)) {
        let unit = |at: usize| {
            u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok()
        };
        next = match (unit(at), unit(at + ESCAPE)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at + 2 * ESCAPE,
            (Some(0xd800..0xe000), _) => {
                json.replace_range(at..at + ESCAPE, r"\ufffd");
                at + ESCAPE
            }
            _ => at + r"\\".len(),
        };
    }
    json
}
