//! The one access decision: whether claims pass a label.
//!
//! They pass if they have a clearance of at least the label's classification, every one of its compartments, one
//! affiliation from each of its `releasable_to` lists, and one role from each of its `roles` lists. A claim counts only
//! if every [`Ceiling`] allows it too.

use std::fmt::{self, Display};

use super::{Policy, Role};
use crate::model::{Claims, Marking, PrincipalRecord, listing};

/// An upper bound on claims, from a token, a principal record or an issuer's settings. `None` sets no bound.
#[derive(Clone, Copy, Default)]
pub(super) struct Ceiling<'a> {
    /// A rank among the levels.
    pub clearance: Option<usize>,
    pub affiliations: Option<&'a [String]>,
    pub compartments: Option<&'a [String]>,
    pub roles: Option<&'a [String]>,
}

fn allows(bound: Option<&[String]>, name: &String) -> bool {
    bound.is_none_or(|names| names.contains(name))
}

impl<'a> Ceiling<'a> {
    pub fn of_claims(claims: &'a Claims, policy: &Policy) -> Self {
        Self {
            clearance: Some(policy.rank_of_clearance(claims.clearance.as_deref())),
            affiliations: Some(&claims.affiliations),
            compartments: Some(&claims.compartments),
            roles: Some(&claims.roles),
        }
    }

    pub fn of_record(record: &'a PrincipalRecord, policy: &Policy) -> Self {
        Self {
            clearance: record.clearance.as_deref().map(|level| policy.rank_of_clearance(Some(level))),
            affiliations: record.affiliations.as_deref(),
            compartments: record.compartments.as_deref(),
            roles: record.roles.as_deref(),
        }
    }

    /// The part of `claims` that this ceiling allows.
    pub fn cap(self, claims: &Claims, policy: &Policy) -> Claims {
        let kept = |names: &[String], bound| names.iter().filter(|name| allows(bound, name)).cloned().collect();
        Claims {
            clearance: match self.clearance {
                Some(max) if max < policy.rank_of_clearance(claims.clearance.as_deref()) => {
                    Some(policy.levels()[max].clone())
                }
                _ => claims.clearance.clone(),
            },
            affiliations: kept(&claims.affiliations, self.affiliations),
            compartments: kept(&claims.compartments, self.compartments),
            roles: kept(&claims.roles, self.roles),
        }
    }
}

/// What a reader lacks to pass a label. It quotes the label, so it may be shown only to those who may know the label.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Denial<'a> {
    Suspended,
    /// The principal record has taken away the role that an entry of its kind needs.
    Withdrawn(Role),
    /// The consumer names a connection or a topic that its owner may no longer use.
    Connection,
    Clearance(&'a str),
    Compartment(&'a str),
    Affiliation(&'a [String]),
    Role(&'a [String]),
}

impl Display for Denial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suspended => f.write_str("a principal who is not suspended"),
            Self::Withdrawn(role) => write!(f, "the role `{}`", role.name()),
            Self::Connection => f.write_str("the use of its connection's topic"),
            Self::Clearance(level) => write!(f, "a clearance of {level}"),
            Self::Compartment(name) => write!(f, "the compartment `{name}`"),
            Self::Affiliation(names) => write!(f, "one of the affiliations {}", listing(*names)),
            Self::Role(names) => write!(f, "one of the roles {}", listing(*names)),
        }
    }
}

/// Whether someone who holds `claims`, but no more than any of the `ceilings`, passes a label.
pub(super) fn decide<'l>(
    label: &'l Marking,
    claims: &Claims,
    ceilings: &[Ceiling<'_>],
    policy: &Policy,
) -> Result<(), Denial<'l>> {
    if let Some(level) = &label.classification {
        let needed = policy.rank_of_classification(Some(level));
        let own = policy.rank_of_clearance(claims.clearance.as_deref());
        if own < needed || ceilings.iter().any(|ceiling| ceiling.clearance.is_some_and(|held| held < needed)) {
            return Err(Denial::Clearance(level));
        }
    }
    let holds_compartment =
        |name: &String| claims.compartments.contains(name) && ceilings.iter().all(|it| allows(it.compartments, name));
    let holds_affiliation =
        |name: &String| claims.affiliations.contains(name) && ceilings.iter().all(|it| allows(it.affiliations, name));
    let holds_role = |name: &String| claims.roles.contains(name) && ceilings.iter().all(|it| allows(it.roles, name));
    if let Some(name) = label.compartments.iter().find(|name| !holds_compartment(name)) {
        return Err(Denial::Compartment(name));
    }
    if let Some(names) = label.releasable_to.0.iter().find(|names| !names.iter().any(holds_affiliation)) {
        return Err(Denial::Affiliation(names));
    }
    label.roles.0.iter().find(|names| !names.iter().any(holds_role)).map_or(Ok(()), |names| Err(Denial::Role(names)))
}
