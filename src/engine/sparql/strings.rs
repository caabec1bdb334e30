//! [XPath's regular expressions](https://www.w3.org/TR/xpath-functions-31/#regex-syntax) and string functions, with
//! their work charged to the budget.
//!
//! Compiling a regular expression takes far longer than running it, so each thread keeps a cache of compiled ones,
//! which needs no lock.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use quick_cache::unsync::Cache;
use regex::{Captures, Regex, RegexBuilder};

use crate::engine::budget;
use crate::model::{Error, Result, excerpt};

const REGEX_SIZE_LIMIT: usize = 2 << 20;
const REGEX_COMPILATION_STEPS: u64 = 2_000;
const CACHED_REGEXES: usize = 256;
const MAX_REPLACED_BYTES: usize = 64 << 20;

/// The term as a string literal, with or without a language tag.
pub(super) fn string_literal(term: &Term) -> Option<&Literal> {
    match term {
        Term::Literal(literal) if literal.language().is_some() || literal.datatype() == xsd::STRING => Some(literal),
        _ => None,
    }
}

/// The text of a string literal that has no language tag.
pub(super) fn plain_string(term: &Term) -> Option<&str> {
    string_literal(term).filter(|literal| literal.language().is_none()).map(Literal::value)
}

/// The optional last argument of REGEX or REPLACE.
pub(super) fn flags_of(flags: &[Term]) -> Option<&str> {
    flags.first().map_or(Some(""), plain_string)
}

/// Sets up a regular expression with XPath's flags. `None` if a flag is unknown.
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

/// Refuses a pattern that has a syntax error. A size limit of zero keeps it from being compiled, which would take
/// longer.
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

/// The compiled pattern, or `None` if it is invalid or too large. A miss in the cache is charged.
pub(super) fn regex(pattern: &str, flags: &str) -> Option<Rc<Regex>> {
    thread_local! {
        static COMPILED: RefCell<Cache<String, Option<Rc<Regex>>>> = RefCell::new(Cache::new(CACHED_REGEXES));
    }
    let key = format!("{}/{flags}{pattern}", flags.len());
    COMPILED.with_borrow(|compiled| compiled.get(&key).cloned()).unwrap_or_else(|| {
        budget::charge(REGEX_COMPILATION_STEPS + 10 * pattern.len() as u64);
        let regex = builder(pattern, flags).and_then(|builder| builder.build().ok()).map(Rc::new);
        COMPILED.with_borrow_mut(|compiled| compiled.insert(key, regex.clone()));
        regex
    })
}

/// The parts of `input` between the matches of `pattern`, as XPath's `tokenize` gives them.
pub fn tokenize(input: &Term, pattern: &Term) -> Option<Vec<Term>> {
    let input = string_literal(input)?.value();
    let regex = regex(plain_string(pattern)?, "")?;
    let parts = regex.split(input).filter(|_| !input.is_empty()).inspect(|part| budget::charge_bytes(part.len()));
    Some(parts.map(|part| Literal::from(part).into()).collect())
}

/// SPARQL's REPLACE. `None` is an error, which includes a result that is too long.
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

/// Appends the replacement for one match. In XPath's syntax, `$N` is a group, and `\$` and `\\` are escapes.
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

/// XPath's `translate`: replaces each character of `from` with the one at its position in `to`, or removes it.
pub(super) fn translate(input: &str, from: &str, to: &str) -> Literal {
    let mut mapping = HashMap::new();
    for (old, new) in from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))) {
        mapping.entry(old).or_insert(new);
    }
    input.chars().filter_map(|c| mapping.get(&c).copied().unwrap_or(Some(c))).collect::<String>().into()
}
