//! Reading a request's caller, path, query string and conditions.

use std::str::FromStr;

use axum::Extension;
use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HeaderName, IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use indexmap::IndexMap;

use crate::broker::registry::{ListRequest, Precondition, Target, Versions};
use crate::engine::access::Principal;
use crate::model::{Error, Id, Position, Result, excerpt, suggestion};

const USUAL_PAGE: usize = 100;
pub const LARGEST_PAGE: usize = 1000;

/// Put there by the gate.
pub type Caller = Extension<Principal>;
pub type Query = Extension<Parameters>;

#[derive(Clone, Default)]
pub struct Parameters(IndexMap<String, String>);

impl FromIterator<(String, String)> for Parameters {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Parameters {
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let mut parameters = IndexMap::new();
        for (name, value) in form_urlencoded::parse(encoded) {
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(Error::unreadable(format!(
                    "the parameter `{}` is not percent-encoded UTF-8",
                    excerpt(&name, 60)
                )));
            }
            if parameters.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(Error::invalid(format!("the parameter `{}` is given twice", excerpt(&name, 60))));
            }
        }
        Ok(Self(parameters))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.0.get(name).map(|text| parse(text)).transpose().map_err(|error| error.in_field(name))
    }

    pub fn get<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        let flag = self.read(name, |text| {
            text.to_ascii_lowercase().parse().map_err(|_| Error::invalid("give `true` or `false`"))
        })?;
        Ok(flag.unwrap_or(false))
    }

    /// The length of a page.
    pub fn limit(&self) -> Result<usize> {
        self.limit_or(None)
    }

    /// As [`Self::limit`], where the body may state one too.
    pub fn limit_or(&self, stated: Option<usize>) -> Result<usize> {
        let limit = self.text("limit").map(|text| text.parse().unwrap_or(0)).or(stated).unwrap_or(USUAL_PAGE);
        (1..=LARGEST_PAGE)
            .contains(&limit)
            .then_some(limit)
            .ok_or_else(|| Error::invalid(format!("`limit`: give a whole number from 1 to {LARGEST_PAGE}")))
    }

    pub fn cursor<T: FromStr>(&self) -> Result<Option<T>> {
        self.read("cursor", |text| text.parse().map_err(|_| Error::invalid("give the `next` of the page before")))
    }

    pub fn listing(&self) -> Result<ListRequest> {
        Ok(ListRequest {
            after: self.cursor()?,
            owner: self.get("owner")?,
            search: self.text("search").map(str::to_owned),
            limit: self.limit()?,
            with_total: self.flag("count")?,
        })
    }
}

/// Refuses a name, with the nearest that is known.
pub fn unknown_name(what: &str, name: &str, known: &[&str]) -> Error {
    let name = excerpt(name, 60);
    let hint = suggestion(&name, known.iter().copied());
    Error::invalid(format!("the {what} `{name}` is unknown; {hint}"))
}

/// The scheme of the `Authorization` header, in lower case, and what follows it.
pub fn authorization(headers: &HeaderMap) -> Option<(String, &str)> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    Some((scheme.to_ascii_lowercase(), value.trim()))
}

fn versions(headers: &HeaderMap, name: &HeaderName) -> Option<Versions> {
    let mut listed = Vec::new();
    for tag in headers.get_all(name).iter().flat_map(|value| value.to_str().unwrap_or("?").split(',')).map(str::trim) {
        if tag == "*" {
            return Some(Versions::Any);
        }
        // A proxy that compresses a response marks its tag as weak.
        let text = tag.trim_start_matches("W/").trim_matches('"');
        // A tag that the gateway never gave matches no version.
        listed.push(Position(text.parse().unwrap_or(-1)));
    }
    (!listed.is_empty()).then_some(Versions::Listed(listed))
}

pub fn precondition(headers: &HeaderMap) -> Precondition {
    Precondition { if_match: versions(headers, &IF_MATCH), if_none_match: versions(headers, &IF_NONE_MATCH) }
}

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        path(parts, state).await?.first().map_or("", String::as_str).parse()
    }
}

/// The last of a path's parameters.
pub struct Last(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Last {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Ok(Self(path(parts, state).await?.pop().unwrap_or_default()))
    }
}

async fn path<S: Send + Sync>(parts: &mut Parts, state: &S) -> Result<Vec<String>> {
    let path = Path::<Vec<String>>::from_request_parts(parts, state).await;
    Ok(path.map_err(|_| Error::invalid("the path is not percent-encoded UTF-8"))?.0)
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let precondition = precondition(&parts.headers);
        let cascade = parts.extensions.get::<Parameters>().map_or(Ok(false), |query| query.flag("cascade"))?;
        Ok(Self { id: Id::from_request_parts(parts, state).await?, precondition, cascade })
    }
}
