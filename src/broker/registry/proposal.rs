//! Proposing a vocabulary from sample records.

use super::{Registry, VocabularyForm};
use crate::engine::access::Principal;

use crate::engine::formats::Format;
use crate::engine::formats::records::{self, Row, cloud_events};
use crate::engine::schema::propose_from_rows;
use crate::model::{Content, CsvOptions, Error, ErrorKind, Kind, Limits, Result};

/// A vocabulary that fits the records of all the samples.
pub fn propose(samples: &[Content], limits: &Limits) -> Result<VocabularyForm> {
    fn rows(content: &Content, limits: &Limits) -> Result<Vec<Row>> {
        let unfit = || {
            Error::new(
                ErrorKind::UnsupportedMedia,
                "samples are records; send JSON, NDJSON, XML, CSV, GeoJSON or CloudEvents",
            )
        };
        records::read(content, Format::of(&content.media_type)?, CsvOptions::default(), limits)?.ok_or_else(unfit)
    }
    let mut all = Vec::new();
    for sample in samples {
        match Format::of(&sample.media_type)? {
            Format::CloudEvents => cloud_events::read_structured(sample, None, limits)?
                .iter()
                .try_for_each(|carried| rows(&carried.content, limits).map(|rows| all.extend(rows)))?,
            _ => all.extend(rows(sample, limits)?),
        }
    }
    propose_from_rows(&all).map(VocabularyForm::proposing)
}

impl Registry {
    /// Stores nothing.
    pub async fn propose_vocabulary(&self, caller: &Principal, samples: Content) -> Result<VocabularyForm> {
        caller.require_role_for(Kind::Vocabulary)?;
        let limits = self.replica.limits;
        self.workers.run(move || propose(&[samples], &limits)).await
    }
}
