//! `infod subscribe`: live matches, through a consumer and a subscription that last as long as the command.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use crate::cli::arguments::{EventSelectors, duration, time_or_duration};
use crate::cli::client::{ApiRequest, Client, RetryPolicy, items};
use crate::cli::notifications::print_notification;
use crate::cli::output::{Exit, Output, note, to_text};
use crate::cli::signals::stop_signal;
use crate::model::{Content, EntryName, Error, ErrorKind, Id, Kind, Result};

/// How the ids of the command's consumer and subscription start. `infod export` leaves such entries out.
pub const TEMPORARY_ID_PREFIX: &str = "infod-subscribe-";
/// The subscription expires this long after its last renewal, so nothing piles up if the command is killed.
const LIFETIME: &str = "PT2M";
const RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RETRIES: u32 = 8;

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
    selectors: EventSelectors,
}

/// The paths of a consumer and a subscription that share one id.
struct TemporaryEntries {
    consumer: String,
    subscription: String,
}

impl TemporaryEntries {
    fn named(id: &str) -> Result<Self> {
        Ok(Self {
            consumer: EntryName::new(Kind::Consumer, id)?.path(),
            subscription: EntryName::new(Kind::Subscription, id)?.path(),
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

/// Deletes the entries that the caller's killed runs have left behind.
async fn delete_leftovers(client: Client) -> Result<()> {
    let caller = to_text(&client.json(&ApiRequest::get("/v1/whoami")).await?["sub"]);
    let consumers = client.list(ApiRequest::get(Kind::Consumer.path()).query([("owner", caller)]), None).await?;
    for id in consumers.iter().map(|consumer| to_text(&consumer["id"])).filter(|id| id.starts_with(TEMPORARY_ID_PREFIX))
    {
        let leftover = TemporaryEntries::named(&id)?;
        if client
            .find(&leftover.subscription)
            .await?
            .is_some_and(|it| it.json().is_ok_and(|it| it["status"] == "expired"))
        {
            leftover.delete(&client).await?;
        }
    }
    Ok(())
}

/// Renews the subscription until it is aborted. It is a task of its own, as printing may block on a pager.
async fn keep_alive(client: Client, subscription: String) {
    let request = ApiRequest::post(format!("{subscription}/renew"), Content::json(&json!({"expires": LIFETIME})));
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        if let Err(error) = client.send(&request).await {
            note(format_args!("warning: the subscription is not renewed, so matches may be missed: {error}"));
        }
    }
}

impl Subscribe {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let id = format!("{TEMPORARY_ID_PREFIX}{}", Id::generate());
        let stop = stop_signal().map_err(Error::internal)?;
        let entries = TemporaryEntries::named(&id)?;
        let mut stop = std::pin::pin!(stop);
        tokio::select! {
            // Leftovers do no harm, so only a gateway that cannot be called is an error.
            swept = delete_leftovers(client.clone()) => swept.or_else(|error| match error.kind {
                ErrorKind::Unavailable | ErrorKind::Unauthenticated => Err(error),
                _ => Ok(()),
            })?,
            () = &mut stop => return Ok(Exit::Success),
        }
        let mut printed = 0;
        // A signal does not interrupt this, or an entry might be created after its deletion.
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
        let cleaned = tokio::time::timeout(CLEANUP_TIMEOUT, entries.delete(client)).await;
        if outcome.is_ok() && !matches!(cleaned, Ok(Ok(()))) {
            note(format_args!("warning: `{id}` could not be deleted; it expires, and a later run deletes it"));
        }
        outcome
    }

    async fn create(&self, client: &Client, id: &str, entries: &TemporaryEntries) -> Result<()> {
        let description = "Made by `infod subscribe`, which deletes it when it ends.";
        client.send(&ApiRequest::put(&entries.consumer, Content::json(&json!({"description": description})))).await?;
        let mut subscription = Value::from(self.selectors.fields());
        for (field, value) in [
            ("description", json!(description)),
            ("consumers", json!([id])),
            ("expires", json!(LIFETIME)),
            ("since", json!(self.since)),
        ] {
            subscription[field] = value;
        }
        let created = client.json(&ApiRequest::put(&entries.subscription, Content::json(&subscription))).await?;
        items(&created["warnings"]).iter().for_each(|warning| note(format_args!("warning: {}", to_text(warning))));
        note(format_args!("Subscribed as {id}. Ctrl-C ends it."));
        Ok(())
    }

    /// Pulls, prints and acknowledges notifications, until `--count` is reached or the output is closed.
    async fn listen(
        &self,
        client: &Client,
        id: &str,
        entries: &TemporaryEntries,
        printed: &mut usize,
        out: &Output,
    ) -> Result<()> {
        let retry =
            RetryPolicy { max_retries: MAX_RETRIES, on_retry: &|error, _| note(format_args!("{error}; trying again")) };
        let request = |action: &str, body: Value| {
            ApiRequest::post(format!("{}/{action}", entries.consumer), Content::json(&body))
        };
        loop {
            let pulled =
                client.json_with_retries(&request("pull", json!({"max": 1000, "wait": "PT30S"})), retry).await?;
            let notifications = items(&pulled["items"]);
            // The caller's other subscriptions for all of their consumers deliver here too.
            for notification in notifications.iter().filter(|notification| notification["subscription"] == id) {
                print_notification(notification, out)?;
                *printed += 1;
                if out.is_closed() || self.count.is_some_and(|count| *printed == count.get()) {
                    return Ok(());
                }
            }
            if !notifications.is_empty() {
                let ids: Vec<_> = notifications.iter().map(|notification| &notification["id"]).collect();
                client.json_with_retries(&request("ack", json!({"ids": ids})), retry).await?;
            }
        }
    }
}
