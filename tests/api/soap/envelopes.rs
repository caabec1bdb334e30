use crate::harness::*;

#[test]
fn the_committed_wsdl_and_schema_are_those_that_are_served() {
    let gateway = Gateway::with(&["--public-url", "http://127.0.0.1:8080"]);
    let served = gateway.anonymous().get("/soap?WSDL").text.replace("http://127.0.0.1:8080/soap?xsd=", "");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/xsd/infod.wsdl");
    if std::env::var_os("UPDATE_WSDL").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(committed == served, "xsd/infod.wsdl is stale; run `UPDATE_WSDL=1 cargo test wsdl`");

    let schema = gateway.anonymous().get("/soap?xsd").text;
    for name in served.split("element=\"infod:").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(schema.contains(&format!("<xs:element name=\"{name}\"")), "{name} is not in the schema");
    }
}

#[test]
fn a_bad_envelope_gets_the_right_fault_and_changes_nothing() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let create = "<n:CreatePullPoint/>";
    for (version, media_type, status, code) in
        [(SOAP_11, "text/xml", 500, "Client"), (SOAP_12, "application/soap+xml", 400, "Sender")]
    {
        let send = |text: &str| user.send("POST", "/soap", media_type, text);
        let good = envelope(version, "", create);
        for (text, words) in [
            (good[..good.len() - 5].to_owned(), "line 1"),
            (String::new(), "no root"),
            ("{}".to_owned(), "no root"),
            ("<a/>".to_owned(), "not a SOAP Envelope"),
            (format!("<!DOCTYPE s:Envelope [<!ENTITY e 'x'>]>{good}"), "DOCTYPE"),
            (format!("<!DOCTYPE s:Envelope SYSTEM 'none.dtd'>{good}"), "DOCTYPE"),
            (envelope(version, "", ""), "one element"),
            (envelope(version, "", &create.repeat(2)), "one element"),
            (envelope(version, "", "<n:CreatePulPoint/>"), "did you mean"),
            (envelope(version, "", "<i:CreatePullPoint/>"), "wsn/b-2}CreatePullPoint"),
            (envelope(version, "", "<n:CreatePullPoint><n:Size/></n:CreatePullPoint>"), "`Size` is unknown"),
        ] {
            send(&text).faults(status, code, words);
        }
        send(&envelope(version, "<w:Trace s:mustUnderstand='1'/>", create)).faults(500, "MustUnderstand", "Trace");
        send(&envelope("urn:soap:3", "", create)).faults(500, "VersionMismatch", "urn:soap:3");
        send(&envelope(version, "", &("<a>".repeat(5000) + &"</a>".repeat(5000)))).faults(413, code, "nesting");
        let namespaces: String = (0..600).map(|n| format!(" xmlns:p{n}='urn:{n}'")).collect();
        send(&envelope(version, "", &format!("<a{namespaces}/>"))).faults(413, code, "namespaces");
    }
    user.send("POST", "/soap", "multipart/related", "--").faults(415, "Client", "MTOM");
    user.soap_to("/soap?classification=SECRET", create).faults(500, "Client", "no query parameters");
    user.soap_to("/soap/nothing/x", create).faults(500, "ResourceUnknownFault", "nothing takes");
    assert!(user.get("/v1/consumers").items().is_empty());
}

#[test]
fn the_habits_of_clients_are_met() {
    let gateway = Gateway::start();
    let user = gateway.user("user").with_header("SOAPAction", "\"urn:wrong\"");
    let header = "<a:MessageID s:mustUnderstand='true'>urn:m:&lt;1</a:MessageID><a:Action s:mustUnderstand='1'/>\
        <a:ReplyTo><a:Address>urn:elsewhere</a:Address></a:ReplyTo><w:Trace s:mustUnderstand='0'/>\
        <w:Hop s:mustUnderstand='1' s:role='urn:proxy'/>";
    let text = envelope(SOAP_12, header, "<n:CreatePullPoint><w:Extension/></n:CreatePullPoint>");
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [format!("\u{feff}\n<?xml version='1.0'?>{text}").into_bytes(), utf16] {
        let reply = user.send("POST", "/soap", "text/xml", body);
        assert_eq!(reply.texts("RelatesTo"), ["urn:m:<1"]);
        assert!(reply.header("content-type").starts_with("application/soap+xml") && reply.text.contains(SOAP_12));
    }
    let point = user.pull_point("");
    user.notify("", &wind(1)).is(202);
    assert_eq!(user.soap_with("/soap", &format!("<a:To> {point} </a:To>"), "<n:GetMessages/>").texts("Speed"), ["1"]);
}

#[test]
fn users_text_stays_text_in_faults_and_messages() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let reply = user.soap_subscribe("c", "<n:TopicExpression Dialect='&lt;/x>&amp;'>a</n:TopicExpression>", "");
    reply.faults(500, "TopicExpressionDialectUnknownFault", "</x>&");

    let point = user.pull_point("");
    user.source("s");
    user.report("s?topic=%3Cb%3E/c%20d", json!({"Note": "</Note>]]>&\u{1}", "<odd name>": "x"}));
    let reply = user.soap_to(&point, "<n:GetMessages/>");
    assert_eq!(reply.texts("Note"), ["</Note>]]>&\u{fffd}"]);
    assert_eq!(reply.texts("_x003C_odd_x0020_name_x003E_"), ["x"]);
    let current = format!("<n:GetCurrentMessage><n:Topic>{}</n:Topic></n:GetCurrentMessage>", reply.texts("Topic")[0]);
    assert_eq!(user.soap(&current).texts("Note").len(), 1);
}

#[test]
fn what_would_spoil_an_envelope_for_other_parsers_is_refused_or_respelt() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let point = user.pull_point("");
    user.source("s");
    for payload in
        ["<a xmlns:p=''/>", "<a xmlns:xmlns='urn:x'/>", "<:a/>", "<a :b='1'/>", "<a><?a:b x?></a>", "<a xmlns='a b'/>"]
    {
        user.notify("", payload).faults(500, "Client", "not well formed");
        user.publish("s", XML, payload).refused(400, "not well formed");
    }
    user.publish("s?topic={http://www.w3.org/2000/xmlns/}a", JSON, "{}").refused(422, "namespace");
    user.report("s", json!({"ș": 1}));
    user.state("s", r":a a <urn:class:4711> ; :p 'x\r\ny' .");
    let reply = user.soap_to(&point, "<n:GetMessages/>");
    assert_eq!([reply.texts("_x0219_"), reply.texts("p"), reply.texts("type")], [["1"], ["x\r\ny"], [""]]);

    user.enter("publishers/odd", json!({"name": "a\u{1}&b\r"}));
    for (query, name) in [("SELECT ?o { ?s ?p ?o }", "literal"), ("CONSTRUCT WHERE { ?s ?p ?o }", "Description")] {
        let reply = user
            .soap(&format!("<i:GetMetadata><i:INFODQueryExpression>{query}</i:INFODQueryExpression></i:GetMetadata>"));
        assert!(reply.texts(name).contains(&"a\u{fffd}&b\r".to_owned()), "{}", reply.text);
    }
    user.soap_with("/soap/", "<a:Bogus s:mustUnderstand='1'/>", "<n:CreatePullPoint/>").faults(
        500,
        "MustUnderstand",
        "Bogus",
    );
}
