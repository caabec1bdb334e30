//! Vocabularies that are made of several files, and refusals under `oneOf`.

use crate::client::Shell;
use crate::harness::*;

/// Two namespaces that import each other, one of them in two files.
fn xsd_files() -> Value {
    let schema = |name: &str, content: &str| {
        let namespaces = "xmlns:o='urn:orders' xmlns:p='urn:parties' elementFormDefault='qualified'";
        xsd(&format!("targetNamespace='urn:{name}' {namespaces}"), content)
    };
    json!({
        "main.xsd": schema("orders", "<xs:include schemaLocation='orders/types.xsd'/><xs:element name='Order' type='o:Order'/>"),
        "orders/types.xsd": schema("orders", "<xs:import namespace='urn:parties' schemaLocation='..\\Parties\\party.xsd'/>
            <xs:simpleType name='Amount'><xs:restriction base='xs:decimal'><xs:minInclusive value='0'/></xs:restriction></xs:simpleType>
            <xs:complexType name='Order'><xs:sequence><xs:element name='buyer' type='p:Party'/></xs:sequence></xs:complexType>"),
        "parties/party.xsd": schema("parties", "<xs:import namespace='urn:orders' schemaLocation='https://standards.example/v1/orders/types.xsd'/>
            <xs:complexType name='Party'><xs:sequence><xs:element name='credit' type='o:Amount'/></xs:sequence></xs:complexType>"),
    })
}

fn order(credit: &str) -> String {
    format!("<Order xmlns='urn:orders'><buyer><credit xmlns='urn:parties'>{credit}</credit></buyer></Order>")
}

fn put(gateway: &Gateway, id: &str, vocabulary: Value) -> Reply {
    gateway.admin().put(&format!("/v1/admin/vocabularies/{id}"), vocabulary)
}

fn using(gateway: &Gateway, id: &str, filter: &str) -> Client {
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"vocabulary": id}));
    user.subscribe("c", json!({"vocabulary": id, "filter": filter})).ok();
    user
}

#[test]
fn xsds_that_import_each_other_type_and_validate_also_after_a_restart() {
    let mut gateway = Gateway::start();
    put(&gateway, "orders", json!({"files": xsd_files()})).is(201);
    gateway.crash_and_restart();
    let user = using(&gateway, "orders", "buyer.credit > 9");
    user.publish("s", XML, order("10")).is(202);
    user.publish("s", XML, order("8")).is(202);
    user.publish("s", XML, order("-1")).refused(422, "credit");
    assert_eq!(user.got("c", "/data/buyer/credit"), json!([10]));
    user.subscribe("c", json!({"vocabulary": "orders", "filter": "buyer.credt > 9"})).refused(422, "credit");
}

#[test]
fn a_change_in_any_file_is_a_replacement_that_reaches_the_vocabularies_that_import_it() {
    let gateway = Gateway::start();
    put(&gateway, "orders", json!({"schema": "main.xsd", "files": xsd_files()})).is(201);
    let wrapper = "<xs:import namespace='urn:orders'/><xs:element name='Quote' type='o:Order'/>";
    put(&gateway, "quotes", json!({"schema": xsd("xmlns:o='urn:orders'", wrapper)})).is(201);
    using(&gateway, "quotes", "buyer.credit > 9");
    let mut files = xsd_files();
    files["parties/party.xsd"] = files["parties/party.xsd"].as_str().unwrap().replace("credit", "limit").into();
    put(&gateway, "orders", json!({"files": files})).refused(409, "`c`");
}

#[test]
fn a_set_that_is_not_whole_is_refused_with_the_file_at_fault() {
    let gateway = Gateway::start();
    for (path, text, words) in [
        ("parties/party.xsd", Value::Null, "party.xsd` is not fetched; put it in `files`"),
        ("parties/party.xsd", json!("<xs:schema>"), "`parties/party.xsd`"),
        ("../up.xsd", xsd("", ""), "must not lead out of its folder"),
        ("other.xsd", xsd("", "<xs:element name='Other'/>"), "could be the main file"),
    ] {
        let mut files = xsd_files();
        files[path] = text;
        files.as_object_mut().unwrap().retain(|_, text| !text.is_null());
        let reply = put(&gateway, "orders", json!({"files": files}));
        assert!(matches!(reply.status, 400 | 422) && reply.text.contains(words), "{}", reply.text);
    }
    put(&gateway, "orders", json!({"schema": "mian.xsd", "files": xsd_files()}))
        .refused(422, "did you mean `main.xsd`");
}

