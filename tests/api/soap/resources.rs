use crate::harness::*;

fn property(client: &Client, to: &str, name: &str) -> Reply {
    let prefixes = "xmlns:p='http://docs.oasis-open.org/wsrf/rp-2' xmlns:top='http://docs.oasis-open.org/wsn/t-1'";
    client.soap_to(to, &format!("<p:GetResourceProperty {prefixes}>{name}</p:GetResourceProperty>"))
}

#[test]
fn a_subscription_is_its_owners_to_manage_on_any_gateway_and_is_gone_when_it_expires() {
    let gateway = Gateway::start();
    let twin = gateway.twin();
    let user = twin.user("user");
    let other = twin.user("other");
    let point = gateway.user("user").soap("<n:CreatePullPoint/>").address();
    let manager =
        user.soap_subscribe(&point, "", "<n:InitialTerminationTime>PT1H</n:InitialTerminationTime>").address();
    let renew = |end: &str| format!("<n:Renew><n:TerminationTime>{end}</n:TerminationTime></n:Renew>");
    for (request, fault) in [
        (renew("PT1H").as_str(), "BaseFault"),
        ("<n:PauseSubscription/>", "PauseFailedFault"),
        ("<n:ResumeSubscription/>", "ResumeFailedFault"),
        ("<n:Unsubscribe/>", "UnableToDestroySubscriptionFault"),
    ] {
        other.soap_to(&manager, request).faults(500, fault, "someone else");
        user.soap(request).faults(500, "ResourceUnknownFault", "address of a subscription");
    }
    other.soap_to(&point, "<n:GetMessages/>").faults(500, "UnableToGetMessagesFault", "someone else");
    other.soap_to(&point, "<n:DestroyPullPoint/>").faults(500, "UnableToDestroyPullPointFault", "someone else");

    user.soap_to(&manager, &renew("2001-01-01T00:00:00Z")).faults(500, "UnacceptableTerminationTimeFault", "past");
    assert_eq!(
        user.soap_to(&manager, &renew("2099-01-01T01:00:00")).texts("TerminationTime"),
        ["2099-01-01T01:00:00Z"]
    );
    for midnight in ["2099-01-01T24:00:00", "2099-01-01T24:00:00Z"] {
        assert_eq!(user.soap_to(&manager, &renew(midnight)).texts("TerminationTime"), ["2099-01-02T00:00:00Z"]);
    }
    for never in ["", "9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59", "10000-01-01T00:00:00Z"] {
        assert!(user.soap_to(&manager, &renew(never)).text.contains("xsi:nil=\"true\""), "{never}");
    }
    user.soap_to(&manager, &renew("9999-12-3 or so")).faults(500, "UnacceptableTerminationTimeFault", "neither");
    user.soap_to(&manager, &renew("PT2S")).is(200);
    eventually("its deletion", || user.get("/v1/subscriptions").items().is_empty().then_some(()));
    user.soap_to(&manager, &renew("PT1H")).faults(500, "ResourceUnknownFault", "no subscription");
}

#[test]
fn a_pull_point_gives_each_message_once_and_takes_its_subscriptions_along() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let point = user.pull_point("");
    (1..=4).for_each(|speed| _ = user.notify("", &wind(speed)).is(202));
    let take = |most: &str| {
        user.soap_to(&point, &format!("<n:GetMessages><n:MaximumNumber>{most}</n:MaximumNumber></n:GetMessages>"))
    };
    take("-1").faults(500, "UnableToGetMessagesFault", "MaximumNumber");
    assert_eq!(["0", "1", &"9".repeat(30), "5"].map(|most| take(most).texts("Speed").concat()), ["", "1", "234", ""]);
    user.soap_to(&point, "<n:DestroyPullPoint/>").is(200);
    take("1").faults(500, "ResourceUnknownFault", "pull point");
    assert!(user.get("/v1/subscriptions").items().is_empty());
}

#[test]
fn the_broker_a_subscription_and_a_registration_have_their_properties() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let other = gateway.user("other");
    user.notify("t:a/b", &wind(1)).is(202);
    assert_eq!(property(&user, "/soap", "n:TopicExpression").texts("TopicExpression"), ["t:a/b"]);
    assert!(
        property(&user, "/soap", "top:TopicSet").text.contains(r#"<a xmlns="urn:t"><b xmlns="" wstop:topic="true">"#)
    );
    assert_eq!(property(&user, "/soap", "n:TopicExpressionDialect").texts("TopicExpressionDialect").len(), 4);
    assert_eq!(property(&user, "/soap", "b:RequiresRegistration").texts("RequiresRegistration"), ["false"]);
    property(&user, "/soap", "n:Filter").faults(500, "InvalidResourcePropertyQNameFault", "wsnt:FixedTopicSet");

    let manager =
        user.soap_subscribe(&receiver.url, "<n:MessageContent>//w:Speed &lt; 1</n:MessageContent>", "").address();
    assert_eq!(property(&user, &manager, "n:Filter").texts("MessageContent"), ["//w:Speed < 1"]);
    assert_eq!(property(&user, &manager, "n:ConsumerReference").address(), receiver.url);
    assert_ne!(property(&other, &manager, "n:ConsumerReference").address(), receiver.url);
    assert_eq!(property(&user, &manager, "n:CreationTime").texts("CreationTime").len(), 1);

    let register = format!(
        "<b:RegisterPublisher>{}<b:Topic>t:a</b:Topic></b:RegisterPublisher>",
        reference("b:PublisherReference", "urn:p")
    );
    let registration = user.soap(&register).address();
    assert_eq!(property(&user, &registration, "b:PublisherReference").address(), "urn:p");
    assert_eq!(property(&user, &registration, "b:Topic").texts("Topic"), ["t:a"]);
    property(&other, &registration, "b:PublisherReference").faults(500, "BaseFault", "someone else");
    other.soap_to(&registration, "<b:DestroyRegistration/>").faults(500, "ResourceNotDestroyedFault", "someone else");
    user.soap_to(&registration, "<b:DestroyRegistration/>").is(200);
    property(&user, &registration, "b:Demand").faults(500, "ResourceUnknownFault", "registration");
}

#[test]
fn a_publishers_reference_parameters_are_shown_only_to_the_one_who_registered_it() {
    let gateway = Gateway::start();
    let publisher =
        "<a:Address>urn:p</a:Address><a:ReferenceParameters><w:Key>Nightjar</w:Key></a:ReferenceParameters>";
    let register =
        format!("<b:RegisterPublisher><b:PublisherReference>{publisher}</b:PublisherReference></b:RegisterPublisher>");
    let registration = gateway.user("user").soap(&register).address();
    let keys = |reader: Client| property(&reader, &registration, "b:PublisherReference").texts("Key");
    assert_eq!(keys(gateway.user("user")), ["Nightjar"]);
    assert!(keys(gateway.admin()).is_empty());
}

#[test]
fn a_registration_with_too_many_topics_is_refused_and_not_cut_short() {
    let gateway = Gateway::start();
    let register = format!("<b:RegisterPublisher>{}</b:RegisterPublisher>", "<b:Topic>a</b:Topic>".repeat(1001));
    gateway.user("user").soap(&register).faults(500, "InvalidTopicExpressionFault", "1000 topics");
}
