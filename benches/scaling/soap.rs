//! The same XML record by Notify and over REST, one to a request.

use serde_json::json;

use crate::Outcome;
use crate::gateway::Gateway;
use crate::timing::compare;

const CONNECTIONS: usize = 32;
const EVENTS: usize = 100 * CONNECTIONS;
const RECORD: &str =
    "<Wind xmlns='urn:example:weather'><Station>north</Station><Speed>21</Speed><Direction>270</Direction></Wind>";

pub fn run() -> Outcome {
    let gateway = Gateway::start("")?;
    let caller = gateway.caller("--sub user --role publisher subscriber consumer")?;
    caller.put("data-sources/s", json!({}))?;
    caller.put("consumers/c", json!({}))?;
    caller.put("subscriptions/gales", json!({"consumers": ["c"], "topic": "weather/*", "filter": "Speed > 20"}))?;
    let notify = format!(
        "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/' xmlns:n='http://docs.oasis-open.org/wsn/b-2'><s:Body>\
         <n:Notify><n:NotificationMessage><n:Topic Dialect='http://docs.oasis-open.org/wsn/t-1/TopicExpression/Concrete'>weather/wind</n:Topic>\
         <n:Message>{RECORD}</n:Message></n:NotificationMessage></n:Notify></s:Body></s:Envelope>"
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let round = |path: &str, body: &str| {
        let sent = caller.flood(path, "text/xml", CONNECTIONS, (0..EVENTS).map(|_| body.to_owned()));
        runtime.block_on(sent).unwrap_or_else(|error| panic!("{error}"));
    };
    let times = compare(
        EVENTS,
        [&|| round("/v1/data-sources/s/events?topic=weather/wind", RECORD), &|| round("/soap", &notify)],
    );
    for (name, time) in ["REST", "Notify"].into_iter().zip(times) {
        println!("  {name:>6}: {:.0} events a second", 1e6 / time);
    }
    println!("  Notify has {:.2} of the rate (target: at least 0.5)", times[0] / times[1]);
    Ok(())
}
