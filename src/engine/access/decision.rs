//! The one decision: whether a reader passes a label.

use std::fmt::{self, Display};

use smallvec::SmallVec;

use super::{Authority, Policy, Role};
use crate::model::{Claims, Marking, Owner, PrincipalRecord, listing};

/// The most that someone holds, by one account. `None` sets no bound.
#[derive(Clone, Copy, Default)]
pub(super) struct Ceiling<'a> {
    /// A rank among the levels.
    pub clearance: Option<usize>,
    pub affiliations: Option<&'a [String]>,
    pub compartments: Option<&'a [String]>,
    pub roles: Option<&'a [String]>,
}

fn admits(bound: Option<&[String]>, word: &String) -> bool {
    bound.is_none_or(|words| words.contains(word))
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

    pub fn cap(self, claims: &Claims, policy: &Policy) -> Claims {
        let kept = |words: &[String], bound| words.iter().filter(|word| admits(bound, word)).cloned().collect();
        Claims {
            clearance: match self.clearance {
                Some(most) if most < policy.rank_of_clearance(claims.clearance.as_deref()) => {
                    Some(policy.levels()[most].clone())
                }
                _ => claims.clearance.clone(),
            },
            affiliations: kept(&claims.affiliations, self.affiliations),
            compartments: kept(&claims.compartments, self.compartments),
            roles: kept(&claims.roles, self.roles),
        }
    }
}

/// Why a reader does not pass. It quotes the label, so it is only for those who may know that.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lack<'a> {
    Suspended,
    /// The principal record has taken away the role that an entry of its kind needs.
    Withdrawn(Role),
    Clearance(&'a str),
    Compartment(&'a str),
    Affiliation(&'a [String]),
    Role(&'a [String]),
}

impl Display for Lack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suspended => f.write_str("a principal who is not suspended"),
            Self::Withdrawn(role) => write!(f, "the role `{}`", role.name()),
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
) -> Result<(), Lack<'l>> {
    let own = Ceiling::of_claims(claims, policy);
    let all = || [&own].into_iter().chain(ceilings);
    if let Some(level) = &label.classification {
        let needed = policy.rank_of_classification(Some(level));
        if all().any(|ceiling| ceiling.clearance.is_some_and(|held| held < needed)) {
            return Err(Lack::Clearance(level));
        }
    }
    let holds_compartment = |name: &String| all().all(|ceiling| admits(ceiling.compartments, name));
    let holds_affiliation = |name: &String| all().all(|ceiling| admits(ceiling.affiliations, name));
    let holds_role = |name: &String| all().all(|ceiling| admits(ceiling.roles, name));
    if let Some(name) = label.compartments.iter().find(|name| !holds_compartment(name)) {
        return Err(Lack::Compartment(name));
    }
    if let Some(names) = label.releasable_to.0.iter().find(|names| !names.iter().any(holds_affiliation)) {
        return Err(Lack::Affiliation(names));
    }
    label.roles.0.iter().find(|names| !names.iter().any(holds_role)).map_or(Ok(()), |names| Err(Lack::Role(names)))
}

/// Someone who would see something, with all that caps their claims.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub name: &'a Owner,
    pub(super) authority: &'a Authority,
    pub(super) claims: &'a Claims,
    /// Of the token that is shown, or of a second entry of the same owner.
    pub(super) also: Option<&'a Claims>,
    pub(super) record: Option<&'a PrincipalRecord>,
    /// For a stored entry, the role that its kind needs.
    pub(super) role: Option<Role>,
    /// Its claims go back to the principal record, and not to a token.
    pub(super) is_vouched: bool,
    /// Why it passes no label at all.
    pub(super) bar: Option<Lack<'static>>,
}

impl<'a> Reader<'a> {
    pub fn check<'l>(&self, label: &'l Marking) -> Result<(), Lack<'l>> {
        self.check_within(label, None)
    }

    pub(super) fn check_within<'l>(&self, label: &'l Marking, cap: Option<&Claims>) -> Result<(), Lack<'l>> {
        if let Some(bar) = self.bar {
            return Err(bar);
        }
        let policy = &*self.authority.policy;
        let mut ceilings = SmallVec::<[Ceiling<'_>; 3]>::new();
        ceilings.extend(self.also.into_iter().chain(cap).map(|claims| Ceiling::of_claims(claims, policy)));
        ceilings.extend(self.record.map(|record| Ceiling::of_record(record, policy)));
        decide(label, self.claims, &ceilings, policy)
    }

    /// If it passes no label at all, why not.
    pub fn inactive_reason(&self) -> Option<String> {
        self.bar.map(|bar| match bar {
            Lack::Suspended => format!("its owner `{}` is suspended", self.name),
            lack => format!("its owner `{}` no longer has {lack}", self.name),
        })
    }

    /// Neither suspended, nor without the role for its entry.
    pub fn is_active(&self) -> bool {
        self.bar.is_none()
    }

    pub fn passes(&self, label: &Marking) -> bool {
        self.check(label).is_ok()
    }

    /// With no more than these claims.
    pub fn capped_by(self, claims: &'a Claims) -> Self {
        Self { also: Some(claims), ..self }
    }

    /// For the checks at entry, so that an administrator can mend the entries of someone who is suspended, or has lost a role.
    pub fn as_if_active(self) -> Self {
        Self { bar: None, ..self }
    }
}
