//! Where a snapshot keeps each kind of member, for code that is generic over the kinds.

use super::Snapshot;
use crate::engine::routing::entries::{EntryContent, Member, MemberDetails};
use crate::engine::routing::indexes::EntryTable;
use crate::model::{Consumer, Publisher, Source, Subscriber, Subscription};

/// A kind of member that a snapshot stores.
pub trait MemberKind: MemberDetails {
    /// The table that holds the members of this kind.
    fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>>;

    /// Wraps a member of this kind as the content of a change.
    fn into_content(member: Member<Self>) -> EntryContent;
}

macro_rules! member_kinds {
    ($($kind:ident in $($table:ident).+),*) => {$(
        impl MemberKind for $kind {
            fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>> {
                &snapshot.$($table).+
            }

            fn into_content(member: Member<Self>) -> EntryContent {
                EntryContent::$kind(member)
            }
        }
    )*};
}

member_kinds!(
    Publisher in publishers,
    Source in sources,
    Subscriber in subscribers,
    Consumer in consumers,
    Subscription in subscriptions.table
);
