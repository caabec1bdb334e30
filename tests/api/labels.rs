use crate::harness::*;

/// A source `s`, and a reader with a subscription and a consumer of their own name for each clearance.
fn scene(gateway: &Gateway) -> [Client; 3] {
    let sender = gateway.cleared("sender", "TOP SECRET");
    let low = gateway.user("low");
    let high = gateway.cleared("high", "SECRET");
    sender.source("s");
    low.subscribe("low", json!({})).ok();
    high.subscribe("high", json!({})).ok();
    [sender, low, high]
}

#[test]
fn a_reader_must_pass_every_part_of_every_label() {
    let gateway = Gateway::start();
    let [sender, low, _] = scene(&gateway);
    let claims =
        json!({"clearance": "SECRET", "affiliations": ["NOR", "GBR"], "compartments": ["A"], "roles": ["medic"]});
    let reader = gateway.holding("reader", claims);
    reader.subscribe("reader", json!({})).ok();
    let labels =
        ["", "classification=secret", "classification=TOP+SECRET", "releasable_to=SWE,NOR", "releasable_to=SWE"];
    let more =
        ["compartments=A", "compartments=A,B", "roles=pilot,+medic", "roles=pilot", "label={\"roles\":[\"pilot\"]}"];
    for (n, label) in labels.iter().chain(&more).enumerate() {
        sender.report(&format!("s?{label}"), json!({"n": n}));
    }
    assert_eq!((low.got("low", "/data/n"), reader.got("reader", "/data/n")), (json!([0]), json!([0, 1, 3, 5, 7])));

    sender.enter("data-sources/s", json!({"label": {"classification": "RESTRICTED", "releasable_to": ["NOR"]}}));
    sender.report("s?releasable_to=GBR&classification=UNCLASSIFIED", json!({}));
    sender.report("s?releasable_to=SWE", json!({}));
    let joined = r#"{"classification":"RESTRICTED","releasable_to":[["NOR"],["GBR"]]}"#;
    assert_eq!(reader.got("reader", "/label"), json!([joined]));
}

#[test]
fn a_label_that_is_not_understood_is_refused_wherever_it_stands() {
    let gateway = Gateway::start();
    let [sender, _, high] = scene(&gateway);
    for (query, words) in [
        ("classification=SECRT", "SECRT"),
        ("classification=", "not a level"),
        ("releasable_to=", "not a name"),
        ("clasification=SECRET", "unknown"),
        ("label={\"clearance\":1}", "`clearance`"),
    ] {
        sender.publish(&format!("s?{query}"), JSON, "{}").refused(422, words);
    }
    sender.put("/v1/data-sources/s", json!({"label": {"classification": "SECRT"}})).refused(422, "SECRT");
    sender.put("/v1/data-sources/s", json!({"label": {"releasable": ["NOR"]}})).refused(422, "releasable_to");
    sender.put("/v1/data-sources/s", json!({"label": "SECRET"})).refused(422, "a label, such as");
    high.subscribe("high", json!({"up_to": "SECRT"})).refused(422, "SECRT");
    sender
        .publish(r#"s?label={"classification":"SECRET","classification":null}"#, JSON, "{}")
        .refused(422, "classification");
    gateway.admin().know("k", ":X <urn:infod:releasable_to> 'NOR' .").refused(422, "<urn:infod:releasableTo>");
    gateway.admin().know("k", ":X <urn:infod:classification> 'SECRT' .").refused(422, "SECRT");
    gateway.admin().put("/v1/admin/principals/a", json!({"clearance": "SECRT"})).refused(422, "SECRT");
    assert!(high.drain("high").is_empty());
}

#[test]
fn the_levels_are_configurable() {
    let gateway = Gateway::with(&["--levels", "public,internal,board"]);
    let staff = gateway.cleared("staff", "internal");
    let guest = gateway.user("guest");
    staff.source("s");
    staff.subscribe("staff", json!({})).ok();
    guest.subscribe("guest", json!({})).ok();
    ["s", "s?classification=internal", "s?classification=board"]
        .iter()
        .for_each(|source| _ = staff.report(source, json!({})));
    staff.publish("s?classification=SECRET", JSON, "{}").refused(422, "`board`");
    assert_eq!(staff.got("staff", "/classification"), json!(["public", "internal"]));
    assert_eq!(guest.got("guest", "/classification"), json!(["public"]));
}

#[test]
fn a_subscription_is_refused_at_entry_with_the_reason() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let admin = gateway.admin();
    admin.enter("admin/vocabularies/intel", json!({"schema": record(json!({"x": "integer"})), "label": secret()}));
    admin.know("k", ":Informant <urn:infod:classification> 'SECRET' ; rdfs:label 'informant' . <urn:infod:field:alias> <urn:infod:compartment> 'H' .").ok();
    sender.enter("data-sources/hidden", json!({"label": secret()}));
    sender.enter("data-sources/typed", json!({"vocabulary": "intel"}));
    for (fields, words) in [
        (json!({"up_to": "SECRET"}), "SECRET is above the clearance of `low`"),
        (json!({"vocabulary": "intel"}), "vocabulary `intel` has a label"),
        (json!({"sparql": "ASK { ?r <urn:infod:vocabulary:intel#x> 1 }"}), "vocabulary `intel` has a label"),
        (json!({"sources": ["hidden"]}), "source `hidden` has a label"),
        (json!({"sources": ["typed"]}), "source `typed` has a label"),
        (json!({"sparql": prefixed("ASK { ?x a ?c FILTER(?c = :Informant) }")}), "needs a clearance of SECRET"),
        (json!({"filter": "is_a(kind, 'Informant')"}), "needs a clearance of SECRET"),
    ] {
        low.subscribe("low", fields.clone()).refused(403, words);
        high.subscribe("high", fields).ok();
    }
    high.subscribe("high", json!({"filter": "alias = 'x'"})).refused(403, "the compartment `H`");
}

