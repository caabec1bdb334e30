use crate::harness::*;

#[test]
fn a_label_holds_wherever_it_stands_and_comes_with_what_it_labels() {
    let gateway = Gateway::start();
    let high = gateway.cleared("high", "SECRET");
    let low = gateway.user("low");
    let high_point = high.pull_point("");
    let low_point = low.pull_point("");
    let label = stanag("SECRET");
    let plain = message("t:a", &wind(2));
    let bound = format!(
        "<Security xmlns='{WSSE}' s:mustUnderstand='1'><BindingInformation xmlns='urn:nato:stanag:4778:bindinginformation:1:0'>\
         <MetadataBindingContainer><MetadataBinding><Metadata>{label}</Metadata></MetadataBinding></MetadataBindingContainer>\
         </BindingInformation></Security>"
    );
    let metadata = format!(
        "<n:ProducerReference><a:Address>urn:p</a:Address><a:Metadata>{label}</a:Metadata></n:ProducerReference><n:Message>"
    );
    low.notify("t:a", &wind(1)).is(202);
    for (header, content) in [
        (label.as_str(), plain.clone()),
        (&bound, plain.clone()),
        ("", plain.clone() + &label),
        ("", plain.replace("<n:Message>", &metadata)),
        ("", plain.replace("</w:Wind>", &format!("{label}</w:Wind>"))),
        (&label, message("t:hidden", &wind(2))),
    ] {
        low.soap_with("/soap", header, &format!("<n:Notify>{content}</n:Notify>")).is(202);
    }
    low.soap_with("/soap", &stanag("COSMIC"), &format!("<n:Notify>{plain}</n:Notify>")).faults(500, "Client", "COSMIC");

    assert_eq!(low.taken(&low_point, "Speed"), ["1"]);
    let reply = high.soap_to(&high_point, "<n:GetMessages/>");
    assert_eq!(reply.texts("Speed").concat(), "1222222");
    assert!(reply.texts("Header")[0].contains("SECRET") && reply.texts("Metadata")[1].contains("SECRET"));

    let current = "<n:GetCurrentMessage><n:Topic>t:a</n:Topic></n:GetCurrentMessage>";
    assert_eq!([low.soap(current).texts("Speed"), high.soap(current).texts("Speed")], [["1"], ["2"]]);
    let topics =
        "<GetResourceProperty xmlns='http://docs.oasis-open.org/wsrf/rp-2'>n:TopicExpression</GetResourceProperty>";
    assert_eq!([&low, &high].map(|reader| reader.soap(topics).texts("TopicExpression").len()), [1, 2]);
}

#[test]
fn a_label_in_the_header_labels_the_entry_that_is_written() {
    let gateway = Gateway::start();
    let high = gateway.cleared("high", "SECRET");
    let low = gateway.user("low");
    let label = stanag("SECRET");
    gateway.admin().vocabulary("v", "property", record(json!({"n": "integer"}))).ok();
    high.soap_with("/soap", &label, "<i:CreatePublisherEntry><i:Identifier>p</i:Identifier></i:CreatePublisherEntry>")
        .is(200);
    high.soap("<i:ReplacePublisherEntry><i:EntryReference>p</i:EntryReference></i:ReplacePublisherEntry>").is(200);
    high.enter("publishers/open", json!({}));
    assert_eq!(each(&low.get("/v1/publishers").items(), "id"), ["open"]);

    let query = "<i:GetMetadata><i:INFODQueryExpression>SELECT ?p { ?p a &lt;urn:infod:Publisher> }</i:INFODQueryExpression></i:GetMetadata>";
    assert_eq!([&low, &high].map(|reader| reader.soap(query).texts("uri").len()), [1, 2]);
    assert_eq!(high.soap(query).texts("Classification"), ["SECRET"]);
    assert_eq!(low.soap(&query.replace("SELECT ?p", "ASK")).texts("boolean"), ["true"]);

    let describe = |id: &str| {
        let instance = format!(
            "<i:CreatePropertyVocabularyInstance><i:EntryReference>/v1/publishers/{id}</i:EntryReference><i:VocabularyReference>v</i:VocabularyReference>\
             <i:PropertyVocabularyInstanceBody><n>1</n></i:PropertyVocabularyInstanceBody></i:CreatePropertyVocabularyInstance>"
        );
        high.soap_with("/soap", &label, &instance)
    };
    describe("p").is(200);
    describe("open").faults(500, "Client", "label one of them first");
}

