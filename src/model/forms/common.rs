//! The fields that forms have in common, and the macros that add them.
//!
//! They are macros, and not a struct under `#[serde(flatten)]`, because serde cannot refuse unknown fields beside a
//! flattened one.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{Id, Marking, Owner};

/// Reads the `id` and `owner` that any form states. `entry_form!` implements it.
pub trait HasIdentity {
    fn stated_id(&self) -> Option<&Id>;
    fn stated_owner(&self) -> Option<&Owner>;
}

/// Defines a form with `id`, `owner`, `name` and `description`, followed by the given fields.
macro_rules! entry_form {
    ($(#[$attribute:meta])* $name:ident { $($own:tt)* }) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$attribute])*
        pub struct $name {
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schema(read_only)]
            pub id: Option<$crate::model::Id>,
            /// The principal who owns the entry. It is the creator, unless `admin` names someone else.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub owner: Option<$crate::model::Owner>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub name: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub description: Option<String>,
            $($own)*
        }

        impl $crate::model::forms::common::HasIdentity for $name {
            fn stated_id(&self) -> Option<&$crate::model::Id> {
                self.id.as_ref()
            }

            fn stated_owner(&self) -> Option<&$crate::model::Owner> {
                self.owner.as_ref()
            }
        }
    };
}

pub(super) use entry_form;

/// Borrows the fields that all members' forms have, so that one piece of code can read and fill them.
pub struct MemberFields<'a> {
    pub id: &'a mut Option<Id>,
    pub owner: &'a mut Option<Owner>,
    pub name: &'a mut Option<String>,
    pub description: &'a mut Option<String>,
    pub location: &'a mut Option<Value>,
    pub label: &'a mut Option<Marking>,
    pub properties: &'a mut BTreeMap<Id, Value>,
    pub constraint: &'a mut Option<String>,
    pub notify: &'a mut Option<Id>,
    pub warnings: &'a mut Vec<String>,
}

/// Gives access to the common fields of a member's form. `member_form!` implements it.
pub trait HasMemberFields {
    fn member_fields(&mut self) -> MemberFields<'_>;
    fn stated_label(&self) -> Option<&Marking>;
}

/// Defines the form of a member: a publisher, source, subscriber, consumer or subscription.
/// It has the fields of `entry_form!`, those of [`MemberFields`], and the given ones.
macro_rules! member_form {
    ($(#[$attribute:meta])* $name:ident { $($own:tt)* }) => {
        $crate::model::forms::common::entry_form! {
            #[derive(Default)]
            $(#[$attribute])*
            $name {
                /// A GeoJSON geometry, WKT, `{"lat", "lon"}`, `{"bbox"}`, or a polygon or circle as in CAP.
                #[serde(skip_serializing_if = "Option::is_none")]
                pub location: Option<serde_json::Value>,
                /// Only readers who pass this label see the entry. A source's label also applies to its events, and a
                /// subscription's to its notifications.
                #[serde(skip_serializing_if = "Option::is_none")]
                pub label: Option<$crate::model::Marking>,
                /// The entry's property records, by the id of their vocabulary. A `PUT` keeps the attested ones.
                #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
                #[schema(value_type = Object)]
                pub properties: std::collections::BTreeMap<$crate::model::Id, serde_json::Value>,
                /// A filter over the parties and the event. An event passes through this entry only if it is true.
                #[serde(skip_serializing_if = "Option::is_none")]
                #[schema(examples("consumer.CreditRating > 700"))]
                pub constraint: Option<String>,
                /// One of the owner's consumers. It gets a notice when a route through this entry is added, changed or
                /// removed.
                #[serde(skip_serializing_if = "Option::is_none")]
                pub notify: Option<$crate::model::Id>,
                $($own)*
                #[serde(default)]
                #[schema(read_only)]
                pub warnings: Vec<String>,
            }
        }

        impl $crate::model::forms::common::HasMemberFields for $name {
            fn member_fields(&mut self) -> $crate::model::forms::common::MemberFields<'_> {
                let Self { id, owner, name, description, location, label, properties, constraint, notify, warnings, .. } = self;
                $crate::model::forms::common::MemberFields { id, owner, name, description, location, label, properties, constraint, notify, warnings }
            }

            fn stated_label(&self) -> Option<&$crate::model::Marking> {
                self.label.as_ref()
            }
        }
    };
}

pub(super) use member_form;
