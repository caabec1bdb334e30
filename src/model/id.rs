//! Names and numbers that identify things.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::{Builder, Uuid, Variant, Version};

use super::{Error, Timestamp, excerpt};
use crate::model::collections::{Interner, hash};

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns 128 random bits in hexadecimal, for use as a secret.
pub fn random_text() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(hex(&bytes))
}

/// Returns 64 bits from the operating system's secure generator. Each thread fetches them in bulk, because a system call
/// for each id would cost more than matching an event.
fn random_bits() -> Option<u64> {
    thread_local! {
        static UNUSED: RefCell<Vec<[u8; 8]>> = const { RefCell::new(Vec::new()) };
    }
    UNUSED.with_borrow_mut(|unused| {
        if unused.is_empty() {
            let mut fresh = vec![[0; 8]; 256];
            getrandom::fill(fresh.as_flattened_mut()).ok()?;
            *unused = fresh;
        }
        unused.pop().map(u64::from_ne_bytes)
    })
}

/// The name of a resource, unique within its kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$")]
pub struct Id(ArcStr);

impl Id {
    pub fn generate() -> Self {
        Self::generate_at(Timestamp::now())
    }

    /// A new UUIDv7, given the present time. It sorts after all that this process has made before.
    ///
    /// The twelve bits after the millisecond hold its fraction
    /// ([RFC 9562, method 3](https://www.rfc-editor.org/rfc/rfc9562#section-6.2)), and the other 62 are random.
    pub(super) fn generate_at(now: Timestamp) -> Self {
        static LAST_TICK: AtomicU64 = AtomicU64::new(0);
        let fraction = u64::from(now.subsec_nanosecond().unsigned_abs() % 1_000_000) * 4096 / 1_000_000;
        let tick = now.as_millisecond().unsigned_abs() << 12 | fraction;
        let next = |last: u64| tick.max(last + 1);
        let (Ok(last) | Err(last)) = LAST_TICK.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        let time_bits = (next(last) >> 12) << 16 | next(last) & 0xfff;
        let uuid = random_bits().map_or_else(Uuid::now_v7, |random| {
            let bits = Builder::from_u128(u128::from(time_bits) << 64 | u128::from(random));
            bits.with_version(Version::SortRand).with_variant(Variant::RFC4122).into_uuid()
        });
        Self::from(uuid)
    }

    /// The UUID of the item at `index` among those that follow from a hash.
    pub fn derived(seed: u128, index: usize) -> Self {
        let bits = Builder::from_u128(seed.wrapping_add(index as u128));
        bits.with_version(Version::Custom).with_variant(Variant::RFC4122).into_uuid().into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<Uuid> for Id {
    fn from(uuid: Uuid) -> Self {
        Self(ArcStr::from(&*uuid.hyphenated().encode_lower(&mut [0; 36])))
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let well_formed = text.len() <= 128
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
        if well_formed {
            return Ok(Self(text.into()));
        }
        Err(Error::invalid(format!(
            "`{}` is not an id: use up to 128 letters, digits, `.`, `_` and `-`, and start with a letter or digit",
            excerpt(text, 140)
        )))
    }
}

impl TryFrom<String> for Id {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A principal's name: the `sub` of their token.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Owner(Arc<String>);

/// The start of the names of peers. No token may have such a name.
const PEER_PREFIX: &str = "urn:infod:peer:";

impl Owner {
    /// The owner of the entries that the gateway makes on behalf of the peer `node`.
    pub fn of_peer(node: &Id) -> Self {
        format!("{PEER_PREFIX}{node}").parse().expect("an id is short, and has no control character")
    }

    pub fn peer(&self) -> Option<Id> {
        self.0.strip_prefix(PEER_PREFIX)?.parse().ok()
    }

    pub fn is_peer(&self) -> bool {
        self.0.starts_with(PEER_PREFIX)
    }

    /// The id of the data source for a SOAP `Notify` that names none. A caller with a password (`is_vouched`) gets a
    /// different id from the same caller with a token, because a password may not use the token's source.
    pub fn implicit_source(&self, is_vouched: bool) -> Id {
        Id(format!("soap.{}{}", &self.record_id().as_str()[..32], if is_vouched { ".password" } else { "" }).into())
    }

    /// Whether an id is that of someone else's implicit source.
    pub fn is_others_implicit_source(&self, id: &Id) -> bool {
        let hash = id.0.strip_prefix("soap.").map(|rest| rest.trim_end_matches(".password"));
        hash.is_some_and(|hash| {
            hash.len() == 32
                && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
                && !self.record_id().0.starts_with(hash)
        })
    }

    /// The id of the registry's entries about this principal. It is a digest, because a name need not be a valid id.
    pub fn record_id(&self) -> Id {
        Id(hex(&Sha256::digest(self.0.as_bytes())).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Owner {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.is_empty() || text.len() > 255 || text.contains(char::is_control) {
            return Err(Error::invalid("a principal's name has 1 to 255 bytes, and no control character"));
        }
        static NAMES: Interner<String> = Interner::new();
        Ok(Self(NAMES.find(hash(text), |known| known == text).unwrap_or_else(|| NAMES.intern(text.to_owned()))))
    }
}

impl TryFrom<String> for Owner {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A place in the log: the one order of all registry changes, events and notifications.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub i64);

/// One state of the registry. The default is the empty registry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RegistryVersion {
    /// The position of its last change.
    pub position: Position,
    /// A random number, which tells it from a state that has the same position in another history of the database.
    pub stamp: i64,
}

/// The internal id of an entry: the position at which it was created.
///
/// An entry that is deleted and created again keeps its [`Id`] but gets a new key, so nothing of
/// the old one (its queue, above all) can attach to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_ids_are_version_7_uuids_that_sort_in_order_and_end_at_random() {
        let start = Timestamp::now();
        let ids: Vec<_> = (0..1000).map(|_| Id::generate_at(start)).collect();
        assert!(ids.is_sorted_by(|one, next| one.as_str()[..18] < next.as_str()[..18]));
        assert_eq!(ids.iter().map(|id| &id.as_str()[19..]).collect::<std::collections::BTreeSet<_>>().len(), ids.len());
        let uuid: Uuid = ids[0].as_str().parse().unwrap();
        assert_eq!((uuid.get_version(), uuid.get_variant()), (Some(Version::SortRand), Variant::RFC4122));
        let seconds = uuid.get_timestamp().unwrap().to_unix().0 as i64;
        assert!((start.as_second()..=Timestamp::now().as_second() + 1).contains(&seconds));
    }

    #[test]
    fn ids_follow_the_published_pattern() {
        for good in ["a", "7", "road-21.north_bound", &"x".repeat(128)] {
            assert!(good.parse::<Id>().is_ok(), "{good}");
        }
        for bad in ["", "-a", ".a", "a b", "a/b", "ø", &"x".repeat(129)] {
            assert!(bad.parse::<Id>().is_err(), "{bad}");
        }
    }
}
