//! The `input` of a data source: between its form and what is stored.

use std::time::Duration;

use crate::broker::registry::Registry;
use crate::broker::registry::transaction::Transaction;
use crate::engine::formats::Format;
use crate::engine::routing::{Member, Snapshot, VisibleRegistry};
use crate::model::forms::InputForm;
use crate::model::{
    Entry, Error, FeedInput, Id, InputOrigin, Kind, Result, Source, SourceInput, Start, Subscription, TopicInput,
    TopicUse, random_text,
};
use crate::runtime::outgoing::origin;

const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_hours(366 * 24);

/// A new name for the reader of a source. All three brokers allow its characters.
fn new_reader(source: &Id) -> Result<String> {
    let name: String = source.as_str().chars().take(40).map(|c| if c == '.' { '_' } else { c }).collect();
    Ok(format!("infod-{name}-{}", &random_text()?[..12]))
}

impl InputForm {
    fn origin(&self) -> Result<InputOrigin> {
        let Self { connection, topic, start, url, every, snapshot, headers, oauth2, .. } = self.clone();
        let is_for_feed = every.is_some() || snapshot.is_some() || headers.is_some() || oauth2.is_some();
        let problem = match (connection, topic, url, every) {
            (Some(_), _, None, _) if is_for_feed => {
                "`every`, `snapshot`, `headers` and `oauth2` are for a feed's `url`"
            }
            (Some(connection), Some(topic), None, _) => {
                return Ok(InputOrigin::Topic(TopicInput { connection, topic, start: start.unwrap_or_default() }));
            }
            (None, None, Some(_), _) if start.is_some() => "`start` is for a `connection`",
            (None, None, Some(url), Some(every))
                if (MIN_POLL_INTERVAL..=MAX_POLL_INTERVAL).contains(&every.length()?) =>
            {
                let (snapshot, headers) = (snapshot.unwrap_or(false), headers.unwrap_or_default());
                return Ok(InputOrigin::Feed(FeedInput { url, every, snapshot, headers, oauth2 }));
            }
            (None, None, Some(_), _) => "a feed needs `every`, from PT1S to P1Y",
            _ => "give either `connection` and `topic`, or `url` and `every`",
        };
        Err(Error::invalid(problem).in_field("input"))
    }

    pub(super) async fn precheck(&self, registry: &Registry) -> Result<()> {
        let format = self.media_type.as_deref().map(Format::of).transpose();
        format.map_err(|_| {
            Error::invalid("it is not a media type, such as application/json").in_field("input.media_type")
        })?;
        let InputOrigin::Feed(feed) = self.origin()? else { return Ok(()) };
        registry.connections.feeds.validate(&feed).map_err(|error| error.in_field("input.headers"))?;
        if let Some(oauth2) = &feed.oauth2 {
            registry.check_address("input.oauth2.token_url", &oauth2.token_url).await?;
        }
        registry.check_address("input.url", &feed.url).await
    }

    /// An input that reads the same as `before` goes on where that has got to.
    pub(super) fn build(self, source: &Id, before: Option<&SourceInput>) -> Result<SourceInput> {
        let mut origin_now = self.origin()?;
        let is_same = match (&mut origin_now, before.map(|before| &before.origin)) {
            (InputOrigin::Topic(now), Some(InputOrigin::Topic(before))) => now == before,
            (InputOrigin::Feed(now), Some(InputOrigin::Feed(before))) => {
                // Headers were given for one server. Another server gets them only if they are given again.
                if self.headers.is_none() && origin(&now.url) == origin(&before.url) {
                    now.headers.clone_from(&before.headers);
                    now.headers.retain(|name, _| now.oauth2.is_none() || !name.eq_ignore_ascii_case("authorization"));
                }
                now.url == before.url
            }
            _ => false,
        };
        if let InputOrigin::Feed(FeedInput { url, oauth2: Some(oauth2), .. }) = &mut origin_now {
            let before = before.and_then(SourceInput::feed).filter(|before| origin(url) == origin(&before.url));
            oauth2
                .complete_from(before.and_then(|it| it.oauth2.as_ref()))
                .map_err(|error| error.in_field("input.oauth2"))?;
        }
        let reader =
            before.filter(|_| is_same).map_or_else(|| new_reader(source), |before| Ok(before.reader.clone()))?;
        Ok(SourceInput { reader, origin: origin_now, media_type: self.media_type })
    }

