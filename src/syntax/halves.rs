//! Reads the two halves of a long text at once, cut at a guess of where a statement starts.
//!
//! The first half is given the `}` that it lacks, and the second a function's header. If both then
//! read without an error, the guess was right. Errors always come from reading the text whole.

use super::ast::{Block, Func, Item};
use super::lexer::{Token, tokens};
use super::reader::{Part, read};
use bumpalo::Bump;

/// The items of a text, if the first binding after the byte `from` is directly in a function.
pub fn read_halves<'a>(
    text: &'a str,
    from: usize,
    [near, far]: [&'a mut Bump; 2],
) -> Option<Vec<Item<'a>>> {
    let cut = outermost_binding(text, from)?;
    let near: &Bump = near;
    let ((mut items, _), (later, _)) = std::thread::scope(|scope| {
        let second = std::thread::Builder::new().spawn_scoped(scope, move || {
            let arena = far;
            read(text, Part::From(cut), arena)
        });
        let first = read(&text[..cut], Part::Unclosed, near);
        Some((first, second.ok()?.join().expect("the parser does not panic")))
    })?;
    let (Item::Func(start), [Item::Func(end), rest @ ..]) = (items.pop()?, &later[..]) else {
        return None;
    };
    let (early, late) = (start.body?, end.body?);
    (!early.exit.returns && early.exit.span.start as usize == cut).then_some(())?;
    let stmts = near.alloc_slice_copy(&[early.stmts, late.stmts].concat());
    let body = near.alloc(Block { stmts, exit: late.exit });
    items.push(Item::Func(near.alloc(Func { body: Some(body), ..*start })));
    items.extend_from_slice(rest);
    Some(items)
}

/// Where the next line after `from` starts that binds a name, and is indented like the first that does.
fn outermost_binding(text: &str, from: usize) -> Option<usize> {
    let indentation = |line: &str| {
        let mut found = tokens(line, 0);
        let [(first, span), (second, _)] = [found.next()?, found.next()?];
        (first == Token::Value && second == Token::Assign).then_some(span.start)
    };
    let outermost = text.lines().find_map(indentation)?;
    let starts = text.as_bytes().iter().enumerate().skip(from).filter(|(_, byte)| **byte == b'\n');
    let line_at = |start: usize| text[start..].lines().next().unwrap_or_default();
    starts.map(|(end, _)| end + 1).find(|&start| indentation(line_at(start)) == Some(outermost))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{print, resolve};

    /// What each cut gives, for a text in which all lines are indented alike.
    fn at_every_cut(text: &str) -> Vec<Option<String>> {
        let parse = |from| {
            let (mut near, mut far, names) = (Bump::new(), Bump::new(), Bump::new());
            let (items, mut errors) = (read_halves(text, from, [&mut near, &mut far])?, Vec::new());
            let module = resolve::module(text, &names, &items, &mut errors, None);
            assert!(errors.is_empty());
            Some(print(&module))
        };
        text.match_indices('\n').map(|(from, _)| parse(from)).collect()
    }

    #[test]
    fn a_cut_changes_nothing_or_is_given_up() {
        let text = "func @f(%x: f32) -> (f32, f32) {
            %a = -%x
            %b = for %i in 0..2 with (
            %sum = %a) {
            %next = %sum + %x
            yield %next
            }
            return %a, %b
            }
            func @g(%x: f32) -> f32 {
            %a,
            %b = @f(%x)
            %c = %a * %b
            return %c
            }";
        let whole = print(&crate::syntax::parse(&crate::diag::Source::new("", text)).unwrap());
        let outcomes = at_every_cut(text);
        assert!(outcomes.iter().flatten().all(|halves| *halves == whole));
        assert_eq!(outcomes.iter().flatten().count(), 3);
    }

    #[test]
    fn no_statement_comes_to_follow_an_exit() {
        for exit in ["return", "yield", "return %x,"] {
            let text = format!("func @f(%x: f32) {{\n{exit}\n%a = -%x\n}}");
            assert!(at_every_cut(&text).iter().all(Option::is_none));
        }
    }
}
