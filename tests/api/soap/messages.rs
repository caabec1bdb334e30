use crate::harness::*;

fn wind_schema() -> Value {
    let wind = "<xs:element name='Wind'><xs:complexType><xs:sequence><xs:element name='Speed' type='xs:int'/></xs:sequence></xs:complexType></xs:element>";
    xsd("targetNamespace='urn:w' elementFormDefault='qualified'", wind)
}

#[test]
fn a_payload_whose_root_is_a_vocabularys_is_validated_and_a_notify_is_all_or_nothing() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.admin().vocabulary("wind", "data", wind_schema()).ok();
    user.subscribe("c", json!({"vocabulary": "wind"})).is(201);
    let notify = |payloads: [&str; 2]| {
        user.soap(&format!("<n:Notify>{}</n:Notify>", payloads.map(|it| message("", it)).concat()))
    };
    notify([&wind(1), "<w:Wind><w:Speed>fast</w:Speed></w:Wind>"]).faults(500, "Client", "message 2");
    notify([&wind(2), "text"]).faults(500, "Client", "one XML element");
    notify([&wind(3), "<w:Rain><w:Speed>fast</w:Speed></w:Rain>"]).is(202);
    assert_eq!(user.got("c", "/data"), json!([{"Speed": 3}]));
}

#[test]
fn a_notify_goes_through_the_source_that_it_names_or_else_the_callers_own() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let other = gateway.user("other");
    user.source("mast");
    user.enter("publishers/office", json!({}));
    user.subscribe("c", json!({})).is(201);
    let from = |producer: &str| {
        let named = reference("n:ProducerReference", &producer.replace("HERE", &gateway.url)) + "<n:Message>";
        message("", &wind(1)).replace("<n:Message>", &named)
    };
    let notify = |messages: String| format!("<n:Notify>{messages}</n:Notify>");
    user.soap(&notify(from("HERE/v1/data-sources/mast"))).is(202);
    user.soap_to("/soap/data-sources/mast", &notify(from("urn:sensor:1"))).is(202);
    user.soap(&notify(from("urn:sensor:1"))).is(202);
    other.notify("", &wind(1)).is(202);
    let items = user.drain("c");
    let sources: Vec<_> = each(&items, "source").into_iter().map(|url| url.rsplit('/').next().unwrap()).collect();
    assert!(sources[..2] == ["mast"; 2] && sources[2] != sources[3] && sources[3].starts_with("soap."), "{sources:?}");

    other.soap(&notify(from("HERE/v1/data-sources/mast"))).faults(500, "Client", "someone else");
    user.soap(&notify(from("HERE/v1/data-sources/none"))).faults(500, "ResourceUnknownFault", "none");
    user.soap(&notify(from("mats"))).faults(500, "ResourceUnknownFault", "mats");
    user.soap(&notify(from("HERE/v1/publishers/office"))).faults(500, "Client", "name a data source");
    user.soap(&notify(from("HERE/v1/data-sources/mast") + &from("urn:x"))).faults(500, "Client", "one data source");
    gateway.caller("reader", &["subscriber"]).notify("", &wind(1)).faults(500, "Client", "role `publisher`");
    assert!(user.drain("c").is_empty());
}

#[test]
fn a_notify_that_is_sent_again_under_its_idempotency_key_publishes_nothing() {
    let gateway = Gateway::start();
    let user = gateway.user("user").with_header("Idempotency-Key", "k");
    user.subscribe("c", json!({})).is(201);
    for attempt in 1..=2 {
        let header = format!("<a:MessageID>urn:try:{attempt}</a:MessageID>");
        user.soap_with("/soap", &header, &format!("<n:Notify>{}</n:Notify>", message("", &wind(1)))).is(202);
    }
    user.notify("", &wind(2)).faults(500, "Client", "Idempotency-Key");
    assert_eq!(user.drain("c").len(), 1);
}

#[test]
fn a_wsn_consumer_gets_every_kind_of_event_as_xml() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    gateway.admin().vocabulary("wind", "data", wind_schema()).ok();
    let consumer = user.enter("consumers/c", json!({"endpoint": {"url": receiver.url, "format": "wsn"}}));
    user.enter("subscriptions/all", json!({"consumers": ["c"]}));
    user.enter("data-sources/typed", json!({"vocabulary": "wind"}));
    user.source("s");
    let xml = "<p:a xmlns:p='urn:p' xmlns:q='urn:q' type='q:T'><!-- kept --> <b>1.50</b></p:a>";
    user.publish("s", XML, format!("<?xml version='1.0'?>{xml}")).is(202);
    user.report("s", json!({"tag": ["x", "y"]}));
    user.report("typed", json!({"Speed": 7}));
    user.state("s", ":a :name 'n' .");
    user.publish("s", "image/png", [0, 1, 2]).is(202);
    user.notify("t:a/b", "<w:Gust kind='t:Strong'/>").is(202);

    let sent = receiver.answered(200, 6);
    assert!(sent.iter().all(|it| texts(&it.body, "Notify").len() == 1 && it.is_signed_with(&consumer["secret"])));
    assert!(sent[0].body.contains(xml) && sent[0].header("soapaction").ends_with("/Notify\""));
    assert_eq!(texts(&sent[1].body, "tag"), ["x", "y"]);
    assert_eq!(texts(&sent[2].body, "Wind"), ["7"]);
    assert!(texts(&sent[3].body, "RDF").len() == 1 && texts(&sent[3].body, "name") == ["n"]);
    assert_eq!(texts(&sent[4].body, "Opaque"), ["AAEC"]);
    assert!(sent[5].body.contains("<w:Gust xmlns:t=\"urn:t\" xmlns:w=\"urn:w\" kind='t:Strong'/>"), "{}", sent[5].body);
}