#[test]
fn both_owners_must_pass_and_up_to_caps_a_subscription() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    for (reader, name, other) in [(&low, "low", &high), (&high, "high", &low)] {
        reader.enter(&format!("consumers/{name}"), json!({"shared": true}));
        reader.delete(&format!("/v1/subscriptions/{name}")).is(204);
        other.enter(&format!("subscriptions/to-{name}"), json!({"consumers": [name]}));
    }
    high.subscribe("capped", json!({"up_to": "RESTRICTED"})).ok();
    high.enter("subscriptions/labelled", json!({"consumers": ["low", "capped"], "label": secret(), "filter": "n = 2"}));
    sender.report("s?classification=SECRET", json!({"n": 1}));
    sender.report("s", json!({"n": 2}));
    assert_eq!((low.got("low", "/subscription"), high.got("high", "/data/n")), (json!(["to-low"]), json!([2])));
    assert_eq!(high.got("capped", "/classification"), json!(["UNCLASSIFIED", "SECRET"]));

    // A publisher may write up, and to named consumers too.
    low.source("mine");
    low.report("mine?classification=SECRET&to=low,high", json!({"n": 3}));
    assert_eq!((low.got("low", "/data/n"), high.got("high", "/data/n")), (json!([]), json!([3])));
}

#[test]
fn a_source_and_a_vocabulary_label_events_as_they_were_and_as_they_are() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let vocabulary =
        |label| gateway.officer().enter("admin/vocabularies/v", json!({"schema": record(json!({})), "label": label}));
    vocabulary(Value::Null);
    sender.enter("data-sources/typed", json!({"vocabulary": "v"}));
    sender.report("s", json!({"n": 1}));
    sender.report("typed", json!({"n": 2}));
    sender.enter("data-sources/s", json!({"label": secret()}));
    vocabulary(secret());
    assert_eq!(
        (low.got("low", "/data/n"), high.got("high", "/classification")),
        (json!([]), json!(["SECRET", "SECRET"]))
    );

    sender.report("typed", json!({"n": 3}));
    vocabulary(Value::Null);
    sender.delete("/v1/data-sources/s").is(204);
    assert_eq!((low.got("low", "/data/n"), high.got("high", "/data/n")), (json!([2]), json!([3])));
}

