//! One change of the registry, and how it is stored.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::matching::Selector;
use crate::model::{Consumer, Content, Error, Id, Kind, Limits, Result, Source, Stamp, Subscription};
use crate::reasoning::Document;

/// An entry's content, compiled.
#[derive(Clone)]
pub enum Item {
    /// With its text, which a snapshot does not keep.
    Document(Arc<Document>, Content),
    Source(Source),
    Consumer(Consumer),
    Subscription(Subscription, Option<Arc<Selector>>),
}

#[derive(Clone)]
pub struct Change {
    pub kind: Kind,
    pub stamp: Stamp,
    /// `None` deletes the entry.
    pub item: Option<Item>,
}

impl Item {
    pub fn encode(&self) -> Result<Content> {
        let json = match self {
            Self::Document(_, content) => return Ok(content.clone()),
            Self::Source(source) => serde_json::to_vec(source),
            Self::Consumer(consumer) => serde_json::to_vec(consumer),
            Self::Subscription(subscription, _) => serde_json::to_vec(subscription),
        };
        Ok(Content::new("application/json", json.map_err(Error::internal)?))
    }

    pub fn decode(kind: Kind, id: &Id, content: Content, limits: &Limits) -> Result<Self> {
        fn json<T: DeserializeOwned>(content: &Content) -> Result<T> {
            serde_json::from_slice(&content.bytes).map_err(Error::internal)
        }
        Ok(match kind {
            Kind::Knowledge => Self::Document(Arc::new(Document::parse(id, &content, limits)?), content),
            Kind::Source => Self::Source(json(&content)?),
            Kind::Consumer => Self::Consumer(json(&content)?),
            Kind::Subscription => {
                let subscription: Subscription = json(&content)?;
                let selector =
                    subscription.sparql.as_deref().map(|text| Selector::compile(text, limits)).transpose()?;
                Self::Subscription(subscription, selector.map(Arc::new))
            }
        })
    }
}