#[test]
fn an_endpoint_gets_the_version_and_the_parameters_that_it_subscribed_with_and_raw_if_it_asks() {
    let gateway = Gateway::posting("50ms,50ms,1s,1s,1s,1s,1m");
    let receiver = Receiver::answering(None);
    let user = gateway.user("user");
    let subscribe = format!(
        "<n:Subscribe><n:ConsumerReference><a:Address>{}</a:Address><a:ReferenceParameters><w:Box>7</w:Box></a:ReferenceParameters>\
         </n:ConsumerReference><n:SubscriptionPolicy><n:UseRaw/></n:SubscriptionPolicy></n:Subscribe>",
        receiver.url
    );
    let manager = user.send("POST", "/soap", "application/soap+xml", envelope(SOAP_12, "", &subscribe)).address();
    user.notify("", &wind(1)).is(202);
    user.notify("", &wind(2)).is(202);
    user.soap_to(&manager, "<n:Unsubscribe/>").is(200);
    receiver.answer(200);

    let sent = receiver.answered(200, 2).remove(1);
    assert!(
        sent.header("content-type").starts_with("application/soap+xml") && sent.body.contains("IsReferenceParameter")
    );
    assert_eq!([texts(&sent.body, "Box"), texts(&sent.body, "Body")], [["7"], ["2"]]);
    assert!(texts(&sent.body, "Notify").is_empty());
    eventually("its consumer to go", || user.get("/v1/consumers").items().is_empty().then_some(()));
}

#[test]
fn a_bundle_is_one_notify_with_several_messages() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    user.enter("consumers/c", json!({"endpoint": {"url": receiver.url, "format": "wsn"}, "delivery": {"bundle": {}}}));
    user.enter("subscriptions/all", json!({"consumers": ["c"]}));
    user.source("s");
    user.report("s", json!([{"n": 1}, {"n": 2}]));
    assert_eq!(texts(&receiver.answered(200, 1)[0].body, "NotificationMessage").len(), 2);
}

#[test]
fn the_current_message_is_the_last_on_its_topic_and_outlives_a_restart() {
    let mut gateway = Gateway::start();
    let user = gateway.user("user");
    let point = user.soap("<n:CreatePullPoint/>").address();
    [("t:a", 1), ("t:a", 2), ("t:a/b", 3)]
        .into_iter()
        .for_each(|(topic, speed)| _ = user.notify(topic, &wind(speed)).is(202));
    user.soap_to(&point, &format!("<n:Notify>{}</n:Notify>", message("t:a", &wind(4)))).is(202);
    gateway.crash_and_restart();

    let user = gateway.user("user");
    let current =
        |topic: &str| user.soap(&format!("<n:GetCurrentMessage><n:Topic>{topic}</n:Topic></n:GetCurrentMessage>"));
    assert_eq!([current("t:a").texts("Speed"), user.taken(&point, "Speed")], [["2"], ["4"]]);
    user.enter("data-sources/keyed", json!({"key": "Speed"}));
    user.report("keyed?topic={urn:t}a", json!({"Speed": 5}));
    assert_eq!(current("t:a").texts("Speed"), ["5"]);
    user.delete("/v1/data-sources/keyed/records/5").is(204);
    assert_eq!(current("t:a").texts("Speed"), ["2"]);
    current("t:b").faults(500, "NoCurrentMessageOnTopicFault", "{urn:t}b");
    current("t:a/*").faults(500, "MultipleTopicsSpecifiedFault", "");
    current("t:a|t:b").faults(500, "MultipleTopicsSpecifiedFault", "");
    current("x:a").faults(500, "InvalidTopicExpressionFault", "not declared");
}

#[test]
fn a_fault_that_blames_the_message_is_a_dead_letter_and_any_other_is_retried() {
    let gateway = Gateway::posting("10ms,10ms,1h");
    let user = gateway.user("user");
    let mut codes = ["s:Server", "s:Client.Authentication", "s:Client.Invalid"].into_iter();
    let endpoint = Mock::start(move |_| match codes.next() {
        Some(code) => {
            let fault = format!("<s:Fault><faultcode>{code}</faultcode><faultstring>No</faultstring></s:Fault>");
            (axum::http::StatusCode::INTERNAL_SERVER_ERROR, envelope(SOAP_11, "", &fault))
        }
        None => Default::default(),
    });
    user.soap_subscribe(&endpoint.url, "", "").is(200);
    [1, 2].into_iter().for_each(|speed| _ = user.notify("", &wind(speed)).is(202));
    let speeds: Vec<_> = endpoint.calls(4).iter().flat_map(|call| texts(&call.body, "Speed")).collect();
    assert_eq!(speeds, ["1", "1", "1", "2"]);
    assert_eq!(user.dead_letters(each(&user.get("/v1/consumers").items(), "id")[0]).len(), 1);
}

#[test]
fn a_topic_keeps_its_publishers_prefixes_across_a_restart_and_a_link() {
    let mut network = Network::of("ab");
    network.link("a-b", json!({}));
    let points = ['a', 'b'].map(|node| network.user(node).pull_point(""));
    network.settle();
    network.user('a').notify("t:Device/w:Trigger/Relay", &wind(1)).is(202);
    network.settle();
    network.crash_and_restart('a');
    for (node, point) in ['a', 'b'].into_iter().zip(points) {
        let reply = network.user(node).soap_to(&point, "<n:GetMessages/>");
        assert_eq!(reply.texts("Topic"), ["t:Device/w:Trigger/Relay"]);
        assert!(reply.text.contains(r#"xmlns:t="urn:t""#) && reply.text.contains(r#"xmlns:w="urn:w""#));
    }
}
