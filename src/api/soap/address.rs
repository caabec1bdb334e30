//! Reading endpoint references, and finding the registry entry that an address names.
//!
//! An entry has its REST URL, such as `/v1/data-sources/cars`. If it takes SOAP requests, it also has an address such
//! as `/soap/data-sources/cars`. Either one names it.

use percent_encoding::percent_decode_str;
use url::Url;

use super::element::Element;
use crate::api::loopback::is_loopback;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::soap::check_parameters;
use crate::engine::routing::Snapshot;
use crate::model::{EndpointReference, Error, ErrorKind, Id, Kind, Result, excerpt, nearest};

const ADDRESSABLE_KINDS: [Kind; 6] =
    [Kind::Publisher, Kind::Source, Kind::Subscriber, Kind::Consumer, Kind::Subscription, Kind::Vocabulary];
const MAX_PARAMETERS: usize = 64;

/// Reads the kind and the id from the end of an address. It ignores the host, so the entry may be another gateway's.
pub fn parse_entry_address(address: &str) -> Option<(Kind, Id)> {
    let mut segments = address.split(['?', '#']).next()?.trim_end_matches('/').rsplit('/');
    let id = segments.next()?;
    let collection = segments.next()?;
    let api_prefix = segments.next()?;
    let kind = ADDRESSABLE_KINDS.into_iter().find(|kind| kind.path().rsplit('/').next() == Some(collection))?;
    matches!(api_prefix, "v1" | "admin" | "soap").then_some((kind, id.parse().ok()?))
}

/// The entry that a request is posted to. Returns `None` for `/soap`, which is the gateway as a whole.
pub fn entry_at_path(path: &str) -> Result<Option<(Kind, Id)>> {
    match parse_entry_address(path) {
        None if path.trim_end_matches('/') != "/soap" => {
            Err(Error::new(ErrorKind::NotFound, format!("nothing takes SOAP requests at {}", excerpt(path, 200))))
        }
        entry => Ok(entry),
    }
}

/// Like [`parse_entry_address`], but it refuses an address under this gateway's URL that names no entry. Such an
/// address is a mistake, and must not be taken for someone else's.
pub fn intended_entry(address: &str, public_url: &str) -> Result<Option<(Kind, Id)>> {
    let path = address.strip_prefix(public_url).unwrap_or_default().trim_end_matches('/');
    match parse_entry_address(address) {
        None if path.starts_with("/soap/") || path.starts_with("/v1/") => {
            Err(Error::new(ErrorKind::NotFound, format!("`{}` is the address of no entry", excerpt(address, 200))))
        }
        entry => Ok(entry),
    }
}

/// Refuses an address that names no entry, yet seems meant for one of this gateway's sources. Taking it for someone
/// else's would publish the event without that source's label and constraint.
pub fn check_not_a_misspelt_source(address: &str, public_url: &str, snapshot: &Snapshot) -> Result<()> {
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
    let nearest_source =
        named.and_then(|name| nearest(name, snapshot.sources.iter().map(|entry| entry.meta.id.as_str())));
    let hint = match nearest_source {
        Some(id) => format!("; did you mean {public_url}/soap/data-sources/{id}?"),
        None if is_ours && collection.is_some() => String::new(),
        None => return Ok(()),
    };
    let detail = format!("`{}` is the address of no data source of the caller's{hint}", excerpt(address, 200));
    Err(Error::new(ErrorKind::NotFound, detail))
}

/// Compares hosts and ports. It ignores the scheme, and treats all names of the loopback as one.
fn is_same_server(one: &Url, other: &Url) -> bool {
    one.port() == other.port() && (one.host() == other.host() || (is_loopback(one) && is_loopback(other)))
}

/// The address of an endpoint reference: its `wsa:Address`, or else its own text.
pub fn address(reference: Element<'_>) -> Result<String> {
    let address = reference.child("Address").map_or_else(|| reference.own_text(), Element::own_text);
    if address.is_empty() { Err(reference.invalid("it lacks a `wsa:Address`")) } else { Ok(address) }
}

/// Reads a whole endpoint reference, with its reference parameters.
pub fn endpoint(reference: Element<'_>) -> Result<EndpointReference> {
    let holders = reference.children().filter(|it| matches!(it.name(), "ReferenceParameters" | "ReferenceProperties"));
    let parameters: Vec<_> = holders.flat_map(Element::children).take(MAX_PARAMETERS + 1).collect();
    if parameters.len() > MAX_PARAMETERS {
        return Err(reference.invalid(format!("it may have {MAX_PARAMETERS} reference parameters")));
    }
    let parameters: Vec<_> = parameters.into_iter().map(|parameter| standalone_xml(parameter.0)).collect();
    check_parameters(&parameters).map_err(|error| reference.invalid(error))?;
    Ok(EndpointReference { address: address(reference)?, parameters })
}

/// The id of the entry that a reference names, by an address or by the bare id. The entry must be of `kind`.
pub fn id_of(kind: Kind, reference: Element<'_>) -> Result<Id> {
    let address = address(reference)?;
    match parse_entry_address(&address) {
        Some((found, id)) if found == kind => Some(id),
        Some(_) => None,
        None => address.parse().ok(),
    }
    .ok_or_else(|| reference.invalid(format!("`{}` is not the address of a {kind}", excerpt(&address, 200))))
}