#[test]
fn a_pull_is_capped_by_its_token_and_passes_over_what_it_may_not_see() {
    let gateway = Gateway::start();
    let [sender, _, high] = scene(&gateway);
    let lower = gateway.user("high");
    sender.report("s?classification=SECRET", (0..30).map(|n| json!({"n": n})).collect());
    sender.report("s", json!({"n": 30}));
    let hidden = high.pull("high", json!({"max": 1, "lease": "PT0S"}));
    assert_eq!(lower.post("/v1/consumers/high/ack", json!({"ids": [hidden[0]["id"]]})).ok()["acknowledged"], 0);
    assert_eq!(lower.next("high")["data"]["n"], 30);
    assert_eq!((lower.drain("high").len(), high.drain("high").len()), (0, 30));
}

#[test]
fn a_labelled_term_raises_the_events_that_state_or_entail_it() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let admin = gateway.admin();
    let terms = ":Informant <urn:infod:classification> 'SECRET' . :handles <urn:infod:classification> 'SECRET' .";
    admin.know("terms", &format!("{terms} :Courier rdfs:subClassOf :Informant .")).ok();
    admin.know("rule", "CONSTRUCT { ?a :handles ?b } WHERE { ?a :pays ?b }").ok();
    let hidden = [":p a :Courier .", ":p :pays :q ."].map(|event| sender.state("s", event));
    let open = sender.state("s", ":p :likes :Informant .");
    assert_eq!((low.event_ids("low"), &high.event_ids("high")[..2]), (vec![open], &hidden[..]));

    admin.know("facts", ":p a :Courier .").refused(422, "knowledge without its label may not state");
    admin.know("terms", terms).refused(403, "Courier");
    admin.delete("/v1/admin/knowledge/terms").refused(403, "lower");
    admin.delete("/v1/admin/knowledge/rule").refused(403, "handles");
    admin.know("terms", &format!("{terms} :Courier rdfs:subClassOf :Informant , :Person .")).ok();
    gateway.officer().delete("/v1/admin/knowledge/terms").is(204);
}

#[test]
fn a_record_brings_its_own_label_by_derive_by_cloud_event_or_by_stanag() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let derive = json!({"classification": "coalesce(level, NULL)", "releasable_to": "coalesce(nations, NULL)"});
    sender.enter("data-sources/d", json!({"derive": derive}));
    sender.publish("d", CSV, "n,level,nations\n1,secret,\n2,,\"NOR,SWE\"\n3,,\n").is(202);
    sender.publish("d", CSV, "n,level\n8,\n9,SECRT\n").refused(422, "SECRT");
    let event = json!({"specversion": "1.0", "id": "1", "source": "x", "type": "t", "label": secret().to_string(), "data": {"n": 4}});
    sender.publish("s", "application/cloudevents+json", event.to_string()).is(202);

    let event =
        json!({"specversion": "1.0", "id": "1", "source": "x", "type": "t", "releasableto": "NOR", "data": {"n": 6}});
    sender.publish("s", "application/cloudevents+json", event.to_string()).is(202);

    let xml = sender.with_header("accept", XML).post("/v1/labels", secret()).text;
    sender.publish("s", XML, format!("<report><n>5</n>{xml}</report>")).is(202);
    sender.publish("s", XML, format!("<report>{}</report>", xml.replace("SECRET", "HUSH"))).refused(422, "HUSH");
    let numbers = |got: Value| got.to_string().replace('"', "");
    assert_eq!(
        (numbers(low.got("low", "/data/n")), numbers(high.got("high", "/data/n"))),
        ("[3]".into(), "[1,3,4,5]".into())
    );
}

