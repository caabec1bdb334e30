use crate::harness::*;

fn call(client: &Client, operation: &str, content: &str) -> Reply {
    client.soap(&format!("<i:{operation}>{content}</i:{operation}>"))
}

fn read(client: &Client, url: &str) -> Value {
    client.get(&url[url.find("/v1/").unwrap()..]).ok()
}

#[test]
fn an_entry_is_replaced_without_losing_what_only_rest_can_say() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    gateway.admin().vocabulary("v", "property", record(json!({"n": "integer"}))).ok();
    let endpoint = json!({"url": receiver.url, "format": "json", "headers": {"x-key": "k"}});
    let before =
        user.enter("consumers/c", json!({"endpoint": endpoint, "description": "d", "properties": {"v": {"n": 1}}}));
    let content = reference("i:ConsumerEntryReference", "c") + &reference("i:WSReference", &receiver.url);
    let url = call(&user, "ReplaceConsumerEntry", &(content.clone() + "<i:ConsumerName> A &amp; B </i:ConsumerName>"))
        .address();
    let after = read(&user, &url);
    assert_eq!((&after["name"], &after["description"]), (&json!("A & B"), &Value::Null));
    ["endpoint", "properties", "secret"].iter().for_each(|field| assert_eq!(after[field], before[field]));

    call(&gateway.user("other"), "ReplaceConsumerEntry", &content).faults(500, "BaseFault", "someone else");
    call(&user, "ReplaceConsumerEntry", &(content + "<i:ConsumerNam/>")).faults(
        500,
        "BaseFault",
        "did you mean `ConsumerName`",
    );
    call(&user, "CreateConsumerEntry", "<i:Identifier>c</i:Identifier>").faults(500, "BaseFault", "exists already");
    call(&user, "CreateConsumerEntry", "<w:Label/>").faults(500, "BaseFault", "`Label` is unknown");
    call(&user, "DropPublisherEntry", &reference("i:PublisherEntryReference", &url)).faults(
        500,
        "BaseFault",
        "not the address of a publisher",
    );
    call(&user, "DropPublisherEntry", &reference("i:PublisherEntryReference", "none")).faults(
        500,
        "ResourceUnknownFault",
        "none",
    );
}

#[test]
fn vocabularies_and_their_instances_come_as_elements_or_as_text() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let schema = xsd("", "<xs:element name='Rating' type='xs:int'/><xs:element name='Town' type='xs:string'/>");
    let named =
        |body: &str| format!("<i:VocabularyName>dealer</i:VocabularyName><i:VocabularyBody>{body}</i:VocabularyBody>");
    let schema = schema.as_str().unwrap();
    call(&user, "CreatePropertyVocabulary", &named(schema)).faults(500, "BaseFault", "admin");
    call(&admin, "CreatePropertyVocabulary", &named("{")).faults(500, "BaseFault", "JSON");
    let bodies = [schema.to_owned(), schema.replace('<', "&lt;"), record(json!({"Rating": "integer"})).to_string()];
    let vocabularies = bodies.map(|body| call(&admin, "CreatePropertyVocabulary", &named(&body)).address());
    assert!(vocabularies[0].ends_with("/v1/vocabularies/dealer") && vocabularies[1] != vocabularies[0]);

    let publisher = call(&user, "CreatePublisherEntry", "").address();
    for vocabulary in &vocabularies {
        let describe = |body: &str| {
            let references =
                reference("i:EntityReference", &publisher) + &reference("i:PropertyVocabularyReference", vocabulary);
            let body = format!("<i:PropertyVocabularyInstanceBody>{body}</i:PropertyVocabularyInstanceBody>");
            call(&user, "CreatePropertyVocabularyInstance", &(references + &body))
        };
        describe("<Rating>high</Rating>").faults(500, "BaseFault", "Rating");
        for body in [
            "<Rating>4</Rating>",
            "<d><Rating>4</Rating></d>",
            "&lt;d>&lt;Rating>4&lt;/Rating>&lt;/d>",
            r#"{"Rating": 4}"#,
        ] {
            let instance = describe(body).address();
            assert_eq!(read(&user, &instance), json!({"Rating": 4}), "{body}");
            call(
                &user,
                "DropPropertyVocabularyInstance",
                &reference("i:PropertyVocabularyInstanceReference", &instance),
            )
            .is(200);
        }
        describe("<Rating>4</Rating>").is(200);
        let which = reference("i:VocabularyReference", vocabulary);
        call(&admin, "DropDataVocabulary", &which).faults(500, "BaseFault", "no data vocabulary");
        call(&admin, "DropPropertyVocabulary", &which).faults(500, "BaseFault", "with Cascade");
        call(&admin, "DropPropertyVocabulary", &(which + "<i:Cascade>true</i:Cascade>")).is(200);
    }
    assert!(user.get("/v1/vocabularies").items().is_empty());
}

#[test]
fn each_party_is_told_of_its_routes_in_the_notification_of_its_role() {
    let gateway = Gateway::posting("1s");
    let user = gateway.user("user");
    let receivers = [(); 3].map(|()| Receiver::answering(Some(200)));
    let roles = ["Publisher", "Subscriber", "Consumer"];
    let told = |index: usize| {
        reference("i:WSEntityIdentifier", &receivers[index].url) + "<i:Notification> TRUE </i:Notification>"
    };
    let [publisher, subscriber, _] =
        [0, 1, 2].map(|index| call(&user, &format!("Create{}Entry", roles[index]), &told(index)).address());
    call(&user, "ReplacePublisherEntry", &(reference("i:PublisherEntryReference", &publisher) + &told(0))).is(200);
    assert_eq!(user.get("/v1/consumers").items().len(), 3);
    call(&user, "CreateDataSourceEntry", &reference("i:DataSourceEntryReference", &publisher)).is(200);
    let wishes = "<i:DataConstraint>Price &lt; 5</i:DataConstraint><i:DynamicConsumerConstraint>consumer.id = 'x' OR source.id IS NOT NULL</i:DynamicConsumerConstraint>";
    let consumer = user.get("/v1/consumers").items().pop().unwrap();
    let content = reference("i:SubscriberReference", &subscriber)
        + &reference("i:StaticConsumers", consumer["id"].as_str().unwrap());
    let subscription = call(&user, "CreateSubscription", &(content + wishes)).address();
    call(&user, "DropSubscription", &reference("i:SubscriptionReference", &subscription)).is(200);

    for (role, receiver) in roles.iter().zip(&receivers) {
        for (sent, change) in receiver.answered(200, 2).iter().zip(["added", "removed"]) {
            assert!(sent.body.contains(&format!("<infod:{role}Notification change=\"{change}\">")), "{}", sent.body);
            assert_eq!(texts(&sent.body, "DataConstraint"), ["Price < 5"]);
            assert_eq!(texts(&sent.body, "SubscriptionReference"), [subscription.as_str()]);
        }
    }
    call(&user, "CreatePublisherEntry", "<i:Notification>true</i:Notification>").faults(
        500,
        "BaseFault",
        "NotificationReference",
    );
    call(&user, "GetMetadata", "<i:INFODQueryExpression Dialect='SQL'>x</i:INFODQueryExpression>").faults(
        500,
        "BaseFault",
        "sparql",
    );
}
