//! Tests that the editors' TextMate grammar splits text as the lexer does.

use super::lexer::{Token, tokens};
use crate::ir::Elem;
use regex_lite::Regex;
use serde_json::Value as Json;
use std::collections::BTreeSet;
use std::ops::Range;

const GRAMMAR: &str = include_str!("../../tools/editors/vscode/tir.tmLanguage.json");

/// The forms of the tokens that the lexer gives by a pattern, and words that start like others.
const SAMPLES: &str = r#"
    %x %0 %for @main @0 %"a \" // b" @"é\\" "fc.weight\n" N x1 2x format info nano f32_ iffy
    0 007 1.5 2.5e3 1E-9 0..N 1..2 inf nan nan(0x7f) -1 exp(%x) exp (%x) in (1) f32(1) f32x16[2]
    #parallel #threads #jam #vector %a<=%b %a<-1 %a/%b // for %x "quoted"
"#;

/// The start of the scopes that suit a token. A new kind of token has to be given one here.
fn scopes_for(token: Token, word: &str) -> &'static [&'static str] {
    use Token::*;
    let elem = word.split_once('x').map_or(word, |(elem, _lanes)| elem);
    match token {
        Value => &["variable"],
        Function => &["entity.name.function"],
        Name if Elem::from_name(elem).is_some() => &["support.type"],
        Name => &["support.function", "constant.other"],
        Number => &["constant.numeric"],
        Quoted => &["string"],
        Mode | InBounds | Mask | Stream | Mut => &["storage.modifier"],
        Func => &["storage.type"],
        For | In | Step | Reverse | With | While | If | Else | Stage | Reduce | Return | Yield => {
            &["keyword.control"]
        }
        True | False => &["constant.language"],
        OpenParen | CloseParen | OpenBracket | CloseBracket | OpenBrace | CloseBrace | Comma
        | Colon => &["punctuation"],
        DotDot | Arrow | Question | Assign | PlusAssign | MinusAssign | StarAssign
        | SlashAssign | Plus | Minus | Star | Slash | Less | LessEqual | Greater | GreaterEqual
        | Equal | NotEqual | AndAnd | OrOr | Bang => &["keyword.operator"],
        Invalid => &["invalid"],
        End => &[],
    }
}

/// The grammar's rules. Each is one pattern, with a scope for the whole or for each group.
fn rules() -> Vec<(Regex, Json)> {
    let grammar: Json = serde_json::from_str(GRAMMAR).unwrap();
    let rule = |rule: &Json| (Regex::new(rule["match"].as_str().unwrap()).unwrap(), rule.clone());
    grammar["patterns"].as_array().unwrap().iter().map(rule).collect()
}

/// Scopes a line as TextMate does: the leftmost match wins, and of those the first rule's.
fn highlight<'r>(line: &str, rules: &'r [(Regex, Json)]) -> Vec<(Range<usize>, &'r str)> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    loop {
        let matches = rules.iter().filter_map(|it| Some((it.0.captures_at(line, from)?, &it.1)));
        let first = matches.min_by_key(|(groups, _)| groups.get(0).unwrap().start());
        let Some((groups, rule)) = first else { return pieces };
        for (number, group) in groups.iter().enumerate() {
            let scoped = if number == 0 { rule } else { &rule["captures"][number.to_string()] };
            pieces.extend(group.map(|group| group.range()).zip(scoped["name"].as_str()));
        }
        from = groups.get(0).unwrap().end();
    }
}

fn assert_agreement(text: &str) {
    let rules = rules();
    for line in text.lines() {
        let mut pieces = highlight(line, &rules);
        pieces.pop_if(|(_, scope)| scope.starts_with("comment"));
        let lexed: Vec<_> = tokens(line, 0).take_while(|it| it.0 != Token::End).collect();
        let ranges = pieces.iter().map(|piece| piece.0.clone());
        assert!(ranges.eq(lexed.iter().map(|it| it.1.range())), "`{line}` gives {pieces:?}");
        for ((range, scope), (token, _)) in pieces.into_iter().zip(lexed) {
            let suits =
                scopes_for(token, &line[range.clone()]).iter().any(|it| scope.starts_with(it));
            assert!(suits, "`{}` is a {token:?}, not a {scope}", &line[range]);
        }
    }
}

#[test]
fn each_word_that_the_lexer_or_the_grammar_knows_is_the_same_to_the_other() {
    let word = Regex::new(r##"#\[token\("([^"]+)"|#?([a-z][a-z0-9]+)"##).unwrap();
    let mut words = BTreeSet::from(Elem::ALL.map(|elem| elem.name().to_owned()));
    for groups in [include_str!("lexer.rs"), GRAMMAR].iter().flat_map(|it| word.captures_iter(it)) {
        words.extend(groups.get(1).map(|token| token.as_str().into()));
        words.extend(
            groups.get(2).iter().flat_map(|it| [it.as_str().into(), format!("#{}", it.as_str())]),
        );
    }
    assert!(["+=", "yield", "#jam"].iter().all(|known| words.contains(*known)));
    assert_agreement(&Vec::from_iter(words).join("\n"));
}

#[test]
fn programs_are_split_into_the_same_tokens() {
    assert_agreement(SAMPLES);
    assert_agreement(include_str!("../../examples/stages.tir"));
    assert_agreement(include_str!("../../examples/minilm.tir"));
}
