use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;

use crate::harness::*;

/// A publisher that takes subscriptions, for a `term` that it states by a clock of its own.
struct Producer {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
    has_forgotten: Arc<AtomicBool>,
}

impl Producer {
    fn start(term: &'static str) -> Self {
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let producer = Self { url: url.clone(), requests: Arc::default(), has_forgotten: Arc::default() };
        let requests = Arc::clone(&producer.requests);
        let has_forgotten = Arc::clone(&producer.has_forgotten);
        let answer = async move |body: String| {
            requests.lock().unwrap().push(body);
            if has_forgotten.swap(false, Ordering::SeqCst) {
                let fault = "<s:Fault><detail><w:ResourceUnknownFault/></detail></s:Fault>";
                return (StatusCode::INTERNAL_SERVER_ERROR, envelope(SOAP_11, "", fault));
            }
            let response = format!(
                "<n:Response><n:SubscriptionReference><a:Address>{url}</a:Address><a:ReferenceParameters><w:Id>7</w:Id></a:ReferenceParameters>\
                 </n:SubscriptionReference><n:CurrentTime>2001-01-01T00:00:00Z</n:CurrentTime>\
                 <n:TerminationTime>2001-01-01T{term}Z</n:TerminationTime></n:Response>"
            );
            (StatusCode::OK, envelope(SOAP_11, "", &response))
        };
        runtime().spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        producer
    }

    fn register(&self, user: &Client) -> Reply {
        let publisher = reference("b:PublisherReference", &self.url);
        user.soap(&format!(
            "<b:RegisterPublisher>{publisher}<b:Topic>t:wind</b:Topic><b:Demand>true</b:Demand></b:RegisterPublisher>"
        ))
    }

    #[track_caller]
    fn next(&self, operation: &str) -> String {
        let request = eventually(operation, || {
            let mut requests = self.requests.lock().unwrap();
            (!requests.is_empty()).then(|| requests.remove(0))
        });
        assert_eq!(texts(&request, operation).len(), 1, "{request}");
        request
    }
}

#[test]
fn a_demand_based_publisher_is_subscribed_to_once_and_paused_while_nobody_listens() {
    let mut gateway = Gateway::posting("1s");
    let producer = Producer::start("01:00:00");
    let twin = gateway.twin();
    let user = twin.user("user");
    let high = twin.cleared("high", "SECRET");
    let registration = producer.register(&user).address();
    let subscribe = producer.next("Subscribe");
    assert_eq!(texts(&subscribe, "TopicExpression"), ["t:wind"]);
    assert_eq!(texts(&producer.next("PauseSubscription"), "Id"), ["7"]);

    // Neither is a demand that the publisher may hear of.
    user.pull_point("<n:TopicExpression>t:rain</n:TopicExpression>");
    high.subscribe("hidden", json!({"label": secret()})).is(201);
    let point = user.pull_point("<n:TopicExpression>t:*</n:TopicExpression>");
    producer.next("ResumeSubscription");
    let address = texts(&subscribe, "Address").remove(0);
    let nobody = twin.anonymous();
    let notify = format!("<n:Notify>{}</n:Notify>", message("t:wind", &wind(1)));
    nobody.soap_to(&address, &notify).is(202);
    nobody.soap_to(&format!("{address}0"), &notify).faults(401, "Fault", "wrong");
    nobody.soap_to(&address, "<b:DestroyRegistration/>").faults(500, "Client", "only for Notify");
    assert_eq!(user.taken(&point, "Speed"), ["1"]);

    user.soap_to(&point, "<n:DestroyPullPoint/>").is(200);
    producer.next("PauseSubscription");
    gateway.kill();
    user.soap_to(&registration, "<b:DestroyRegistration/>").is(200);
    producer.next("Unsubscribe");
    nobody.soap_to(&address, &notify).faults(401, "Fault", "gone");
}

#[test]
fn a_publishers_key_lapses_with_the_claims_of_the_one_who_registered_it() {
    let gateway = Gateway::with(&["--allow-private", "127.0.0.0/8", "--claims-lifetime", "PT2S"]);
    let user = gateway.user("user");
    let producer = Producer::start("01:00:00");
    producer.register(&user).is(200);
    let address = texts(&producer.next("Subscribe"), "Address").remove(0);
    let notify =
        || gateway.anonymous().soap_to(&address, &format!("<n:Notify>{}</n:Notify>", message("t:wind", &wind(1))));
    eventually("the lapse", || notify().text.contains("claims have lapsed").then_some(()));
    eventually("the key to work again", || {
        user.get("/v1/whoami").ok();
        (notify().status == 202).then_some(())
    });
}

#[test]
fn the_subscription_is_renewed_in_time_and_made_anew_if_the_publisher_has_lost_it() {
    let gateway = Gateway::posting("1s");
    let producer = Producer::start("00:00:08");
    let user = gateway.user("user");
    user.pull_point("");
    producer.register(&user).is(200);
    producer.next("Subscribe");
    eventually("a renewal", || {
        producer.requests.lock().unwrap().iter().any(|it| it.contains("RenewRequest")).then_some(())
    });
    producer.has_forgotten.store(true, Ordering::SeqCst);
    eventually("a new one", || {
        producer.requests.lock().unwrap().iter().any(|it| it.contains("SubscribeRequest")).then_some(())
    });
}

#[test]
fn a_registration_is_refused_with_its_reason_and_ends_at_its_time() {
    let gateway = Gateway::start();
    let producer = Producer::start("01:00:00");
    let user = gateway.user("user");
    let register = |content: &str| user.soap(&format!("<b:RegisterPublisher>{content}</b:RegisterPublisher>"));
    producer.register(&user).faults(500, "PublisherRegistrationFailedFault", "--allow-private");
    register("<b:Demand>true</b:Demand>").faults(500, "PublisherRegistrationFailedFault", "PublisherReference");
    register("<b:Topic>x:a</b:Topic>").faults(500, "InvalidTopicExpressionFault", "");
    gateway.caller("reader", &["consumer"]).soap("<b:RegisterPublisher/>").faults(
        500,
        "PublisherRegistrationRejectedFault",
        "role",
    );
    register("<b:InitialTerminationTime>PT2S</b:InitialTerminationTime>").is(200);
    eventually("its end", || user.get("/v1/data-sources").items().is_empty().then_some(()));
}
