//! SQL's `LIKE`.

use crate::engine::budget;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Exactly(char),
    One,
    Many,
}

pub(super) fn like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let mut characters = pattern.chars();
    let pieces = std::iter::from_fn(|| {
        Some(match characters.next()? {
            c if Some(c) == escape => Piece::Exactly(characters.next().unwrap_or(c)),
            '_' => Piece::One,
            '%' => Piece::Many,
            c => Piece::Exactly(c),
        })
    });
    let pieces: Vec<_> = pieces.collect();
    // Only the last `%` ever needs to take more: what stands before it has matched as early as it can.
    let mut rest = text;
    let mut next = 0;
    let mut last_many = None;
    let mut steps = 0_u8;
    while let Some(c) = rest.chars().next() {
        match (pieces.get(next), last_many) {
            (Some(Piece::Many), _) => (next, last_many) = (next + 1, Some((rest, next + 1))),
            (Some(piece), _) if [Piece::One, Piece::Exactly(c)].contains(piece) => {
                (rest, next) = (&rest[c.len_utf8()..], next + 1);
            }
            (_, Some((from, after))) => {
                (rest, next) = (&from[from.ceil_char_boundary(1)..], after);
                last_many = Some((rest, after));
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
