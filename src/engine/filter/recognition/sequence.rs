//! Parses the PATTERN clause, by recursive descent. It is a regular expression over variables, such as `(A B+ |
//! C{2,5})`, in which each variable matches one row.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::filter::tokens::at;
use crate::model::{Error, Result, excerpt};

/// A set of variables is stored as the bits of a `u64`.
const MAX_VARIABLES: usize = 64;
const MAX_NESTING: usize = 32;

/// A regular expression over variables.
#[derive(Debug, Clone)]
pub enum Sequence {
    /// One row that satisfies the variable with this index.
    Row(u8),
    All(Vec<Sequence>),
    /// Earlier alternatives are preferred to later ones.
    Any(Vec<Sequence>),
    Repeat {
        part: Box<Sequence>,
        least: usize,
        most: Option<usize>,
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

struct Parser<'a> {
    /// The remaining input, reversed so that the next piece can be popped.
    pieces: Vec<(Piece, &'a TokenWithSpan)>,
    variables: &'a mut Vec<String>,
}

/// Parses the clause, and appends the variables that it names to `variables`.
pub(super) fn parse(tokens: &[TokenWithSpan], variables: &mut Vec<String>) -> Result<(Sequence, Option<Absence>)> {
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
    let sequence = parser.alternatives(0)?;
    let absence = match () {
        () if parser.takes('$') => Some(Absence::OfAny),
        () if parser.is_at("not") => {
            parser.pieces.pop();
            Some(Absence::Of(parser.variable()?))
        }
        () => None,
    };
    if absence.is_some() && matches!(sequence, Sequence::Any(_)) {
        return Err(Error::invalid("put the alternatives before NOT or `$` in brackets, as in ((A | B) NOT C)"));
    }
    parser.expect(')')?;
    if parser.pieces.is_empty() { Ok((sequence, absence)) } else { Err(parser.refuse("the pattern has ended")) }
}

impl Parser<'_> {
    fn refuse(&self, problem: &str) -> Error {
        match self.pieces.last() {
            Some((_, token)) => at(token, &format!("{problem}, and here is `{}`", excerpt(&token.to_string(), 40))),
            None => Error::invalid(format!("{problem}, but it ends")),
        }
    }

    fn is_at(&self, word: &str) -> bool {
        matches!(self.pieces.last(), Some((Piece::Name(name), _)) if name.eq_ignore_ascii_case(word))
    }

    /// Consumes the sign if it comes next, and returns whether it did.
    fn takes(&mut self, sign: char) -> bool {
        self.pieces.pop_if(|(piece, _)| matches!(piece, Piece::Sign(found) if *found == sign)).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        let hint = if sign == ')' { " (NOT and `$` stand only at the very end)" } else { "" };
        if self.takes(sign) { Ok(()) } else { Err(self.refuse(&format!("`{sign}` is expected{hint}"))) }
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
            return Err(self.refuse("a variable or `(` is expected"));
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

    fn alternatives(&mut self, depth: usize) -> Result<Sequence> {
        if depth > MAX_NESTING {
            return Err(Error::over_limit(format!("a pattern's brackets may be {MAX_NESTING} deep")));
        }
        let mut alternatives = vec![self.concatenation(depth)?];
        while self.takes('|') {
            alternatives.push(self.concatenation(depth)?);
        }
        Ok(if alternatives.len() == 1 { alternatives.remove(0) } else { Sequence::Any(alternatives) })
    }

    fn concatenation(&mut self, depth: usize) -> Result<Sequence> {
        let mut parts = vec![self.quantified(depth)?];
        while matches!(self.pieces.last(), Some((Piece::Name(_) | Piece::Sign('('), _))) && !self.is_at("not") {
            parts.push(self.quantified(depth)?);
        }
        Ok(Sequence::All(parts))
    }

    fn quantified(&mut self, depth: usize) -> Result<Sequence> {
        let part = match self.takes('(') {
            true => self.alternatives(depth + 1).and_then(|part| self.expect(')').map(|()| part))?,
            false => Sequence::Row(self.variable()?),
        };
        let (least, most) = match () {
            () if self.takes('*') => (0, None),
            () if self.takes('+') => (1, None),
            () if self.takes('?') => (0, Some(1)),
            () if self.takes('{') => self.bounds()?,
            () => return Ok(part),
        };
        Ok(Sequence::Repeat { part: part.into(), least, most, is_greedy: !self.takes('?') })
    }

    fn bounds(&mut self) -> Result<(usize, Option<usize>)> {
        let least = self.number();
        let most = match self.takes(',') {
            true => self.number(),
            false => Some(least.ok_or_else(|| self.refuse("a count such as {3} or {2,5} is expected"))?),
        };
        self.expect('}')?;
        match (least.unwrap_or(0), most) {
            (least, Some(most)) if most < least.max(1) => {
                Err(Error::invalid(format!("{{{least},{most}}} allows no row")))
            }
            bounds => Ok(bounds),
        }
    }
}