#[test]
fn a_record_that_lacks_the_field_of_any_part_of_its_label_is_refused() {
    let gateway = Gateway::start();
    let [sender, low, _] = scene(&gateway);
    for part in ["classification", "releasable_to", "compartments", "roles"] {
        sender.enter("data-sources/s", json!({"derive": {part: "marking"}}));
        for marking in [json!(null), json!(""), json!("  "), json!([]), json!(["SECRET", ""]), json!({"is": "SECRET"})]
        {
            sender.publish("s", JSON, json!({"marking": marking}).to_string()).refused(422, "`marking`");
        }
        sender.publish("s", JSON, r#"{"Marking": "SECRET"}"#).refused(422, "coalesce(marking, …)");
        sender.publish("s", CSV, "n,marking\n1,SECRET\n2,\n").refused(422, "`marking`");
        sender.publish("s", TURTLE, prefixed(":a :b :c .")).refused(422, "`marking`");
        sender.publish("s", "image/png", "png").refused(422, "`marking`");
    }
    sender.enter("data-sources/s", json!({"derive": {"classification": "upper(parts.marking)"}}));
    sender.publish("s", JSON, r#"{"parts": [{"marking": "unclassified"}, {"n": 1}]}"#).refused(422, "`parts.marking`");
    assert!(low.drain("low").is_empty());
}

#[test]
fn only_a_stated_default_stands_in_for_the_field_of_a_label() {
    let gateway = Gateway::start();
    let [sender, _, high] = scene(&gateway);
    let derive = |expression: &str| sender.enter("data-sources/s", json!({"derive": {"classification": expression}}));
    derive("coalesce(marking, 'SECRET')");
    sender.report("s", json!([{"n": 1}, {"marking": " "}, {"marking": "RESTRICTED"}]));
    sender.publish("s", "image/png", "png").is(202);
    sender.publish("s", JSON, r#"{"marking": {"is": "TOP SECRET"}}"#).refused(422, "`marking`");
    assert_eq!(high.got("high", "/classification"), json!(["SECRET", "SECRET", "RESTRICTED", "SECRET"]));

    for otherwise in ["", "ELSE 'UNCLASSIFIED'"] {
        derive(&format!("CASE WHEN urgent IS TRUE OR depth > 6 THEN 'SECRET' {otherwise} END"));
        sender.report("s", json!([{"depth": 7}, {"depth": 1}, {"urgent": true}]));
        for record in ["{}", r#"{"depth": ""}"#, r#"{"depth": "deep"}"#] {
            sender.publish("s", JSON, record).refused(422, "`depth`");
        }
        assert_eq!(high.got("high", "/classification"), json!(["SECRET", "UNCLASSIFIED", "SECRET"]));
    }
}

#[test]
fn the_label_of_a_cloud_event_is_read_in_any_envelope_or_the_request_is_refused() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let xml = "<event xmlns='http://cloudevents.io/xmlformat/V1' specversion='1.0'><id>1</id><classification>SECRET</classification></event>";
    let event = json!({"specversion": "1.0", "id": "1", "source": "x", "type": "t", "classification": "SECRET"});
    let object = |headers: &str, payload: &str| {
        let body = format!("--b\r\nContent-Type: {JSON}\r\n\r\n{{}}\r\n--b\r\n{headers}\r\n\r\n{payload}\r\n--b--\r\n");
        sender.publish("s", "multipart/mixed; boundary=b", body)
    };
    for format in ["+xml", "-batch+xml", "+protobuf", "+AVRO; v=1", ""] {
        sender.publish("s", &format!("application/cloudevents{format}"), xml).refused(415, "are not read");
    }
    object("Content-Type: application/cloudevents+xml", xml).refused(415, "are not read");
    object("ce-classification: SECRET", "bytes").refused(422, "`ce-classification`");
    let labelling = sender.with_header("ce-classification", "SECRET");
    labelling.publish("s", JSON, "{}").refused(422, "`specversion`");
    sender.publish("s", JSON, json!([event, {"specversion": "1.0"}]).to_string()).refused(422, "labels differ");

    let accepted = [
        sender.publish("s", XML, xml),
        sender.publish("s", "text/plain", xml),
        sender.publish("s", JSON, event.to_string()),
        sender.publish("s", "application/cloudevents+json", event.to_string().replace("classi", "dataclassi")),
        object("Content-Type: application/cloudevents+json", &event.to_string()),
        object("Content-Type: application/octet-stream", &format!("<report>{}</report>", stanag("SECRET"))),
        sender.notify("", xml),
        sender.soap_with("/soap", xml, &format!("<n:Notify>{}</n:Notify>", message("", &wind(1)))),
        labelling.notify("", &wind(1)),
    ];
    accepted.iter().for_each(|reply| _ = reply.is(202));
    assert_eq!(
        (low.drain("low").len(), high.got("high", "/classification")),
        (0, vec!["SECRET"; accepted.len()].into())
    );
}

#[test]
fn the_headers_of_a_cloud_event_are_unquoted_and_percent_decoded() {
    let gateway = Gateway::start();
    let [sender, ..] = scene(&gateway);
    let reader = gateway.holding("reader", json!({"clearance": "TOP SECRET", "compartments": ["Å\"B"]}));
    reader.subscribe("reader", json!({})).ok();
    let binary = [("specversion", "\"1.0\""), ("id", "1"), ("source", "x"), ("type", "t")]
        .iter()
        .fold(sender, |sender, (name, value)| sender.with_header(&format!("ce-{name}"), value));
    let publish =
        |name: &str, value: &str| binary.with_header(name, value).publish("s", JSON, json!({"of": value}).to_string());
    publish("ce-classification", "\"TOP SECRET\"").is(202);
    publish("ce-classification", "TOP%20SECRET").is(202);
    publish("ce-label", r#"{"classification":"TOP SECRET"}"#).is(202);
    publish("ce-compartments", r#""%C3%85\"B""#).is(202);
    publish("ce-compartments", "%C5B").refused(422, "UTF-8");
    let top = r#"{"classification":"TOP SECRET"}"#;
    assert_eq!(reader.got("reader", "/label"), json!([top, top, top, r#"{"compartments":["Å\"B"]}"#]));
}

#[test]
fn no_slip_in_a_cloud_event_drops_its_label_or_its_data() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    let publish = |sender: &Client, rest: &str| {
        let event = format!(r#"{{"specversion": "1.0", "id": "1", "source": "x", "type": "t", {rest}}}"#);
        sender.publish("s", "application/cloudevents+json", event)
    };
    publish(&sender, r#""clasification": "SECRET""#).refused(422, "did you mean `classification`?");
    publish(&sender, r#""classification": "SECRET", "classification": "UNCLASSIFIED""#).refused(422, "twice");
    publish(&sender, r#""dta": {"n": 1}"#).refused(422, "`dta`");
    let labelling = sender.with_header("ce-classification", "SECRET");
    publish(&labelling.with_header("ce-classification", "UNCLASSIFIED"), r#""data": {}"#).refused(422, "twice");
    publish(&labelling, r#""data": {"n": 2}"#).is(202);
    publish(&sender, r#""level": "info", "data": {"n": 3}"#).is(202);
    assert_eq!((low.got("low", "/data/n"), high.got("high", "/data/n")), (json!([3]), json!([2, 3])));
}

#[test]
fn a_term_that_is_labelled_later_hides_the_current_message() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    sender.publish("s?topic=news", TURTLE, prefixed(":p a :Informant .")).is(202);
    let current = "<n:GetCurrentMessage><n:Topic>news</n:Topic></n:GetCurrentMessage>";
    low.soap(current).is(200);
    gateway.admin().know("terms", ":Informant <urn:infod:classification> 'SECRET' .").ok();
    low.soap(current).faults(500, "NoCurrentMessageOnTopicFault", "news");
    assert_eq!(high.soap(current).texts("Classification"), ["SECRET"]);
}

#[test]
fn a_label_is_the_same_after_a_round_through_stanag_4774() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let label = json!({"classification": "SECRET", "releasable_to": [["NOR", "A<&>B"], ["GBR"]], "compartments": ["X", "Y"], "roles": ["medic"]});
    let xml = user.with_header("accept", XML).post("/v1/labels", label.clone()).text;
    let back = user.send("POST", "/v1/labels", XML, xml).ok();
    label.as_object().unwrap().iter().for_each(|(part, value)| assert_eq!(back[part], *value));
}

#[test]
fn a_keyed_source_has_one_label_and_its_removals_carry_it() {
    let gateway = Gateway::start();
    let [sender, low, high] = scene(&gateway);
    sender.enter("data-sources/k", json!({"key": "id"}));
    sender.publish("k?classification=SECRET", JSON, r#"{"id": 1}"#).refused(422, "one label");
    sender.report("k", json!([{"id": 1}, {"id": 2}]));
    assert_eq!((low.drain("low").len(), high.drain("high").len()), (2, 2));
    sender.enter("data-sources/k", json!({"key": "id", "label": secret()}));
    sender.report("k?classification=SECRET", json!({"id": 1, "moved": true}));
    sender.delete("/v1/data-sources/k/records/2").is(204);
    assert_eq!((low.got("low", "/change"), high.got("high", "/change")), (json!([]), json!(["changed", "removed"])));

    // A raised clearance opens a route, which gets what is current.
    gateway.cleared("low", "SECRET").enter("consumers/low", json!({}));
    gateway.cleared("low", "SECRET").subscribe("low", json!({})).ok();
    assert_eq!(gateway.cleared("low", "SECRET").got("low", "/change"), json!(["added", "removed"]));
}

/// A policy file in which SECRET needs one nation, TOP SECRET one or both projects, and the projects have rules of their own.
const POLICY: &str = r#"<SPIF xmlns="http://www.xmlspif.org/spif"><securityPolicyId name="infod" id="1.2"/>
<securityClassifications>
  <securityClassification name="UNCLASSIFIED" lacv="1" hierarchy="1"/>
  <securityClassification name="SECRET" lacv="2" hierarchy="2">
    <requiredCategory operation="onlyOne"><categoryGroup tagSetRef="Nations" tagType="enumerated" enumType="permissive"/></requiredCategory>
  </securityClassification>
  <securityClassification name="TOP SECRET" lacv="3" hierarchy="3">
    <requiredCategory operation="oneOrMore">
      <categoryGroup tagSetRef="Projects" tagType="restrictive" lacv="1"/><categoryGroup tagSetRef="1.2.2" tagType="restrictive" lacv="2"/>
    </requiredCategory>
  </securityClassification>
</securityClassifications>
<securityCategoryTagSets>
  <securityCategoryTagSet name="Nations" id="1.2.1"><securityCategoryTag name="Nations" tagType="enumerated" enumType="permissive">
    <tagCategory name="NOR" lacv="078"/><tagCategory name="SWE" lacv="752"/>
  </securityCategoryTag></securityCategoryTagSet>
  <securityCategoryTagSet name="Projects" id="1.2.2"><securityCategoryTag name="Projects" tagType="restrictive">
    <tagCategory name="ASH" lacv="1"><excludedCategory tagSetRef="Nations" tagType="enumerated" lacv="752"/></tagCategory>
    <tagCategory name="ELM" lacv="2" requiredClass="TOP SECRET">
      <requiredCategory operation="all">
        <categoryGroup tagSetRef="Projects" tagType="restrictive" lacv="1"/><categoryGroup tagSetRef="Nations" tagType="enumerated" lacv="78"/>
      </requiredCategory>
    </tagCategory>
    <tagCategory name="OAK" lacv="3"><excludedCategory tagSetRef="Projects" tagType="restrictive" all="true"/></tagCategory>
  </securityCategoryTag></securityCategoryTagSet>
</securityCategoryTagSets></SPIF>"#;

fn under_the_policy() -> Gateway {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, POLICY).unwrap();
    Gateway::with(&["--security-policy", file.path().to_str().unwrap()])
}

#[test]
fn a_label_has_the_categories_that_the_policy_requires_and_none_that_it_excludes() {
    let gateway = under_the_policy();
    let user = gateway.user("user");
    let check = |level: &str, nations: &[&str], projects: &[&str]| {
        user.post("/v1/labels", json!({"classification": level, "releasable_to": nations, "compartments": projects}))
    };
    check("SECRET", &[], &[]).refused(422, "requires exactly one of `NOR`, `SWE` with `SECRET`");
    check("SECRET", &["NOR", "SWE"], &[]).refused(422, "exactly one");
    check("SECRET", &["SWE"], &["ASH"]).refused(422, "does not allow `SWE` with `ASH`");
    check("SECRET", &["NOR"], &["ASH", "OAK"]).refused(422, "does not allow `ASH` with `OAK`");
    check("SECRET", &["NOR"], &["ASH", "ELM"]).refused(422, "does not allow `ELM` with SECRET");
    check("TOP SECRET", &[], &[]).refused(422, "requires one or more of `ASH`, `ELM`");
    check("TOP SECRET", &["NOR"], &["ELM"]).refused(422, "requires `ASH`, `NOR` with `ELM`");
    check("SECRET", &["NOR"], &["OAK"]).ok();
    check("TOP SECRET", &["NOR"], &["ASH", "ELM"]).ok();

    let nation = "<Category TagName='Nations'><GenericValue>SWE</GenericValue></Category></ConfidentialityInformation>";
    user.send("POST", "/v1/labels", XML, stanag("SECRET")).refused(422, "exactly one");
    user.send("POST", "/v1/labels", XML, stanag("SECRET").replace("</ConfidentialityInformation>", nation)).ok();
}

#[test]
fn a_privacy_mark_is_kept_and_an_alternative_or_a_successor_under_the_same_policy_holds_too() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let marked =
        stanag("RESTRICTED").replace("</Classification>", "</Classification><PrivacyMark>A &amp; B</PrivacyMark>");
    let label = user.send("POST", "/v1/labels", XML, marked.clone()).ok();
    assert_eq!(label["privacy_marks"], json!(["A & B"]));
    assert_eq!(user.with_header("accept", XML).post("/v1/labels", label).texts("PrivacyMark"), ["A & B"]);

    let level = |xml: String| user.send("POST", "/v1/labels", XML, xml).ok()["classification"].clone();
    let alternative = |level: &str| stanag(level).replace("originator", "alternative");
    assert_eq!(level(format!("<all>{marked}{}</all>", alternative("SECRET"))), "SECRET");
    assert_eq!(
        level(format!("<all>{marked}{}</all>", alternative("HEMMELIG").replace(">infod<", ">NOR<"))),
        "RESTRICTED"
    );
    for (successor, expected) in [("SECRET", "SECRET"), ("UNCLASSIFIED", "RESTRICTED")] {
        let successor = stanag(successor).replace("originator", "successor");
        let handling = format!("</ConfidentialityInformation><SuccessionHandling>{successor}</SuccessionHandling>");
        assert_eq!(level(marked.replace("</ConfidentialityInformation>", &handling)), expected);
    }
}

#[test]
fn the_rules_on_categories_hold_of_the_whole_label_of_an_event_or_an_entry() {
    let gateway = under_the_policy();
    let user = gateway.user("user");
    user.put("/v1/data-sources/s", json!({"label": secret()})).refused(422, "exactly one");
    user.source("open");
    user.enter("data-sources/s", json!({"label": {"releasable_to": ["SWE"]}}));
    user.publish("open", JSON, "{}").is(202);
    user.publish("open?classification=SECRET", JSON, "{}").refused(422, "exactly one");
    user.publish("s?classification=SECRET", JSON, "{}").is(202);
    user.publish("s?compartments=ASH", JSON, "{}").refused(422, "does not allow `SWE` with `ASH`");
    let event = json!({"specversion": "1.0", "id": "1", "source": "x", "type": "t",
        "compartments": "ASH,ELM", "releasableto": "NOR", "classification": "TOP SECRET"});
    user.publish("open", "application/cloudevents+json", event.to_string()).is(202);
}

#[test]
fn a_marking_that_a_condition_cannot_read_refuses_its_record() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    for condition in ["secret", "secret = true", "secret = 1", "secret IN (1, 2)"] {
        let classification = format!("CASE WHEN {condition} THEN 'SECRET' ELSE 'UNCLASSIFIED' END");
        user.enter("data-sources/s", json!({"derive": {"classification": classification}}));
        user.publish("s", CSV, "secret,n\nja,1\n").refused(422, "`secret`");
        user.publish("s", CSV, "secret,n\n0,1\n").is(202);
    }
}
