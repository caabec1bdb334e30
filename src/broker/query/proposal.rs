//! Proposing a vocabulary from sample records.

use super::QueryService;
use crate::engine::access::Principal;
use crate::engine::schema::propose_from_samples;
use crate::model::forms::VocabularyForm;
use crate::model::{Content, Kind, Result};

impl QueryService {
    /// Returns a vocabulary that the sample records fit. Nothing is stored.
    pub async fn propose_vocabulary(&self, caller: &Principal, samples: Content) -> Result<VocabularyForm> {
        caller.require_role_for(Kind::Vocabulary)?;
        let limits = self.replica.limits;
        self.workers
            .run(caller.name(), move || propose_from_samples(&[samples], &limits).map(VocabularyForm::from_json_schema))
            .await
    }
}
