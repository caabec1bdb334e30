//! A lexer for just enough of the syntax of SPARQL and Turtle to tell a real bracket from one in a string, an IRI or a
//! comment. It lets nesting be limited before a recursive parser sees the text. It never fails, and validates nothing.

/// A token of SPARQL or Turtle. White space and comments are skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    /// `(`, `[` or `{`.
    Open(u8),
    Close,
    /// A keyword, name, variable or number.
    Word(&'a str),
    /// What stands between the angle brackets.
    Iri(&'a str),
    /// A string with its quotes, or `None` if it is never closed.
    Text(Option<&'a str>),
    Symbol(u8),
}

/// Yields each token with its byte offset.
pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    /// Continues from another byte offset.
    pub fn seek(&mut self, offset: usize) {
        self.offset = offset;
    }

    /// The length of the token at the current offset: its first `from` bytes, and then all that `accept` takes. A
    /// backslash escapes any byte.
    fn scan_while(&self, from: usize, accept: impl Fn(&[u8]) -> bool) -> usize {
        let rest = &self.text.as_bytes()[self.offset..];
        let mut length = from;
        while length < rest.len() {
            match rest[length] {
                b'\\' => length += 2,
                _ if accept(&rest[length..]) => length += 1,
                _ => break,
            }
        }
        length.min(rest.len())
    }

    /// The token at the start of `rest`, and its length in bytes.
    fn token(&self, rest: &'a str) -> (Token<'a>, usize) {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_:?$%\\".contains(&byte);
        match rest.as_bytes()[0] {
            bracket @ (b'(' | b'[' | b'{') => (Token::Open(bracket), 1),
            b')' | b']' | b'}' => (Token::Close, 1),
            b'"' | b'\'' => {
                let quote = &rest[..if rest.starts_with("\"\"\"") || rest.starts_with("'''") { 3 } else { 1 }];
                let ends_line = |bytes: &[u8]| quote.len() == 1 && matches!(bytes[0], b'\n' | b'\r');
                let end =
                    self.scan_while(quote.len(), |bytes| !bytes.starts_with(quote.as_bytes()) && !ends_line(bytes));
                match rest[end..].starts_with(quote) {
                    true => (Token::Text(Some(&rest[..end + quote.len()])), end + quote.len()),
                    false => (Token::Text(None), end),
                }
            }
            b'<' => match rest[1..].find(|c: char| c <= ' ' || "<>\"{}|^`".contains(c)) {
                Some(length) if rest[1 + length..].starts_with('>') => (Token::Iri(&rest[1..=length]), length + 2),
                _ => (Token::Symbol(b'<'), 1),
            },
            byte if is_word(byte) => {
                let length = self.scan_while(0, |bytes| is_word(bytes[0]));
                (Token::Word(&rest[..length]), length)
            }
            symbol => (Token::Symbol(symbol), 1),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = (usize, Token<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let start = self.offset;
            let rest = &self.text[self.offset..];
            match rest.as_bytes().first()? {
                b'#' => self.offset += rest.find(['\n', '\r']).unwrap_or(rest.len()),
                byte if byte.is_ascii_whitespace() => self.offset += 1,
                _ => {
                    let (token, length) = self.token(rest);
                    self.offset += length;
                    return Some((start, token));
                }
            }
        }
    }
}
