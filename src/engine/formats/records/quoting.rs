//! Follows quotes through a table byte by byte, as the `csv` crate reads them but does not tell.

/// What a byte is.
#[derive(PartialEq)]
pub enum Mark {
    /// Part of a cell's text.
    Text,
    Quote,
    CellEnd,
    RowEnd,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Quoting {
    #[default]
    AtCellStart,
    Unquoted,
    Quoted,
    /// The quote before has closed the cell, unless another follows.
    AfterQuote,
}

impl Quoting {
    pub fn pass(&mut self, byte: u8, delimiters: &[u8]) -> Mark {
        let mark;
        (*self, mark) = match (*self, byte) {
            (Self::Quoted, b'"') => (Self::AfterQuote, Mark::Quote),
            (Self::Quoted, _) | (Self::AfterQuote, b'"') => (Self::Quoted, Mark::Text),
            (Self::AtCellStart, b'"') => (Self::Quoted, Mark::Quote),
            (_, b'\r' | b'\n') => (Self::AtCellStart, Mark::RowEnd),
            _ if delimiters.contains(&byte) => (Self::AtCellStart, Mark::CellEnd),
            _ => (Self::Unquoted, Mark::Text),
        };
        mark
    }
}