#[test]
fn a_constraint_is_not_got_round_by_asking_for_the_current_message() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"constraint": "consumer.id = 'friend'"}));
    user.report("s?topic=a", json!({}));
    let current = "<n:GetCurrentMessage><n:Topic>a</n:Topic></n:GetCurrentMessage>";
    gateway.user("other").soap(current).faults(500, "NoCurrentMessageOnTopicFault", "");
}

#[test]
fn a_payload_has_the_label_of_every_vocabulary_with_its_root_and_is_read_by_the_oldest() {
    let gateway = Gateway::start();
    let officer = gateway.officer();
    let high = gateway.cleared("high", "SECRET");
    let low = gateway.user("low");
    let schema = xsd(
        "targetNamespace='urn:w'",
        "<xs:element name='Car'><xs:complexType><xs:sequence><xs:element name='n'/></xs:sequence></xs:complexType></xs:element>",
    );
    officer.enter("admin/vocabularies/old", json!({"schema": schema, "label": secret()}));
    officer.enter("admin/vocabularies/new", json!({"schema": schema}));
    high.subscribe("high", json!({"vocabulary": "old"})).is(201);
    let point = low.pull_point("");
    [&high, &low].iter().for_each(|sender| _ = sender.notify("", "<w:Car><n>1</n></w:Car>").is(202));
    assert_eq!((high.drain("high").len(), low.taken(&point, "Car").len()), (1, 0));
}

#[test]
fn a_source_or_a_label_that_is_nearly_named_is_not_passed_over() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/guard", json!({"label": secret()}));
    let point = user.pull_point("");
    let plain = format!("<n:Notify>{}</n:Notify>", message("", &wind(1)));
    let from = |reference: String| user.soap(&plain.replace("<n:Message>", &(reference + "<n:Message>")));
    let astray = format!("{}/v1/data-sources/guard/events", gateway.url);
    from(reference("n:ProducerReference", "guard")).is(202);
    from(reference("n:ProducerReference", &astray)).faults(500, "ResourceUnknownFault", "no entry");
    from(reference("n:ProducerReference", "guard").replace("Address", "Adress")).faults(500, "Client", "Address");
    user.soap_with("/soap", &format!("<a:To>{astray}</a:To>"), &plain).faults(500, "ResourceUnknownFault", "no entry");
    let elsewhere = "<MetadataReference xmlns='urn:nato:stanag:4778:bindinginformation:1:0' URI='urn:label'/>";
    for header in [elsewhere, &stanag("SECRET").replace("xmlns=", "x=")] {
        user.soap_with("/soap", header, &plain).faults(500, "Client", "STANAG 4774");
    }
    assert!(user.taken(&point, "Speed").is_empty());
}

#[test]
fn a_misspelt_source_is_refused_under_any_host_and_a_strangers_reference_is_not() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/guard", json!({"label": secret()}));
    let point = user.pull_point("");
    let plain = format!("<n:Notify>{}</n:Notify>", message("", &wind(1)));
    let from = |address: &str| {
        user.soap(&plain.replace("<n:Message>", &(reference("n:ProducerReference", address) + "<n:Message>")))
    };
    for address in [
        "https://gateway.example/soap/data-sources/gaurd",
        "https://gateway.example/v1/data-sources/Guard/events",
        "https://gateway.example/soap/datasources/guard",
        "data-sources/guard",
        &format!("{}/guard", gateway.url),
        &format!("{}/soap/data-sources/unheard-of", gateway.url.replace("127.0.0.1", "localhost")),
    ] {
        from(address).faults(500, "ResourceUnknownFault", "no data source");
    }
    let to = "<a:To>https://gateway.example/soap/data-source/guard</a:To>";
    user.soap_with("/soap", to, &plain).faults(500, "ResourceUnknownFault", "did you mean");
    assert!(user.taken(&point, "Speed").is_empty());

    for address in
        ["urn:example:mast", "http://mast.example/services/guard", "https://b.example/soap/data-sources/wind"]
    {
        from(address).is(202);
    }
    assert_eq!(user.taken(&point, "Speed").len(), 3);
}
