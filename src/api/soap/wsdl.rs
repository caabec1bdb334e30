//! The WSDL, written from the table of operations, and the schemas that it imports.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;

use super::operations::{OPERATIONS, Operation};
use super::{fault, names};
use crate::api::http::Services;
use crate::engine::formats::markup::attribute;
use crate::engine::formats::soap::INFOD;
use crate::model::{Content, Error, ErrorKind, Result};

/// The schemas, each under the prefix of its namespace. They import each other as `PREFIX.xsd`.
const SCHEMAS: [(&str, &str); 7] = [
    ("infod", include_str!("../../../xsd/infod.xsd")),
    ("wsa", include_str!("../../../xsd/wsa.xsd")),
    ("wsnt", include_str!("../../../xsd/wsnt.xsd")),
    ("wsn-br", include_str!("../../../xsd/wsn-br.xsd")),
    ("wsrf-bf", include_str!("../../../xsd/wsrf-bf.xsd")),
    ("wsrf-r", include_str!("../../../xsd/wsrf-r.xsd")),
    ("wsrf-rp", include_str!("../../../xsd/wsrf-rp.xsd")),
];
const BINDINGS: [Binding; 2] =
    [Binding { name: "Soap11", prefix: "soap" }, Binding { name: "Soap12", prefix: "soap12" }];

/// The WSDL binding for one version of SOAP.
struct Binding {
    name: &'static str,
    /// The prefix of the WSDL extension that describes this version.
    prefix: &'static str,
}

/// The handler for `GET /soap?wsdl`, `GET /soap?xsd` and `GET /soap?xsd=PREFIX.xsd`.
pub async fn describe(State(app): State<Arc<Services>>, uri: Uri) -> Result<Content> {
    let public_url = &app.delivery.settings.public_url;
    let query = uri.query().unwrap_or_default().trim_end_matches('=').to_ascii_lowercase();
    let prefix =
        if query == "xsd" { Some("infod") } else { query.strip_prefix("xsd=").and_then(|it| it.strip_suffix(".xsd")) };
    let text = match SCHEMAS.iter().find(|(known, _)| Some(*known) == prefix) {
        Some((_, schema)) => schema.to_string(),
        None if query == "wsdl" => definitions(public_url),
        None => {
            return Err(Error::new(ErrorKind::NotFound, "/soap takes envelopes by POST; /soap?wsdl describes them"));
        }
    };
    let served = attribute("schemaLocation", &format!("{public_url}/soap?xsd="));
    Ok(Content::new("text/xml; charset=utf-8", text.replace(" schemaLocation=\"", served.trim_end_matches('"'))))
}

fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// Wraps lines in an element, and indents them. `tag` is the start tag without its angle brackets.
fn nested(tag: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let end = format!("</{}>", tag.split(' ').next().unwrap_or_default());
    [format!("<{tag}>")].into_iter().chain(indented(lines)).chain([end]).collect()
}

fn message(name: &str, element: &str) -> String {
    format!(r#"<message name="{name}"><part name="{}" element="{element}"/></message>"#, names::local(element))
}

fn messages() -> Vec<String> {
    let own = OPERATIONS.iter().flat_map(|operation| {
        let name = names::local(operation.name);
        let response = format!("{}Response", operation.name);
        let response = (!operation.is_one_way()).then(|| message(names::local(&response), &response));
        [message(&format!("{name}Request"), operation.name)].into_iter().chain(response)
    });
    let faults: BTreeSet<_> = OPERATIONS.iter().flat_map(Operation::faults).collect();
    own.chain(faults.into_iter().map(|fault| message(names::local(fault), fault))).collect()
}

fn port_type_operation(operation: &Operation) -> Vec<String> {
    let name = names::local(operation.name);
    let line = |tag, message| {
        format!(r#"<{tag} message="infod:{name}{message}" wsam:Action="{}"/>"#, operation.action(message))
    };
    let faults = operation.faults().map(names::local);
    let faults =
        faults.map(|name| format!(r#"<fault name="{name}" message="infod:{name}" wsam:Action="{}"/>"#, fault::ACTION));
    let output = (!operation.is_one_way()).then(|| line("output", "Response"));
    nested(&format!(r#"operation name="{name}""#), [line("input", "Request")].into_iter().chain(output).chain(faults))
}

fn binding_operation(operation: &Operation, prefix: &str) -> Vec<String> {
    let action = format!(r#"<{prefix}:operation soapAction="{}"/>"#, operation.action("Request"));
    let directions = ["input", "output"].into_iter().take(if operation.is_one_way() { 1 } else { 2 });
    let directions = directions.map(|tag| format!(r#"<{tag}><{prefix}:body use="literal"/></{tag}>"#));
    let faults = operation.faults().map(names::local);
    let faults =
        faults.map(|name| format!(r#"<fault name="{name}"><{prefix}:fault name="{name}" use="literal"/></fault>"#));
    nested(
        &format!(r#"operation name="{}""#, names::local(operation.name)),
        [action].into_iter().chain(directions).chain(faults),
    )
}

/// Writes the whole WSDL document.
fn definitions(public_url: &str) -> String {
    let named = OPERATIONS.iter().flat_map(|operation| operation.faults().chain([operation.name]));
    let used: BTreeSet<_> =
        named.map(|name| (names::declaration(name), names::prefix(name), names::namespace(name))).collect();
    let imports = used
        .iter()
        .map(|(_, prefix, namespace)| format!(r#"<xs:import namespace="{namespace}" schemaLocation="{prefix}.xsd"/>"#));
    let mut lines = nested("types", nested("xs:schema", imports));
    lines.extend(messages());
    lines.extend(nested(r#"portType name="Gateway""#, OPERATIONS.iter().flat_map(port_type_operation)));
    for Binding { name, prefix } in BINDINGS {
        let style = format!(r#"<{prefix}:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>"#);
        let operations = OPERATIONS.iter().flat_map(|operation| binding_operation(operation, prefix));
        lines.extend(nested(
            &format!(r#"binding name="{name}" type="infod:Gateway""#),
            [style].into_iter().chain(operations),
        ));
    }
    let location = attribute("location", &format!("{public_url}/soap"));
    let ports = BINDINGS.map(|Binding { name, prefix }| {
        format!(r#"<port name="{name}" binding="infod:{name}"><{prefix}:address{location}/></port>"#)
    });
    lines.extend(nested(r#"service name="Infod""#, ports));

    let fixed = [
        ("xmlns", "http://schemas.xmlsoap.org/wsdl/"),
        ("xmlns:soap", "http://schemas.xmlsoap.org/wsdl/soap/"),
        ("xmlns:soap12", "http://schemas.xmlsoap.org/wsdl/soap12/"),
        ("xmlns:wsam", "http://www.w3.org/2007/05/addressing/metadata"),
        ("xmlns:xs", "http://www.w3.org/2001/XMLSchema"),
    ];
    let declarations =
        fixed.into_iter().map(|(name, uri)| attribute(name, uri)).chain(used.into_iter().map(|(it, ..)| it));
    let declarations: String = declarations.map(|declaration| format!("\n   {declaration}")).collect();
    let root = format!(r#"definitions name="infod" targetNamespace="{INFOD}"{declarations}"#);
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", nested(&root, lines).join("\n"))
}