#[test]
fn a_folder_of_json_schemas_is_applied_and_exported() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.admin());
    let mut party = record(json!({"credit": {"$ref": "https://standards.example/amount"}}));
    party["properties"]["parent"] = json!({"$ref": "før party.json"});
    shell.write("site/schemas/order.json", record(json!({"buyer": {"$ref": "parts\\før party.json"}})).to_string());
    shell.write("site/schemas/parts/før party.json", format!("\u{feff}{party}"));
    shell.write("site/schemas/parts/a.json", r#"{"$id": "https://standards.example/amount", "type": "number"}"#);
    shell.write("site/schemas/README.md", "Orders");
    shell.write("site/all.yaml", "kind: vocabulary\nid: orders\nspec:\n  files: !file schemas");
    assert_eq!(shell.run("apply site").ok(), "vocabulary/orders created\n");
    assert_eq!(shell.run("apply --dry-run site").ok(), "vocabulary/orders unchanged (dry run)\n");
    assert_eq!(shell.pipe(shell.run("export").ok(), "apply -").ok(), "vocabulary/orders unchanged\n");
    let user = using(&gateway, "orders", "buyer.parent.credit > 9");
    user.publish("s", CSV, "buyer.parent.credit\n10\n8\n").is(202);
    user.publish("s", JSON, r#"{"buyer": {"parent": {"credit": "high"}}}"#).refused(422, "buyer.parent.credit");
    assert_eq!(user.drain("c").len(), 1);
}

#[test]
fn a_refusal_under_alternatives_names_the_field_in_the_closest() {
    let gateway = Gateway::start();
    let kind = |name: &str, mut fields: Value| {
        fields["kind"] = json!({"const": name});
        let mut schema = record(fields.clone());
        schema["required"] = fields.as_object().unwrap().keys().cloned().collect();
        schema
    };
    let gauge = json!({"anyOf": [{"type": "null"}, record(json!({"depth": "number"}))]});
    let ice =
        record(json!({"kind": {"enum": ["hail", "sleet"]}, "size": {"anyOf": [{"type": "null"}, {"type": "number"}]}}));
    let schema =
        json!({"oneOf": [ice, kind("wind", json!({"speed": "number"})), kind("rain", json!({"gauge": gauge}))]});
    put(&gateway, "weather", json!({"schema": schema})).is(201);
    let user = using(&gateway, "weather", "kind = 'wind'");
    for (event, words) in [
        (json!({"kind": "wind", "speed": "high"}), r#"`speed`: "high" is not of type "number""#),
        (json!({"kind": "rain", "speed": 3}), r#""gauge" is a required property"#),
        (json!({"kind": "rain", "gauge": {"depth": "deep"}}), "`gauge.depth`"),
        (json!({"kind": "hail", "size": "big"}), r#"`size`: "big" is not of type "null" or "number""#),
        (json!({"kind": "snow"}), r#"`kind`: "snow" is none of "hail", "sleet", "wind", "rain""#),
    ] {
        user.publish("s", JSON, event.to_string()).refused(422, words);
    }
}

#[test]
fn an_address_on_the_web_does_not_mean_a_file_that_only_has_its_name() {
    let gateway = Gateway::start();
    let mut point = record(json!({"lat": "number"}));
    point["$id"] = "https://geo.example/point/schema.json".into();
    let order = record(json!({"at": {"$ref": point["$id"]}})).to_string();
    put(&gateway, "orders", json!({"files": {"order/schema.json": order}, "schema": "order/schema.json"}))
        .refused(422, "is not fetched");
    put(&gateway, "geo", json!({"schema": point})).is(201);
    for path in ["order/schema.json", "schema.json"] {
        assert_eq!(put(&gateway, "orders", json!({"files": {path: order}})).ok()["fields"]["at.lat"], "number");
    }
}

#[test]
fn a_restriction_that_libxml2_lets_pass_is_used_and_a_refusal_names_what_is_missing() {
    let gateway = Gateway::start();
    let children = |repeats: &str| {
        format!(
            "<xs:sequence><xs:element name='a' type='xs:int' maxOccurs='{repeats}'/><xs:element name='b' type='xs:int'/></xs:sequence>"
        )
    };
    let content = format!(
        "<xs:complexType name='Base'>{}</xs:complexType><xs:element name='R'><xs:complexType><xs:complexContent>\
         <xs:restriction base='Base'>{}</xs:restriction></xs:complexContent></xs:complexType></xs:element>\
         <xs:element name='All'><xs:complexType><xs:sequence><xs:element ref='R'/></xs:sequence></xs:complexType></xs:element>",
        children("1"),
        children("2")
    );
    put(&gateway, "loose", json!({"schema": xsd("", &content)})).is(201);
    let user = using(&gateway, "loose", "a = 2");
    user.publish("s", XML, "<R><a>1</a><a>2</a><b>3</b></R>").is(202);
    user.report("s", json!({"a": [1, 2], "b": 3}));
    assert_eq!(user.drain("c").len(), 2);
    for (media_type, event, words) in [
        (XML, "<R><a>x</a><b>3</b></R>", "`a`"),
        (XML, "<R><b>3</b></R>", "`b` is not allowed here; the schema expects `a`"),
        (XML, "<R><a>1</a><a>2</a></R>", "`R` ends too early; the schema expects `b`"),
        (XML, "<All><R/></All>", "`R` ends too early; the schema expects `a`"),
        (XML, "<R><a xmlns='urn:x'>1</a></R>", "`a` must be in no namespace"),
        (JSON, r#"{"b": 3}"#, "the schema expects `a`"),
    ] {
        user.publish("s", media_type, event).refused(422, words);
    }
}
