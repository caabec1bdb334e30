//! XPath's regular expressions and string functions, with their work charged to the budget.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use regex::{Captures, Regex, RegexBuilder};

use crate::engine::budget;
use crate::model::{Error, Result, excerpt};

const REGEX_SIZE_LIMIT: usize = 2 << 20;
const REGEX_COMPILATION_STEPS: u64 = 2_000;
const CACHED_REGEXES: usize = 256;
const MAX_REPLACED_BYTES: usize = 64 << 20;

pub(super) fn text(term: &Term) -> Option<&Literal> {
    match term {
        Term::Literal(literal) if literal.language().is_some() || literal.datatype() == xsd::STRING => Some(literal),
        _ => None,
    }
}

pub(super) fn plain(term: &Term) -> Option<&str> {
    text(term).filter(|literal| literal.language().is_none()).map(Literal::value)
}

pub(super) fn flags_of(flags: &[Term]) -> Option<&str> {
    flags.first().map_or(Some(""), plain)
}

fn builder(pattern: &str, flags: &str) -> Option<RegexBuilder> {
    let mut builder = RegexBuilder::new(&if flags.contains('q') { regex::escape(pattern) } else { pattern.to_owned() });
    builder
        .size_limit(REGEX_SIZE_LIMIT)
        .dot_matches_new_line(flags.contains('s'))
        .multi_line(flags.contains('m'))
        .case_insensitive(flags.contains('i'))
        .ignore_whitespace(flags.contains('x') && !flags.contains('q'));
    flags.chars().all(|flag| "smixq".contains(flag)).then_some(builder)
}

/// Refuses a pattern that could never match for its syntax. It is not compiled, which would take longer.
pub(super) fn check_regex(pattern: &str, flags: &str) -> Result<()> {
    let Some(mut builder) = builder(pattern, flags) else {
        return Err(Error::invalid(format!("the flags `{}` are not among s, m, i, x and q", excerpt(flags, 20))));
    };
    match builder.size_limit(0).build() {
        Err(regex::Error::Syntax(message)) => Err(Error::invalid(format!(
            "the regular expression `{}` is not valid: {}",
            excerpt(pattern, 80),
            message.rsplit("error: ").next().unwrap_or_default()
        ))),
        _ => Ok(()),
    }
}

pub(super) fn regex(pattern: &str, flags: &str) -> Option<Rc<Regex>> {
    thread_local! {
        static COMPILED: RefCell<HashMap<String, Option<Rc<Regex>>>> = RefCell::default();
    }
    let key = format!("{}/{flags}{pattern}", flags.len());
    COMPILED.with_borrow(|compiled| compiled.get(&key).cloned()).unwrap_or_else(|| {
        budget::charge(REGEX_COMPILATION_STEPS + 10 * pattern.len() as u64);
        let regex = builder(pattern, flags).and_then(|builder| builder.build().ok()).map(Rc::new);
        COMPILED.with_borrow_mut(|compiled| {
            if compiled.len() == CACHED_REGEXES {
                compiled.clear();
            }
            compiled.insert(key, regex.clone());
        });
        regex
    })
}

/// The parts of `input` between the matches of `pattern`, as XPath's `tokenize` gives them.
pub fn tokenize(input: &Term, pattern: &Term) -> Option<Vec<Term>> {
    let input = text(input)?.value();
    let regex = regex(plain(pattern)?, "")?;
    let parts = regex.split(input).filter(|_| !input.is_empty()).inspect(|part| budget::charge_bytes(part.len()));
    Some(parts.map(|part| Literal::from(part).into()).collect())
}

pub(super) fn replace(input: &Literal, pattern: &str, with: &str, flags: &str) -> Option<Literal> {
    let source = input.value();
    let mut output = String::new();
    let mut copied = 0;
    for groups in regex(pattern, flags)?.captures_iter(source) {
        let whole = groups.get_match();
        output.push_str(&source[copied..whole.start()]);
        copied = whole.end();
        budget::charge_bytes(with.len());
        if flags.contains('q') {
            output.push_str(with)
        } else {
            expand(with, &groups, &mut output)?
        }
        if output.len() > MAX_REPLACED_BYTES {
            return None;
        }
    }
    output.push_str(&source[copied..]);
    Some(match input.language() {
        Some(language) => Literal::new_language_tagged_literal_unchecked(output, language),
        None => output.into(),
    })
}

/// XPath's replacement syntax: `$N` is a group, `\$` and `\\` are themselves.
fn expand(with: &str, groups: &Captures<'_>, output: &mut String) -> Option<()> {
    let mut chars = with.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '\\' => output.push(chars.next_if(|c| matches!(c, '\\' | '$'))?),
            '$' => {
                let mut group = chars.next()?.to_digit(10)? as usize;
                let longer = |group: usize, digit: &char| Some(group * 10 + digit.to_digit(10)? as usize);
                while let Some(number) = chars.peek().and_then(|c| longer(group, c)).filter(|n| *n < groups.len()) {
                    group = number;
                    chars.next();
                }
                let found = groups.get(group).map_or("", |found| found.as_str());
                budget::charge_bytes(found.len());
                output.push_str(found);
            }
            other => output.push(other),
        }
        (output.len() <= MAX_REPLACED_BYTES).then_some(())?;
    }
    Some(())
}

pub(super) fn translate(input: &str, from: &str, to: &str) -> Literal {
    let mut mapping = HashMap::new();
    for (old, new) in from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))) {
        mapping.entry(old).or_insert(new);
    }
    input.chars().filter_map(|c| mapping.get(&c).copied().unwrap_or(Some(c))).collect::<String>().into()
}
