//! The extractors that handlers take as arguments: the caller, path parameters, the query string and preconditions.

use std::str::FromStr;

use axum::Extension;
use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::header::{HeaderName, IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use indexmap::IndexMap;

use crate::broker::registry::{ListRequest, Precondition, Target, Versions};
use crate::engine::access::Principal;
use crate::model::{Error, Id, Position, Result, excerpt};

const DEFAULT_PAGE_SIZE: usize = 100;
pub const MAX_PAGE_SIZE: usize = 1000;

/// The authenticated caller, whom the guard has put in the request.
pub type Caller = Extension<Principal>;
/// The query string, which the guard has parsed and checked.
pub type Query = Extension<QueryParameters>;

/// SPARQL clients name the format of the result in all of these, and may give each twice: by name and by media type.
pub const SPARQL_FORMAT_PARAMETERS: [&str; 3] = ["format", "output", "results"];

/// The decoded parameters of a query string or a form, in their order.
#[derive(Clone, Default)]
pub struct QueryParameters(IndexMap<String, String>);

impl FromIterator<(String, String)> for QueryParameters {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl QueryParameters {
    /// Parses a query string. It refuses a parameter that is given twice, or is not UTF-8.
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let mut parameters = IndexMap::new();
        for (name, value) in form_urlencoded::parse(encoded) {
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(Error::unreadable(format!(
                    "the parameter `{}` is not percent-encoded UTF-8",
                    excerpt(&name, 60)
                )));
            }
            if parameters.insert(name.to_string(), value.into_owned()).is_some()
                && !SPARQL_FORMAT_PARAMETERS.contains(&&*name)
            {
                return Err(Error::invalid(format!("the parameter `{}` is given twice", excerpt(&name, 60))));
            }
        }
        Ok(Self(parameters))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Reads an optional parameter with `parse`. An error names the parameter.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.0.get(name).map(|text| parse(text)).transpose().map_err(|error| error.in_field(name))
    }

    /// Reads an optional parameter with its type's `FromStr`.
    pub fn get<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Reads `true` or `false`. A parameter that is absent is false.
    pub fn flag(&self, name: &str) -> Result<bool> {
        let flag = self.read(name, |text| {
            text.to_ascii_lowercase().parse().map_err(|_| Error::invalid("give `true` or `false`"))
        })?;
        Ok(flag.unwrap_or(false))
    }

    /// The page size, from `limit`.
    pub fn limit(&self) -> Result<usize> {
        self.limit_or(None)
    }

    /// The page size, from `limit`, or else the one that the body has `stated`.
    pub fn limit_or(&self, stated: Option<usize>) -> Result<usize> {
        let limit = self.text("limit").map(|text| text.parse().unwrap_or(0)).or(stated).unwrap_or(DEFAULT_PAGE_SIZE);
        (1..=MAX_PAGE_SIZE)
            .contains(&limit)
            .then_some(limit)
            .ok_or_else(|| Error::invalid(format!("`limit`: give a whole number from 1 to {MAX_PAGE_SIZE}")))
    }

    /// Where a page starts: the `next` of the page before.
    pub fn cursor<T: FromStr>(&self) -> Result<Option<T>> {
        self.read("cursor", |text| text.parse().map_err(|_| Error::invalid("give the `next` of the page before")))
    }

    /// The paging and search parameters that all lists of entries take.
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

/// Reads the entity tags of `If-Match` or `If-None-Match`.
fn versions(headers: &HeaderMap, name: &HeaderName) -> Option<Versions> {
    versions_in(headers.get_all(name).iter().map(|value| value.to_str().unwrap_or("?")))
}

/// Reads lists of entity tags.
pub fn versions_in<'a>(lists: impl IntoIterator<Item = &'a str>) -> Option<Versions> {
    let mut listed = Vec::new();
    for tag in lists.into_iter().flat_map(|list| list.split(',')).map(str::trim) {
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

/// Reads the conditions that a write puts on the entry's version.
pub fn precondition(headers: &HeaderMap) -> Precondition {
    Precondition { if_match: versions(headers, &IF_MATCH), if_none_match: versions(headers, &IF_NONE_MATCH) }
}

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        path(parts, state).await?.first().map_or("", String::as_str).parse()
    }
}

/// Extracts the last parameter of the path. An [`Id`] argument extracts the first.
pub struct LastPathParameter(pub String);

impl<S: Send + Sync> FromRequestParts<S> for LastPathParameter {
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
        let cascade = parts.extensions.get::<QueryParameters>().map_or(Ok(false), |query| query.flag("cascade"))?;
        Ok(Self { id: Id::from_request_parts(parts, state).await?, precondition, cascade })
    }
}
