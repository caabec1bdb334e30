//! The same XML record by Notify and over REST, one to a request.

use serde_json::json;

use crate::gateway::Gateway;
use crate::load::{CONNECTIONS, flood, request, runtime};
use crate::timing::{compare, rounds};
use crate::{Outcome, sized};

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
    let runtime = runtime()?;
    let token = gateway.token("--sub user --role publisher")?;
    let [rest, soap] = [("POST /v1/data-sources/s/events?topic=weather/wind", RECORD), ("POST /soap", &notify)]
        .map(|(line, body)| vec![request(line, &token, "text/xml", body); sized(100, 1) * CONNECTIONS]);
    let round = |requests: &[String]| runtime.block_on(flood(&gateway.url, requests));
    let times = compare(rounds(), [&mut |_| round(&rest), &mut |_| round(&soap)])?;
    for (name, time) in ["REST", "Notify"].into_iter().zip(times) {
        println!("  {name:>6}: {:.0} events a second", 1e6 / time);
    }
    println!("  Notify has {:.2} of the rate (target: at least 0.5)", times[0] / times[1]);
    Ok(())
}
