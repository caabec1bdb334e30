//! SPARQL queries over the knowledge, and over the registry's entries.
//!
//! In each of them, `accept` is an `Accept` header that chooses the format of the answer.

use super::QueryService;
use crate::engine::access::{Principal, Role};
use crate::engine::sparql;
use crate::model::{Content, Label, Result};

impl QueryService {
    /// Queries the knowledge and its entailments, as far as the caller passes their labels.
    pub async fn query_knowledge(&self, caller: &Principal, query: String, accept: String) -> Result<Content> {
        let name = caller.name();
        let (snapshot, caller) = (self.replica.fresh().await?, caller.clone());
        let limits = self.replica.limits;
        self.workers
            .run(name, move || {
                let knowledge = snapshot.knowledge.view_of(&snapshot.access.caller_reader(&caller));
                sparql::answer(sparql::parse(&query, &limits)?, knowledge.view(), &accept, limits.query_budget)
            })
            .await
    }

    /// Queries the entries that the caller sees.
    pub async fn query_registry(&self, caller: &Principal, query: String, accept: String) -> Result<Content> {
        Ok(self.query_registry_with_label(caller, query, accept).await?.0)
    }

    /// Works as [`Self::query_registry`], and also returns the label of all that the query could read.
    pub async fn query_registry_with_label(
        &self,
        caller: &Principal,
        query: String,
        accept: String,
    ) -> Result<(Content, Label)> {
        let snapshot = self.replica.fresh().await?;
        let name = caller.name();
        let caller = caller.clone();
        let public_url = self.delivery.settings.public_url.clone();
        let limits = self.replica.limits;
        let answer = move || {
            snapshot.visible_to(snapshot.access.caller_reader(&caller)).answer_sparql(
                &query,
                &accept,
                &public_url,
                caller.has_role(Role::Admin),
                &limits,
            )
        };
        self.workers.run(name, answer).await
    }
}
