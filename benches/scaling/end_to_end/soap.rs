//! Publishing one XML record a request by WS-Notification's `Notify`, against publishing it over REST.

use serde_json::json;

use crate::harness::gateway::Gateway;
use crate::harness::http::{flood_with, request};
use crate::harness::load::{Limit, block_on, median_rate, total_events};
use crate::timing::take_turns;
use crate::{Outcome, sized};

const RECORD: &str =
    "<Wind xmlns='urn:example:weather'><Station>north</Station><Speed>21</Speed><Direction>270</Direction></Wind>";

pub fn run() -> Outcome {
    let gateway = Gateway::start()?;
    let caller = gateway.caller("--sub user --role publisher subscriber consumer")?;
    caller.put("data-sources/s", json!({}))?;
    caller.put("consumers/c", json!({}))?;
    caller.put("subscriptions/gales", json!({"consumers": ["c"], "topic": "weather/*", "filter": "Speed > 20"}))?;
    let notify = format!(
        "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/' xmlns:n='http://docs.oasis-open.org/wsn/b-2'><s:Body>\
         <n:Notify><n:NotificationMessage><n:Topic Dialect='http://docs.oasis-open.org/wsn/t-1/TopicExpression/Concrete'>weather/wind</n:Topic>\
         <n:Message>{RECORD}</n:Message></n:NotificationMessage></n:Notify></s:Body></s:Envelope>"
    );
    let mut sides = [("POST /v1/data-sources/s/events?topic=weather/wind", RECORD), ("POST /soap", &notify)]
        .map(|(line, body)| [request(line, &caller.token, "text/xml", body)]);
    let rounds = take_turns(sized(11, 1), &mut sides, |request, _| {
        block_on(flood_with(&caller.address, Limit::seconds(1), request))
    })?;
    let events = total_events(&rounds.concat());
    if caller.get("consumers/c/queue")?["backlog"] != events {
        return Err(format!("the queue does not hold the {events} events that were accepted").into());
    }
    let [rest, soap] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!("  REST {rest:.0} events a second, Notify {soap:.0}");
    println!("  Notify has {:.2} of the rate (target: at least 0.5)", soap / rest);
    Ok(())
}
