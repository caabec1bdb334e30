//! A state machine that follows CSV quoting byte by byte. It reads quotes as the `csv` crate does, which does not
//! expose its state.

/// The role of one byte in a table.
#[derive(PartialEq)]
pub enum CsvByte {
    /// Part of a cell's text.
    Text,
    Quote,
    CellEnd,
    RowEnd,
}

/// Where the scan is, relative to cells and quotes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum QuoteState {
    #[default]
    AtCellStart,
    Unquoted,
    Quoted,
    /// The last byte was a quote inside a quoted cell. It closes the cell, unless another quote follows.
    AfterQuote,
}

impl QuoteState {
    /// Moves past one byte, and returns its role.
    pub fn advance(&mut self, byte: u8, delimiters: &[u8]) -> CsvByte {
        let (next, kind) = match (*self, byte) {
            (Self::Quoted, b'"') => (Self::AfterQuote, CsvByte::Quote),
            (Self::Quoted, _) | (Self::AfterQuote, b'"') => (Self::Quoted, CsvByte::Text),
            (Self::AtCellStart, b'"') => (Self::Quoted, CsvByte::Quote),
            (_, b'\r' | b'\n') => (Self::AtCellStart, CsvByte::RowEnd),
            _ if delimiters.contains(&byte) => (Self::AtCellStart, CsvByte::CellEnd),
            _ => (Self::Unquoted, CsvByte::Text),
        };
        *self = next;
        kind
    }
}
