//! Parses the PATTERN clause, by recursive descent. It is a regular expression over variables, such as `(A B+ |
//! C{2,5})`, in which each variable matches one row.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::filter::syntax::tokens::error_at;
use crate::model::{Error, Result, excerpt};

/// A set of variables is stored as the bits of a `u64`.
const MAX_VARIABLES: usize = 64;
const MAX_NESTING: usize = 32;

/// A regular expression over variables.
#[derive(Debug, Clone)]
pub enum PatternExpr {
    /// One row that satisfies the variable with this index.
    Row(u8),
    Concat(Vec<PatternExpr>),
    /// A choice. Earlier alternatives are preferred to later ones.
    Alternation(Vec<PatternExpr>),
    Repeat {
        part: Box<PatternExpr>,
        min: usize,
        max: Option<usize>,
        is_greedy: bool,
    },
}

/// A pattern's negative ending: the rows that must not follow the last row until `within` has run out.
#[derive(Debug, Clone, Copy)]
pub enum Absence {
    /// `$`: no row at all.
    OfAny,
    /// `NOT C`: no row that satisfies the variable with this index.
    Of(u8),
}

enum Piece {
    Name(String),
    Number(usize),
    Sign(char),
}

/// How many times a quantifier repeats. A `max` of `None` is unbounded.
struct Bounds {
    min: usize,
    max: Option<usize>,
}

struct Parser<'a> {
    /// The remaining input, reversed so that the next piece can be popped.
    pieces: Vec<(Piece, &'a TokenWithSpan)>,
    variables: &'a mut Vec<String>,
}

/// Parses the clause, and appends the variables that it names to `variables`.
pub(super) fn parse(tokens: &[TokenWithSpan], variables: &mut Vec<String>) -> Result<(PatternExpr, Option<Absence>)> {
    // SQL's tokenizer joins signs such as `+?` and `?|`, which are two signs each in a pattern.
    let pieces = tokens.iter().flat_map(|token| {
        let pieces = match &token.token {
            Token::Word(word) => vec![Piece::Name(word.value.clone())],
            Token::Number(text, _) if let Ok(number) = text.parse() => vec![Piece::Number(number)],
            other => other.to_string().chars().map(Piece::Sign).collect(),
        };
        pieces.into_iter().map(move |piece| (piece, token))
    });
    let mut parser = Parser { pieces: pieces.rev().collect(), variables };
    parser.expect('(')?;
    let pattern = parser.alternatives(0)?;
    let absence = match () {
        () if parser.eat('$') => Some(Absence::OfAny),
        () if parser.is_at("not") => {
            parser.pieces.pop();
            Some(Absence::Of(parser.variable()?))
        }
        () => None,
    };
    if absence.is_some() && matches!(pattern, PatternExpr::Alternation(_)) {
        return Err(Error::invalid("put the alternatives before NOT or `$` in brackets, as in ((A | B) NOT C)"));
    }
    parser.expect(')')?;
    if parser.pieces.is_empty() { Ok((pattern, absence)) } else { Err(parser.error("the pattern has ended")) }
}

impl Parser<'_> {
    fn error(&self, problem: &str) -> Error {
        match self.pieces.last() {
            Some((_, token)) => {
                error_at(token, &format!("{problem}, and here is `{}`", excerpt(&token.to_string(), 40)))
            }
            None => Error::invalid(format!("{problem}, but it ends")),
        }
    }

    fn is_at(&self, word: &str) -> bool {
        matches!(self.pieces.last(), Some((Piece::Name(name), _)) if name.eq_ignore_ascii_case(word))
    }

    /// Consumes the sign if it comes next, and returns whether it did.
    fn eat(&mut self, sign: char) -> bool {
        self.pieces.pop_if(|(piece, _)| matches!(piece, Piece::Sign(found) if *found == sign)).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        let hint = if sign == ')' { " (NOT and `$` stand only at the very end)" } else { "" };
        if self.eat(sign) { Ok(()) } else { Err(self.error(&format!("`{sign}` is expected{hint}"))) }
    }

    fn number(&mut self) -> Option<usize> {
        let &(Piece::Number(number), _) = self.pieces.last()? else { return None };
        self.pieces.pop().map(|_| number)
    }

    fn variable(&mut self) -> Result<u8> {
        if self.is_at("permute") {
            return Err(Error::invalid("PERMUTE is not supported; write the orders out, as in (A B | B A)"));
        }
        let Some((Piece::Name(name), _)) = self.pieces.last().filter(|_| !self.is_at("not")) else {
            return Err(self.error("a variable or `(` is expected"));
        };
        let known = self.variables.iter().position(|known| known.eq_ignore_ascii_case(name));
        let index = known.unwrap_or(self.variables.len());
        if index == MAX_VARIABLES {
            return Err(Error::over_limit(format!("a pattern may have {MAX_VARIABLES} variables")));
        }
        self.variables.extend(known.is_none().then(|| name.clone()));
        self.pieces.pop();
        Ok(index as u8)
    }

    fn alternatives(&mut self, depth: usize) -> Result<PatternExpr> {
        if depth > MAX_NESTING {
            return Err(Error::over_limit(format!("a pattern's brackets may be {MAX_NESTING} deep")));
        }
        let mut alternatives = vec![self.concatenation(depth)?];
        while self.eat('|') {
            alternatives.push(self.concatenation(depth)?);
        }
        Ok(if alternatives.len() == 1 { alternatives.remove(0) } else { PatternExpr::Alternation(alternatives) })
    }

    fn concatenation(&mut self, depth: usize) -> Result<PatternExpr> {
        let mut parts = vec![self.quantified(depth)?];
        while matches!(self.pieces.last(), Some((Piece::Name(_) | Piece::Sign('('), _))) && !self.is_at("not") {
            parts.push(self.quantified(depth)?);
        }
        Ok(PatternExpr::Concat(parts))
    }

    fn quantified(&mut self, depth: usize) -> Result<PatternExpr> {
        let part = match self.eat('(') {
            true => self.alternatives(depth + 1).and_then(|part| self.expect(')').map(|()| part))?,
            false => PatternExpr::Row(self.variable()?),
        };
        let Bounds { min, max } = match () {
            () if self.eat('*') => Bounds { min: 0, max: None },
            () if self.eat('+') => Bounds { min: 1, max: None },
            () if self.eat('?') => Bounds { min: 0, max: Some(1) },
            () if self.eat('{') => self.bounds()?,
            () => return Ok(part),
        };
        Ok(PatternExpr::Repeat { part: part.into(), min, max, is_greedy: !self.eat('?') })
    }

    fn bounds(&mut self) -> Result<Bounds> {
        let min = self.number();
        let max = match self.eat(',') {
            true => self.number(),
            false => Some(min.ok_or_else(|| self.error("a count such as {3} or {2,5} is expected"))?),
        };
        self.expect('}')?;
        match (min.unwrap_or(0), max) {
            (min, Some(max)) if max < min.max(1) => Err(Error::invalid(format!("{{{min},{max}}} allows no row"))),
            (min, max) => Ok(Bounds { min, max }),
        }
    }
}
