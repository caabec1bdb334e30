use crate::harness::*;

const ORDERS: &str = "
    <xs:import namespace='urn:money'/>
    <xs:attributeGroup name='Stamped'><xs:attribute name='id' type='xs:long' use='required'/></xs:attributeGroup>
    <xs:complexType name='Document'><xs:sequence><xs:element name='placed' type='xs:date'/></xs:sequence>
        <xs:attributeGroup ref='Stamped'/></xs:complexType>
    <xs:element name='order'><xs:complexType><xs:complexContent><xs:extension base='Document'><xs:sequence>
        <xs:choice><xs:element name='urgent' type='xs:boolean'/><xs:element name='code' type='xs:token'/></xs:choice>
        <xs:element ref='line' maxOccurs='3'/>
    </xs:sequence></xs:extension></xs:complexContent></xs:complexType></xs:element>
    <xs:element name='line'><xs:complexType><xs:sequence>
        <xs:element name='price' type='money:Amount'/><xs:element ref='line' minOccurs='0'/>
    </xs:sequence></xs:complexType></xs:element>";
const MONEY: &str = "<xs:complexType name='Amount'><xs:simpleContent><xs:extension base='xs:decimal'>
    <xs:attribute name='currency' type='xs:string'/></xs:extension></xs:simpleContent></xs:complexType>";

/// A source `s` of the vocabulary `v`, and a subscription `all` to it.
fn using(gateway: &Gateway, schema: Value) -> Client {
    let user = gateway.user("user");
    gateway.admin().vocabulary("v", "data", schema).ok();
    user.enter("data-sources/s", json!({"vocabulary": "v"}));
    user.subscribe("all", json!({"vocabulary": "v"})).ok();
    user
}

#[test]
fn an_xsd_types_and_validates_xml_and_json_alike() {
    let mut gateway = Gateway::start();
    let orders = xsd(
        "targetNamespace='urn:orders' xmlns='urn:orders' xmlns:money='urn:money' elementFormDefault='qualified'",
        ORDERS,
    );
    gateway.admin().vocabulary("v", "data", orders.clone()).refused(422, "money");
    gateway.admin().vocabulary("money", "data", xsd("targetNamespace='urn:money'", MONEY)).ok();
    using(&gateway, orders)
        .subscribe("dear", json!({"vocabulary": "v", "filter": "line.price > 9 AND line.price.currency = 'NOK'"}))
        .ok();
    gateway.crash_and_restart();

    let user = gateway.user("user");
    let xml = "<order xmlns='urn:orders' id='+07'><placed>2030-01-01</placed><urgent>1</urgent><line><price currency='NOK'>9.50</price></line></order>";
    let json: Value = r##"{"id": 7, "placed": "2030-01-01", "urgent": true, "line": [{"price": {"currency": "NOK", "#text": 9.50}}]}"##.parse().unwrap();
    user.publish("s", XML, xml).ok();
    user.report("s", json.clone());
    assert_eq!(user.got("dear", "/data"), json!([json, json]));

    user.publish("s", XML, xml.replace("9.50", "much")).refused(422, "`line.price`");
    user.publish("s", XML, xml.replace("urn:orders", "urn:other")).refused(422, "the root is");
    for (field, value, words) in [
        ("code", json!("A"), "code"),
        ("id", Value::Null, "id"),
        ("urgnet", json!(true), "did you mean `urgent`"),
        ("placed", json!(["2030-01-01", "2030-01-02"]), "only one"),
    ] {
        let mut bad = json.clone();
        bad[field] = value;
        user.publish("s", JSON, bad.to_string()).refused(422, words);
    }
    assert_eq!(user.get("/v1/vocabularies/v").ok()["fields"]["line"], "object[]");
}

#[test]
fn a_json_schema_refers_to_uploaded_ones_and_follows_their_replacement() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let units = |most: u8| json!({"$id": "https://example.org/common", "$defs": {"level": {"type": "integer", "maximum": most}}});
    let schema = record(
        json!({"level": {"$ref": "https://example.org/common#/$defs/level"}, "parts": {"type": "array", "items": {"$ref": "#"}}}),
    );
    admin.vocabulary("v", "data", schema.clone()).refused(422, "not fetched");
    admin.vocabulary("units", "data", units(5)).ok();
    let user = using(&gateway, schema);
    let xml = "<r><parts><level>7</level></parts><note> kept </note></r>";
    user.publish("s", XML, xml).refused(422, "`parts.0.level`");

    admin.vocabulary("units", "data", units(9)).is(200);
    user.publish("s", XML, xml).ok();
    assert_eq!(user.got("all", "/data"), json!([{"parts": [{"level": 7}], "note": "kept"}]));
    admin
        .vocabulary("units", "data", json!({"$id": "https://example.org/common"}))
        .refused(409, "`v`, which imports it");
    admin.delete("/v1/admin/vocabularies/units").refused(409, "`v`");
}

