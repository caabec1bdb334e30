//! The one error type that crosses module boundaries.
//!
//! An [`Error`] is written for the caller: its detail names what is at fault and, where possible, how to fix it. The
//! exception is [`ErrorKind::Internal`], whose detail goes only to the log.

use std::fmt::Display;

use arcstr::ArcStr;

use super::Label;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. REST chooses its status by this, and SOAP its fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The bytes do not parse.
    Unreadable,
    Unauthenticated,
    Forbidden,
    NotFound,
    NotAcceptable,
    Conflict,
    PreconditionFailed,
    OverLimit,
    UnsupportedMedia,
    /// Readable, but wrong.
    Invalid,
    /// The command line is wrong. No gateway answers with it.
    Usage,
    /// Worth trying again after this many seconds.
    OverQuota(u32),
    /// Worth trying again later.
    Unavailable,
    Internal,
}

/// Singles out a failure that some caller handles specially. Callers test this, and never the detail's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCode {
    /// A batch has more events than `--max-batch-events` allows.
    TooManyEvents,
    /// A change is refused for what it would do to other entries, and would go ahead with `cascade`.
    NeedsCascade,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub kind: ErrorKind,
    pub detail: String,
    /// The label of whatever the detail quotes. The audit log keeps it with the refusal.
    pub label: Label,
    pub code: Option<ErrorCode>,
    /// The path of the request's field that is at fault. Set it with [`Self::in_field`].
    pub field: Option<ArcStr>,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl Display) -> Self {
        Self { kind, detail: detail.to_string(), label: Label::default(), code: None, field: None }
    }

    pub fn with_code(self, code: ErrorCode) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn unreadable(detail: impl Display) -> Self {
        Self::new(ErrorKind::Unreadable, detail)
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, detail)
    }

    pub fn usage(detail: impl Display) -> Self {
        Self::new(ErrorKind::Usage, detail)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(ErrorKind::Forbidden, detail)
    }

    pub fn conflict(detail: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, detail)
    }

    pub fn over_limit(detail: impl Display) -> Self {
        Self::new(ErrorKind::OverLimit, detail)
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, detail)
    }

    pub fn internal(detail: impl Display) -> Self {
        Self::new(ErrorKind::Internal, detail)
    }

    /// The detail as a status or a list shows it, which leaves out the cause of an internal error.
    pub fn detail_for_caller(&self) -> &str {
        if self.kind == ErrorKind::Internal { "the gateway failed; its log has the cause" } else { &self.detail }
    }

    /// Says which field or document the error was found in.
    pub fn within(self, place: impl Display) -> Self {
        Self { detail: format!("{place}: {}", self.detail), field: None, ..self }
    }

    /// Blames a field of a body that was itself readable.
    pub fn in_field(mut self, field: &str) -> Self {
        if self.kind == ErrorKind::Unreadable {
            self.kind = ErrorKind::Invalid;
        }
        Self { field: Some(field.into()), ..self.within(format_args!("`{field}`")) }
    }

    /// Whether the error was last [attributed](Self::in_field) to `field`, or to a part of it.
    pub fn is_in_field(&self, field: &str) -> bool {
        let rest = self.field.as_ref().and_then(|path| path.strip_prefix(field));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Rewrites the detail's advice to use `?cascade=true`, for an interface that calls that option `spelling`.
    pub fn with_cascade_spelled(self, spelling: &str) -> Self {
        match self.code {
            Some(ErrorCode::NeedsCascade) => Self { detail: self.detail.replace("?cascade=true", spelling), ..self },
            _ => self,
        }
    }

    /// Replaces the detail's advice to use `?cascade=true`, for an operation that has no such option.
    pub fn without_cascade(self, advice: &str) -> Self {
        match self.detail.split_once("with ?cascade=true").filter(|_| self.code == Some(ErrorCode::NeedsCascade)) {
            Some((cause, _)) => Self { detail: [cause, advice].concat(), code: None, ..self },
            None => self,
        }
    }
}

/// The start of a user's text, short enough to quote in a message.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Names the first few items, and counts the rest.
pub fn listing<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(10).map(|item| format!("`{item}`")).collect();
    match items.count() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// "line 3, column 14" for a byte offset into `text`.
pub fn line_and_column(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = before.matches('\n').count() + 1;
    format!("line {line}, column {}", before[line_start..].chars().count() + 1)
}

pub fn too_deep(text: &str, offset: usize, nesting: usize) -> Error {
    let place = line_and_column(text, offset);
    Error::over_limit(format!("{place}: the nesting is deeper than the limit of {nesting} (--max-nesting)"))
}

/// The known name that `name` may be a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = excerpt(name, 60).to_lowercase();
    let distances =
        known.into_iter().map(|other| (strsim::damerau_levenshtein(&name, &excerpt(other, 60).to_lowercase()), other));
    distances.filter(|(distance, other)| *distance <= (other.len() + 1) / 3).min().map(|(_, other)| other)
}

/// What to tell someone who gave a name that is not among `known`.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match (nearest(name, known.clone()), listing(known)) {
        (Some(nearest), _) => format!("did you mean `{nearest}`?"),
        (None, names) if names.is_empty() => "there are none".to_owned(),
        (None, names) => format!("there are {names}"),
    }
}
