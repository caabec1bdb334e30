//! Listing what would flow between the entries: routes, and the demand on a source.

use super::QueryService;
use crate::broker::registry::Page;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{Demand, Route, RouteQuery};
use crate::model::{Id, Kind, Result};

impl QueryService {
    /// Lists the routes in which the caller has a part. `admin` gets all routes.
    pub async fn routes(&self, caller: &Principal, query: RouteQuery) -> Result<Page<Route>> {
        let name = caller.name();
        let reader = caller.clone();
        let snapshot = self.replica.fresh().await?;
        let limits = self.replica.limits;
        let query = RouteQuery { includes_all_owners: caller.has_role(Role::Admin), ..query };
        let (items, next) = self
            .workers
            .run(name, move || snapshot.visible_to(snapshot.access.caller_reader(&reader)).routes(&query, &limits))
            .await?;
        Ok(Page { items, next: next.map(|cursor| cursor.to_string()) })
    }

    /// Lists what subscriptions want of a source, for its owner or `admin`.
    pub async fn demand(&self, caller: &Principal, id: Id, after: Option<Id>, limit: usize) -> Result<Page<Demand>> {
        let snapshot = self.replica.fresh().await?;
        let name = caller.name();
        let caller = caller.clone();
        let limits = self.replica.limits;
        caller.require_owner_or_admin(Kind::Source, &snapshot.sources.require(&id)?.meta)?;
        let list = move || {
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&caller));
            let (items, next) = visible
                .require_visible(Kind::Source, &id)
                .and_then(|()| visible.demands(&id, after.as_ref(), limit, &limits))?;
            Ok(Page { items, next: next.map(|id| id.to_string()) })
        };
        self.workers.run(name, list).await
    }
}