#[test]
fn a_record_is_rdf_with_its_vocabularys_terms_and_the_plain_ones() {
    let gateway = Gateway::start();
    let user = using(&gateway, record(json!({"n": "integer", "at": {"type": "string", "format": "date-time"}})));
    let prefixes = "PREFIX v: <urn:infod:vocabulary:v#> PREFIX f: <urn:infod:field:>";
    user.watch(
        "typed",
        &format!(
            "{prefixes} ASK {{ ?r a v:Record ; v:n 5 ; v:at ?t ; v:odd%20name [ v:x 1, 2 ] FILTER(YEAR(?t) = 2030) }}"
        ),
    );
    user.watch("plain", &format!("{prefixes} ASK {{ ?r a <urn:infod:Record> ; f:n 5 ; f:odd%20name/f:x 2 }}"));
    user.publish("s", JSON, r#"{"n": 5.0, "at": "2030-01-01T00:00:00Z", "odd name": {"x": [1, 2]}}"#).ok();
    user.source("rdf");
    user.state("rdf", &format!("{prefixes} :a a v:Record ; v:n 5 ; v:odd%20name [ v:x 2 ] ."));
    assert_eq!(["typed", "plain", "all"].map(|consumer| user.drain(consumer).len()), [1, 2, 2]);
    user.publish("s", TURTLE, "<urn:a> <urn:b> 1 .").refused(415, "is no record");
}

#[test]
fn a_replacement_that_breaks_entries_names_them_and_with_cascade_pauses_them() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = using(&gateway, record(json!({"n": "integer"})));
    user.subscribe("large", json!({"vocabulary": "v", "filter": "n > 5"})).ok();
    let replacement = json!({"schema": record(json!({"n": "string"}))});
    admin.put("/v1/admin/vocabularies/v", replacement.clone()).refused(409, "the subscription `large` (");
    user.report("s", json!({"n": 6}));

    admin.put("/v1/admin/vocabularies/v?cascade=true", replacement).is(200);
    assert_eq!(each(&user.get("/v1/subscriptions").items(), "status"), ["active", "paused"]);
    user.post("/v1/subscriptions/large/resume", json!({})).refused(409, "cannot be compared");
    admin.vocabulary("v", "property", json!({})).refused(409, "`kind`");

    admin.delete("/v1/admin/vocabularies/v?cascade=true").is(204);
    assert!(user.get("/v1/subscriptions").items().is_empty() && user.get("/v1/data-sources").items().is_empty());
    assert_eq!(user.drain("large").len(), 1);
}

#[test]
fn a_vocabulary_is_written_by_admin_and_read_by_all() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let reader = gateway.caller("reader", &[]);
    let written = admin.vocabulary("v", "data", xsd("", "<xs:element name='n' type='xs:int'/>")).is(201);
    assert_eq!((&written["language"], &written["fields"]), (&json!("xsd"), &json!({"n": "int"})));
    assert_eq!(admin.put("/v1/admin/vocabularies/v", reader.get("/v1/vocabularies/v").ok()).is(200), written);
    reader.vocabulary("w", "data", json!({})).refused(403, "`admin`");
    for (schema, words) in [
        (json!({"properties": {"n": {"type": "whole"}}}), "properties/n/type"),
        (json!({"type": "array"}), "one record"),
        (json!("<schema>"), "line 1"),
        (xsd("", "<xs:element name='n' type='xs:whole'/>"), "whole"),
        (xsd("", "<xs:include schemaLocation='../Cargo.toml'/>"), "not fetched"),
    ] {
        admin.vocabulary("w", "data", schema).refused(422, words);
    }
    assert_eq!(reader.get("/v1/vocabularies").items(), [written]);
}

