//! SQL's `LIKE`, in which `_` matches one character and `%` matches any number.
//!
//! The pattern is matched from left to right. On a mismatch, the last `%` takes one more character and matching resumes
//! after it. No earlier `%` ever needs to take more, since what follows it has matched as early as it can. So the time
//! is at worst the product of the two lengths, and never exponential.

use crate::engine::budget;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Exactly(char),
    One,
    Many,
}

/// Where matching last resumed after a `%`.
#[derive(Clone, Copy)]
struct Backtrack<'a> {
    /// The text that the `%` has not taken.
    rest: &'a str,
    /// The index of the piece after the `%`.
    next: usize,
}

fn pieces(pattern: &str, escape: Option<char>) -> Vec<Piece> {
    let mut characters = pattern.chars();
    let pieces = std::iter::from_fn(|| {
        Some(match characters.next()? {
            c if Some(c) == escape => Piece::Exactly(characters.next().unwrap_or(c)),
            '_' => Piece::One,
            '%' => Piece::Many,
            c => Piece::Exactly(c),
        })
    });
    pieces.collect()
}

/// The text before a pattern's first wildcard, and the text after its last. All that it matches starts with the one and
/// ends with the other. Without a wildcard, the first is the whole text and the second is empty.
pub fn like_affixes(pattern: &str, escape: Option<char>) -> [String; 2] {
    let pieces = pieces(pattern, escape);
    let character = |piece: &Piece| if let Piece::Exactly(c) = piece { Some(*c) } else { None };
    let mut runs = pieces.split(|piece| character(piece).is_none());
    [runs.next(), runs.next_back()].map(|run| run.into_iter().flatten().filter_map(character).collect())
}

pub(super) fn like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let pieces = pieces(pattern, escape);
    let mut rest = text;
    let mut next = 0;
    let mut backtrack: Option<Backtrack<'_>> = None;
    let mut steps = 0_u8;
    while let Some(c) = rest.chars().next() {
        match (pieces.get(next), backtrack) {
            (Some(Piece::Many), _) => {
                next += 1;
                backtrack = Some(Backtrack { rest, next });
            }
            (Some(piece), _) if [Piece::One, Piece::Exactly(c)].contains(piece) => {
                rest = &rest[c.len_utf8()..];
                next += 1;
            }
            (_, Some(point)) => {
                rest = &point.rest[point.rest.ceil_char_boundary(1)..];
                next = point.next;
                backtrack = Some(Backtrack { rest, next });
            }
            (_, None) => return false,
        }
        steps = steps.wrapping_add(1);
        if steps == 0 {
            budget::charge_bytes(256);
        }
    }
    pieces[next..].iter().all(|piece| *piece == Piece::Many)
}
