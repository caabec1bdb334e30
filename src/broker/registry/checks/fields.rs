//! Validation of the fields that several kinds of entry or request have.

use std::time::Duration;

use serde_json::Value;

use crate::engine::access::{Policy, Principal, validate_names};
use crate::engine::scalar::Place;
use crate::model::{Claims, DeliveryOptions, Error, Json, Kind, Lookup, Period, Result, Timestamp, now, parse_expiry};

const MAX_BUNDLE_DELAY: Duration = Duration::from_secs(24 * 3600);
const MAX_LOOKUP_FIELDS: usize = 100;

/// Validates a place, such as a GeoJSON geometry, and returns it as it is stored. An error blames `field`.
pub fn validate_place(field: &str, given: Option<&Value>) -> Result<Option<Json>> {
    given
        .map(|value| Place::parse_strict(value).map(|_| Json::new(value)))
        .transpose()
        .map_err(|error| error.in_field(field))
}

/// Parses `expires`. A time in the past is refused, unless it is the `current` one that the entry has already.
pub fn validate_expiry(text: Option<&str>, current: Option<Timestamp>) -> Result<Option<Timestamp>> {
    let now = now();
    match text.map(|text| parse_expiry(text, now)).transpose().map_err(|error| error.in_field("expires"))? {
        Some(end) if end <= now && Some(end) != current => {
            Err(Error::invalid(format!("{end} is past; the time is {now}")).in_field("expires"))
        }
        end => Ok(end),
    }
}

/// Validates the claims that cap what leaves for a peer or over a connection. The caller must have all of them.
pub fn validate_granted_claims(stated: &Claims, kind: Kind, caller: &Principal, policy: &Policy) -> Result<Claims> {
    let claims = Claims {
        clearance: policy.optional_level(stated.clearance.as_deref()).map_err(|error| error.in_field("clearance"))?,
        affiliations: validate_names(&stated.affiliations).map_err(|error| error.in_field("affiliations"))?,
        compartments: validate_names(&stated.compartments).map_err(|error| error.in_field("compartments"))?,
        roles: Vec::new(),
    };
    match policy.holds_all(caller.claims(), &claims) {
        true => Ok(claims),
        false => Err(Error::forbidden(format!(
            "nobody gives a {kind} a `clearance`, `affiliations` or `compartments` that they lack"
        ))),
    }
}

/// Checks the `delivery` of a consumer or of a link to a peer.
pub fn check_delivery_options(options: &DeliveryOptions, has_endpoint: bool) -> Result<()> {
    let DeliveryOptions { bundle, gzip, rate, backlog, concurrency, max_attempts, .. } = options;
    let delay = bundle.and_then(|bundle| bundle.delay).map(Period::length).transpose()?;
    let rates = rate.map(|rate| [rate.requests_per_second, rate.bytes_per_second]).unwrap_or_default();
    Err(Error::invalid(match bundle {
        _ if !has_endpoint && (bundle.is_some() || *gzip || rate.is_some()) => {
            "`bundle`, `gzip` and `rate` need an `endpoint`; a pull has `max`, and takes `Accept-Encoding: gzip`"
        }
        _ if !has_endpoint && (concurrency.is_some() || max_attempts.is_some()) => {
            "`concurrency` and `max_attempts` need an `endpoint`; any number of callers may pull at once"
        }
        _ if concurrency.is_some_and(|it| !(1..=DeliveryOptions::MAX_CONCURRENCY).contains(&it)) => {
            "`concurrency` must be from 1 to 256"
        }
        _ if *max_attempts == Some(0) => "`max_attempts` must be at least 1",
        Some(bundle) if !(1..=1000).contains(&bundle.count) => "`bundle.count` must be from 1 to 1000",
        Some(bundle) if !(1..=1 << 20).contains(&bundle.bytes) => "`bundle.bytes` must be from 1 to 1048576",
        _ if delay.is_some_and(|delay| delay > MAX_BUNDLE_DELAY) => "`bundle.delay` may be at most P1D",
        _ if rate.is_some() && rates == [None; 2] => "`rate` needs `requests_per_second` or `bytes_per_second`",
        _ if rates.into_iter().flatten().any(|rate| rate < 0.00001) => "a `rate` must be at least 0.00001",
        _ if backlog.is_some_and(|bound| bound.limit == 0) => "`backlog.limit` must be at least 1",
        _ => return Ok(()),
    }))
}

/// Checks a search for vocabularies, whether it is made once or as a standing query.
pub fn validate_lookup(Lookup { name, fields, min_score }: &Lookup) -> Result<()> {
    if !name.iter().chain(fields).any(|text| text.contains(char::is_alphanumeric)) {
        return Err(Error::invalid("give a `name`, some `fields`, or both"));
    }
    if fields.len() > MAX_LOOKUP_FIELDS {
        return Err(Error::over_limit(format!("a lookup takes up to {MAX_LOOKUP_FIELDS}")).in_field("fields"));
    }
    match min_score.filter(|score| !(0.0..=1.0).contains(score)) {
        Some(score) => Err(Error::invalid(format!("{score} is not from 0 to 1")).in_field("min_score")),
        None => Ok(()),
    }
}
