//! From addresses to entries. An entry has its REST URL and, if it takes SOAP requests, an address below `/soap`.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::part::Part;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::soap::check_parameters;
use crate::engine::routing::Snapshot;
use crate::model::{EndpointReference, Error, ErrorKind, Id, Kind, Result, excerpt, nearest};

const KINDS: [Kind; 6] =
    [Kind::Publisher, Kind::Source, Kind::Subscriber, Kind::Consumer, Kind::Subscription, Kind::Vocabulary];
const MAX_PARAMETERS: usize = 64;

/// By its path alone, whichever gateway it is of.
pub fn entry_in(address: &str) -> Option<(Kind, Id)> {
    let mut segments = address.split(['?', '#']).next()?.trim_end_matches('/').rsplit('/');
    let id = segments.next()?;
    let collection = segments.next()?;
    let door = segments.next()?;
    let kind = KINDS.into_iter().find(|kind| kind.path().rsplit('/').next() == Some(collection))?;
    matches!(door, "v1" | "admin" | "soap").then_some((kind, id.parse().ok()?))
}

/// The entry that a request is posted to, if it is not the gateway as a whole.
pub fn of_path(path: &str) -> Result<Option<(Kind, Id)>> {
    match entry_in(path) {
        None if path.trim_end_matches('/') != "/soap" => {
            Err(Error::new(ErrorKind::NotFound, format!("nothing takes SOAP requests at {}", excerpt(path, 200))))
        }
        entry => Ok(entry),
    }
}

/// As [`entry_in`]. An address that is meant for one of this gateway's entries, and names none, is not taken for a stranger's.
pub fn intended(address: &str, public_url: &str) -> Result<Option<(Kind, Id)>> {
    let path = address.strip_prefix(public_url).unwrap_or_default().trim_end_matches('/');
    match entry_in(address) {
        None if path.starts_with("/soap/") || path.starts_with("/v1/") => {
            Err(Error::new(ErrorKind::NotFound, format!("`{}` is the address of no entry", excerpt(address, 200))))
        }
        entry => Ok(entry),
    }
}

/// Refuses an address that names no entry, yet seems meant for one of this gateway's sources. Taking it for a stranger's
/// would leave out that source's label and constraint.
pub fn check_foreign(address: &str, public_url: &str, snapshot: &Snapshot) -> Result<()> {
    let url = Url::parse(address).ok();
    let is_ours = url.as_ref().zip(Url::parse(public_url).ok()).is_some_and(|(url, ours)| is_same_server(url, &ours));
    let path = url.as_ref().filter(|url| url.has_host()).map_or(address, Url::path);
    let path = percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).take(32).collect();
    let collection = segments
        .iter()
        .position(|segment| segment.eq_ignore_ascii_case("sources") || nearest(segment, ["data-sources"]).is_some());
    let named = match collection {
        Some(index) => segments.get(index + 1),
        None => segments.last().filter(|_| is_ours || url.is_none()),
    };
    let meant = named.and_then(|name| nearest(name, snapshot.sources.iter().map(|entry| entry.meta.id.as_str())));
    let hint = match meant {
        Some(id) => format!("; did you mean {public_url}/soap/data-sources/{id}?"),
        None if is_ours && collection.is_some() => String::new(),
        None => return Ok(()),
    };
    let detail = format!("`{}` is the address of no data source of the caller's{hint}", excerpt(address, 200));
    Err(Error::new(ErrorKind::NotFound, detail))
}

/// Whatever their schemes, and whichever name of the loopback they use.
fn is_same_server(one: &Url, other: &Url) -> bool {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    one.port() == other.port() && (one.host() == other.host() || (is_loopback(one) && is_loopback(other)))
}

/// That of an endpoint reference, which may also be just its text.
pub fn address(reference: Part<'_>) -> Result<String> {
    let address = reference.child("Address").map_or_else(|| reference.own_text(), Part::own_text);
    if address.is_empty() { Err(reference.refusal("it lacks a `wsa:Address`")) } else { Ok(address) }
}

pub fn endpoint(reference: Part<'_>) -> Result<EndpointReference> {
    let holders = reference.children().filter(|it| matches!(it.name(), "ReferenceParameters" | "ReferenceProperties"));
    let parameters: Vec<_> = holders.flat_map(Part::children).take(MAX_PARAMETERS + 1).collect();
    if parameters.len() > MAX_PARAMETERS {
        return Err(reference.refusal(format!("it may have {MAX_PARAMETERS} reference parameters")));
    }
    let parameters: Vec<_> = parameters.into_iter().map(|parameter| standalone_xml(parameter.0)).collect();
    check_parameters(&parameters).map_err(|error| reference.refusal(error))?;
    Ok(EndpointReference { address: address(reference)?, parameters })
}

/// The entry of one kind that a reference names, by an address or by its id.
pub fn id_of(kind: Kind, reference: Part<'_>) -> Result<Id> {
    let address = address(reference)?;
    match entry_in(&address) {
        Some((found, id)) if found == kind => Some(id),
        Some(_) => None,
        None => address.parse().ok(),
    }
    .ok_or_else(|| reference.refusal(format!("`{}` is not the address of a {kind}", excerpt(&address, 200))))
}