    pub(super) fn show(SourceInput { origin, media_type, .. }: SourceInput, sees_secrets: bool) -> Self {
        let common = Self { media_type, ..Self::default() };
        match origin {
            InputOrigin::Topic(TopicInput { connection, topic, start }) => Self {
                connection: Some(connection),
                topic: Some(topic),
                start: Some(start).filter(|start| *start != Start::default()),
                ..common
            },
            InputOrigin::Feed(FeedInput { url, every, snapshot, headers, oauth2 }) => Self {
                url: Some(url),
                every: Some(every),
                snapshot: snapshot.then_some(true),
                oauth2: oauth2.map(|oauth2| if sees_secrets { oauth2 } else { oauth2.without_secret() }),
                headers: Some(headers).filter(|headers| sees_secrets && !headers.is_empty()),
                ..common
            },
        }
    }
}

/// Refuses an input that does not go with the rest of its source, or that its owner may not use.
pub(super) fn check_input(source: &Source, VisibleRegistry { snapshot, reader }: &VisibleRegistry<'_>) -> Result<()> {
    if let Some(TopicInput { connection, topic, .. }) = source.input_topic() {
        snapshot
            .usable_connection(connection, reader.name, topic, TopicUse::Read)
            .map_err(|error| error.in_field("input"))?;
    }
    let is_snapshot = source.input.as_ref().and_then(|input| input.feed()).is_some_and(|feed| feed.snapshot);
    let (field, problem) = match source.is_streaming {
        true if source.input_topic().is_none() => (
            "history",
            "a source can do without it only if a broker is its log, so give an `input` with a `connection`",
        ),
        true if source.key.is_some() => ("key", "a source without `history` stores no records, so it has no `key`"),
        false if is_snapshot && source.key.is_none() => {
            ("input.snapshot", "a snapshot replaces the records of a keyed source, so give a `key`")
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem).in_field(field))
}

/// Refuses a subscription that needs the history of a source that it names and that has none.
pub(super) fn check_history(subscription: &Subscription, snapshot: &Snapshot) -> Result<()> {
    let extras = subscription.extras();
    let field = match (&extras.pattern, &extras.alert, extras.since) {
        (Some(_), ..) => "pattern",
        (_, Some(alert), _) => alert.main_field(),
        (.., Some(_)) => "since",
        _ => return Ok(()),
    };
    snapshot.require_history(subscription.sources.iter().flatten()).map_err(|error| error.in_field(field))
}

impl Transaction<'_> {
    /// Makes the stored state of a source's input fit the source's new version.
    pub(super) async fn follow_input_change(
        &mut self,
        old: &Entry<Member<Source>>,
        new: &Entry<Member<Source>>,
    ) -> Result<()> {
        let reader = |source: &Source| source.input.as_ref().map(|input| input.reader.clone());
        if reader(&old.spec).is_some() && reader(&old.spec) != reader(&new.spec) {
            self.log.writer().forget_input(old.meta.key).await?;
        }
        if old.spec.is_streaming || !new.spec.is_streaming {
            return Ok(());
        }
        let id = &new.meta.id;
        let named = self.after.referrers(Kind::Source, id).filter(|(kind, _)| *kind == Kind::Subscription);
        let needs_history = |it: &Subscription| it.extras().run().is_some() || it.extras().is_replaying;
        // Others' subscriptions do not hold a source's owner back. They are shown a warning.
        if named
            .filter_map(|(_, id)| self.after.subscriptions.table.get(id))
            .any(|it| it.meta.owner == new.meta.owner && needs_history(&it.spec))
        {
            return Err(Error::conflict(format!(
                "a subscription has a `pattern` or an alert on `{id}`, or replays it, which needs its `history`"
            )));
        }
        self.log.writer().loosen_input_positions(new.meta.key).await
    }
}
