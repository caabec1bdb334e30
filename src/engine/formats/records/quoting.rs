//! Follows quotes through a table byte by byte, as the `csv` crate reads them but does not tell.

/// What a byte is.
#[derive(PartialEq)]
pub enum CsvByte {
    /// Part of a cell's text.
    Text,
    Quote,
    CellEnd,
    RowEnd,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum QuoteState {
    #[default]
    AtCellStart,
    Unquoted,
    Quoted,
    /// The quote before has closed the cell, unless another follows.
    AfterQuote,
}

impl QuoteState {
    pub fn advance(&mut self, byte: u8, delimiters: &[u8]) -> CsvByte {
        let mark;
        (*self, mark) = match (*self, byte) {
            (Self::Quoted, b'"') => (Self::AfterQuote, CsvByte::Quote),
            (Self::Quoted, _) | (Self::AfterQuote, b'"') => (Self::Quoted, CsvByte::Text),
            (Self::AtCellStart, b'"') => (Self::Quoted, CsvByte::Quote),
            (_, b'\r' | b'\n') => (Self::AtCellStart, CsvByte::RowEnd),
            _ if delimiters.contains(&byte) => (Self::AtCellStart, CsvByte::CellEnd),
            _ => (Self::Unquoted, CsvByte::Text),
        };
        mark
    }
}
