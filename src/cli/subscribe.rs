//! `infod subscribe`: live matches, through a consumer and a subscription that last as long as the command.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::arguments::{Wishes, duration, time_or_duration};
use super::matches::print_match;
use super::output::{Exit, Output, note, words};
use super::stop_signal;
use crate::cli::client::{ApiRequest, Client, Name, Patience, items};
use crate::model::{Content, Error, ErrorKind, Id, Kind, Result};

/// How the ids of those entries start.
pub const TEMPORARY: &str = "infod-subscribe-";
/// If the command is killed, nothing is queued for it after this.
const LIFETIME: &str = "PT2M";
const RENEWAL: Duration = Duration::from_secs(30);
const CLEANING_LIMIT: Duration = Duration::from_secs(5);
const RETRIES: u32 = 8;

#[derive(Args)]
pub struct Subscribe {
    /// End after this many matches
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<NonZeroUsize>,
    /// End after this long, such as 30s or PT5M
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Start with the events from this time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_duration)]
    since: Option<String>,
    #[command(flatten)]
    wishes: Wishes,
}

/// A consumer and a subscription of one id.
struct Temporary {
    consumer: String,
    subscription: String,
}

impl Temporary {
    fn named(id: &str) -> Result<Self> {
        Ok(Self {
            consumer: Name::new(Kind::Consumer, id)?.path(),
            subscription: Name::new(Kind::Subscription, id)?.path(),
        })
    }

    async fn delete(&self, client: &Client) -> Result<()> {
        for path in [&self.subscription, &self.consumer] {
            match client.send(&ApiRequest::new(Method::DELETE, path)).await {
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Deletes what the caller's killed runs have left.
async fn sweep(client: Client) -> Result<()> {
    let caller = words(&client.json(&ApiRequest::get("/v1/whoami")).await?["sub"]);
    let consumers = client.list(ApiRequest::get(Kind::Consumer.path()).query([("owner", caller)]), None).await?;
    for id in consumers.iter().map(|consumer| words(&consumer["id"])).filter(|id| id.starts_with(TEMPORARY)) {
        let left = Temporary::named(&id)?;
        if client.find(&left.subscription).await?.is_some_and(|it| it.json().is_ok_and(|it| it["status"] == "expired"))
        {
            left.delete(&client).await?;
        }
    }
    Ok(())
}

/// A task of its own, as printing may wait long for a pager.
async fn keep_alive(client: Client, subscription: String) {
    let call = ApiRequest::post(format!("{subscription}/renew"), Content::json(&json!({"expires": LIFETIME})));
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Err(error) = client.send(&call).await {
            note(format_args!("warning: the subscription is not renewed, so matches may be missed: {error}"));
        }
    }
}

impl Subscribe {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let id = format!("{TEMPORARY}{}", Id::generate());
        let stop = stop_signal().map_err(Error::internal)?;
        let entries = Temporary::named(&id)?;
        let mut stop = std::pin::pin!(stop);
        tokio::select! {
            // Leftovers do no harm, so only a gateway that cannot be called is an error.
            swept = sweep(client.clone()) => swept.or_else(|error| match error.kind {
                ErrorKind::Unavailable | ErrorKind::Unauthenticated => Err(error),
                _ => Ok(()),
            })?,
            () = &mut stop => return Ok(Exit::Success),
        }
        let mut printed = 0;
        // It is not interrupted, or an entry might be created after it has been deleted.
        let mut outcome = self.create(client, &id, &entries).await.map(|()| Exit::Success);
        if outcome.is_ok() {
            let renewing = tokio::spawn(keep_alive(client.clone(), entries.subscription.clone()));
            outcome = tokio::select! {
                outcome = self.listen(client, &id, &entries, &mut printed, out) => outcome.map(|()| Exit::Success),
                () = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)) => {
                    Ok(if printed < self.count.map_or(1, NonZeroUsize::get) { Exit::NoMatch } else { Exit::Success })
                }
                () = stop => Ok(Exit::Success),
            };
            renewing.abort();
        }
        let cleaned = tokio::time::timeout(CLEANING_LIMIT, entries.delete(client)).await;
        if outcome.is_ok() && !matches!(cleaned, Ok(Ok(()))) {
            note(format_args!("warning: `{id}` could not be deleted; it expires, and a later run deletes it"));
        }
        outcome
    }

    async fn create(&self, client: &Client, id: &str, entries: &Temporary) -> Result<()> {
        let description = "Made by `infod subscribe`, which deletes it when it ends.";
        client.send(&ApiRequest::put(&entries.consumer, Content::json(&json!({"description": description})))).await?;
        let mut subscription = Value::from(self.wishes.fields());
        for (field, value) in [
            ("description", json!(description)),
            ("consumers", json!([id])),
            ("expires", json!(LIFETIME)),
            ("since", json!(self.since)),
        ] {
            subscription[field] = value;
        }
        let created = client.json(&ApiRequest::put(&entries.subscription, Content::json(&subscription))).await?;
        items(&created["warnings"]).iter().for_each(|warning| note(format_args!("warning: {}", words(warning))));
        note(format_args!("Subscribed as {id}. Ctrl-C ends it."));
        Ok(())
    }

    async fn listen(
        &self,
        client: &Client,
        id: &str,
        entries: &Temporary,
        printed: &mut usize,
        out: &Output,
    ) -> Result<()> {
        let patience = Patience { retries: RETRIES, on_pause: &|error, _| note(format_args!("{error}; trying again")) };
        let call = |action: &str, body: Value| {
            ApiRequest::post(format!("{}/{action}", entries.consumer), Content::json(&body))
        };
        loop {
            let pulled = client.insist(&call("pull", json!({"max": 1000, "wait": "PT30S"})), patience).await?;
            let notifications = items(&pulled["items"]);
            // The caller's subscriptions for all consumers deliver here too.
            for notification in notifications.iter().filter(|notification| notification["subscription"] == id) {
                print_match(notification, out)?;
                *printed += 1;
                if out.is_closed() || self.count.is_some_and(|count| *printed == count.get()) {
                    return Ok(());
                }
            }
            if !notifications.is_empty() {
                let ids: Vec<_> = notifications.iter().map(|notification| &notification["id"]).collect();
                client.insist(&call("ack", json!({"ids": ids})), patience).await?;
            }
        }
    }
}
