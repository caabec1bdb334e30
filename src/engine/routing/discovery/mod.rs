//! What callers and consumers are told about the registry.
//!
//! - [`route_listing`] lists the routes in which a caller has a part.
//! - [`route_changes`] finds the routes that a change of the registry adds, changes or removes, and [`route_notices`]
//!   writes their notices. A [`survey`] does most of the finding ahead of the change.
//! - [`demand`] tells a publisher which part of a source's offer each subscription wants.
//! - [`registrations`] says whether anyone listens to a publisher that registered over SOAP.
//! - [`rdf`] answers SPARQL queries about the registry.
//! - [`vocabulary_lookup`] ranks vocabularies by their likeness to a name and some fields.
//!
//! Every answer is limited to what its reader may see. These modules only read snapshots, and take no locks. Notices go
//! into the journal of the commit that changes the registry.

mod demand;
mod notice;
mod rdf;
mod registrations;
mod route_changes;
mod route_listing;
mod route_notices;
mod survey;
mod vocabulary_lookup;

pub use self::demand::Demand;
pub use self::route_listing::{Route, RouteQuery};
pub use self::route_notices::AppliedChanges;
pub use self::survey::RouteSurvey;
pub use self::vocabulary_lookup::Likeness;