#[test]
fn what_is_made_of_valid_xml_is_valid_as_json() {
    let gateway = Gateway::start();
    let element = |name: &str, more: &str| format!("<xs:element name='{name}' type='xs:int' {more}/>");
    let [a, b, c, optional] = [element("a", ""), element("b", ""), element("c", ""), element("b", "minOccurs='0'")];
    let types = format!("<xs:complexType name='Base'><xs:sequence>{a}</xs:sequence></xs:complexType>
        <xs:complexType name='More'><xs:complexContent><xs:extension base='Base'><xs:sequence>{b}</xs:sequence></xs:extension></xs:complexContent></xs:complexType>");
    let derived = "<p xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xsi:type='More'><a>1</a><b>2</b></p>";
    for (model, content, data) in [
        (
            format!("<xs:sequence maxOccurs='unbounded'>{a}{optional}</xs:sequence>"),
            "<a>1</a><b>2</b><a>3</a><b>4</b>",
            json!({"a": [1, 3], "b": [2, 4]}),
        ),
        (
            format!("<xs:choice><xs:sequence>{a}{b}</xs:sequence><xs:sequence>{c}{a}</xs:sequence></xs:choice>"),
            "<c>1</c><a>2</a>",
            json!({"c": 1, "a": 2}),
        ),
        (
            format!("<xs:all>{a}<xs:element name='t' type='xs:token'/></xs:all><xs:attribute name='a'/>"),
            "<t>\n x  y\n</t><a>1</a>",
            json!({"t": "x y", "a": 1}),
        ),
        (
            "<xs:sequence><xs:element name='p' type='Base'/></xs:sequence>".to_owned(),
            derived,
            json!({"p": {"xsi:type": "More", "a": 1, "b": 2}}),
        ),
    ] {
        let user = using(
            &gateway,
            xsd("", &format!("{types}<xs:element name='r'><xs:complexType>{model}</xs:complexType></xs:element>")),
        );
        user.publish("s", XML, format!("<r>{content}</r>")).ok();
        user.report("s", data.clone());
        assert_eq!(user.got("all", "/data"), json!([data, data]));
    }
    gateway.user("user").publish("s", JSON, r#"{"p": {"a": 1, "bb": 2}}"#).refused(422, "`bb` is unknown");
}

#[test]
fn cells_are_typed_by_any_part_of_a_json_schema() {
    let mut schema = record(
        json!({"anchored": {"$ref": "#whole"}, "either": {"enum": [1, "a"]}, "maybe": {"type": ["integer", "null"]}, "text": "string"}),
    );
    (schema["$defs"], schema["required"]) = (json!({"n": {"$anchor": "whole", "type": "integer"}}), json!(["maybe"]));
    schema["additionalProperties"] = json!({"type": "boolean"});
    let gateway = Gateway::start();
    let user = using(&gateway, schema);
    user.publish("s", CSV, "anchored,either,maybe,text,other\n1,1,,\" x \",true\n").ok();
    assert_eq!(
        user.got("all", "/data"),
        json!([{"anchored": 1, "either": 1, "maybe": null, "text": " x ", "other": true}])
    );
}

#[test]
fn a_filter_is_held_to_the_vocabulary_that_all_its_sources_have() {
    let gateway = Gateway::start();
    let user = using(&gateway, record(json!({"Price": "integer"})));
    user.subscribe("c", json!({"sources": ["s"], "filter": "Prise < 5"})).refused(422, "did you mean `Price`");
    user.source("other");
    user.subscribe("c", json!({"sources": ["s", "other"], "filter": "Prise < 5"})).ok();
}

const XSI: &str = "xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance'";

fn sequence(elements: &str) -> String {
    format!("<xs:complexType><xs:sequence>{elements}</xs:sequence></xs:complexType>")
}

#[test]
fn each_global_element_types_its_own_children() {
    let gateway = Gateway::start();
    let global = |name: &str, children: &str| format!("<xs:element name='{name}'>{}</xs:element>", sequence(children));
    let elements = [
        global("order", "<xs:element name='code' type='xs:int'/><xs:element ref='line' minOccurs='0'/>"),
        global("line", "<xs:element name='code' type='xs:string'/>"),
        global("batch", "<xs:element name='code' type='xs:date' maxOccurs='9'/>"),
    ];
    let user = using(&gateway, xsd("", &elements.concat()));
    user.subscribe("text", json!({"vocabulary": "v", "filter": "code = '007' AND code LIKE '00%'"})).ok();
    user.watch("dates", "ASK { ?r <urn:infod:field:code> ?day FILTER(YEAR(?day) = 2030) }");
    for (root, code) in [("order", "007"), ("line", "007"), ("batch", "2030-01-01")] {
        user.publish("s", XML, format!("<{root}><code>{code}</code></{root}>")).is(202);
    }
    user.publish("s", CSV, "code\n2030-01-01\n").is(202);
    assert_eq!(user.got("all", "/data/code"), json!([7, "007", ["2030-01-01"], ["2030-01-01"]]));
    assert_eq!([user.drain("text").len(), user.drain("dates").len()], [1, 2]);
}

#[test]
fn xsi_type_says_which_derived_type_an_element_has() {
    let gateway = Gateway::start();
    let derived = |name: &str, kind: &str| {
        format!(
            "<xs:complexType name='{name}'><xs:complexContent><xs:extension base='Situation'><xs:sequence>
            <xs:element name='n' type='xs:{kind}'/></xs:sequence></xs:extension></xs:complexContent></xs:complexType>"
        )
    };
    let types = [
        "<xs:complexType name='Situation'/><xs:element name='r' type='Situation'/>",
        &derived("Accident", "int"),
        &derived("Works", "string"),
    ];
    let user = using(&gateway, xsd("", &types.concat()));
    user.subscribe("c", json!({"vocabulary": "v", "filter": "\"xsi:type\" = 'Works'"})).ok();
    let records = json!([{"xsi:type": "Accident", "n": 7}, {"xsi:type": "Works", "n": "007"}]);
    for kind in ["Accident", "Works"] {
        user.publish("s", XML, format!("<r {XSI} xsi:type='{kind}'><n>007</n></r>")).is(202);
    }
    assert_eq!(user.got("all", "/data"), records);
    user.report("s", records.clone());
    assert_eq!((user.got("all", "/data"), user.drain("c").len()), (records, 2));
    user.publish("s", JSON, r#"{"xsi:type": "Acident", "n": 1}"#).refused(422, "did you mean `Accident`");
}

#[test]
fn a_closed_json_schema_need_not_name_what_xml_adds() {
    let gateway = Gateway::start();
    let mut schema = record(json!({"n": "integer", "m": "integer"}));
    schema["additionalProperties"] = false.into();
    let user = using(&gateway, schema);
    user.publish("s", XML, format!("<r {XSI} xsi:type='A'><n xsi:type='Count'>5</n><m xsi:nil='1' why='x'/></r>"))
        .is(202);
    assert_eq!(
        user.got("all", "/data"),
        json!([{"xsi:type": "A", "n": {"xsi:type": "Count", "#text": 5}, "m@why": "x"}])
    );
}

#[test]
fn an_infinity_and_a_time_of_day_with_a_zone_are_values() {
    let gateway = Gateway::start();
    let fields = sequence("<xs:element name='n' type='xs:double'/><xs:element name='at' type='xs:time'/>");
    let user = using(&gateway, xsd("", &format!("<xs:element name='r'>{fields}</xs:element>")));
    user.subscribe("c", json!({"vocabulary": "v", "filter": "n > 1000 AND n = 'INF' AND at < '11:00:00Z'"})).ok();
    user.publish("s", XML, "<r><n>INF</n><at>12:00:00+02:00</at></r>").is(202);
    user.publish("s", CSV, "n,at\ninf,12:00 PM +02\n-INF,09:00\nINF,10:00:00-02:00\n").is(202);
    let record = json!({"n": "INF", "at": "12:00:00+02:00"});
    assert_eq!(user.got("c", "/data"), json!([record, record]));
}

#[test]
fn a_field_that_a_composition_or_a_query_of_plain_names_reads_is_not_dropped_unasked() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let write = |query: &str, field: &str| {
        admin.put(&format!("/v1/admin/vocabularies/o{query}"), json!({"schema": record(json!({field: "number"}))}))
    };
    write("", "amount").ok();
    admin.subscribe("q", json!({"vocabulary": "o", "sparql": "ASK { ?r <urn:infod:field:amount> ?a }"})).ok();
    write("", "total").refused(409, "`amount`");
    admin.delete("/v1/subscriptions/q").is(204);
    let construct = "CONSTRUCT { ?r a <urn:x:Order> } WHERE { ?r <urn:infod:vocabulary:o#amount> ?a }";
    admin.enter("compositions/c", json!({"window": "PT1H", "construct": construct}));
    write("", "total").refused(409, "the composition `c`");
    write("?cascade=true", "total").ok();
}
