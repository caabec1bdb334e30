//! Writing SOAP envelopes, and the parts of WS-Addressing and WS-Topics that go in them. The SOAP API and the delivery
//! of WS-Notification both use it.

use super::markup::{self, attribute, element, element_with, text_element};
use super::xml;
use crate::model::{Content, EndpointReference, Error, Id, Kind, Result, SoapVersion, Topic, TopicPath, TopicSpelling};

pub const SOAP_11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
pub const SOAP_12: &str = "http://www.w3.org/2003/05/soap-envelope";
pub const WSA: &str = "http://www.w3.org/2005/08/addressing";
pub const WSNT: &str = "http://docs.oasis-open.org/wsn/b-2";
pub const INFOD: &str = "urn:infod:registry:1";
pub const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
pub const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";

/// The start of a topic dialect's URI, which `Simple`, `Concrete` or `Full` completes.
pub const TOPIC_DIALECT: &str = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/";
pub const XPATH_DIALECT: &str = "http://www.w3.org/TR/1999/REC-xpath-19991116";
pub const SPARQL_DIALECT: &str = "urn:infod:dialect:sparql";
pub const FILTER_DIALECT: &str = "urn:infod:dialect:filter";

/// The start of a WS-Notification action's URI, which the port type and the message's name complete.
pub const WSN_ACTION: &str = "http://docs.oasis-open.org/wsn/bw-2/";

const MAX_PARAMETER_BYTES: usize = 16 << 10;

pub fn namespace_of(version: SoapVersion) -> &'static str {
    if version == SoapVersion::V11 { SOAP_11 } else { SOAP_12 }
}

/// Writes an envelope. `headers` and `body` are XML, and may use the prefixes `s`, `wsa`, `wsnt`, `infod` and `xsi`. No
/// default namespace is declared.
pub fn envelope(version: SoapVersion, action: &str, headers: &str, body: &str) -> Content {
    let namespace = namespace_of(version);
    let own = text_element("wsa:Action", action);
    let text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<s:Envelope xmlns:s=\"{namespace}\" xmlns:wsa=\"{WSA}\" xmlns:wsnt=\"{WSNT}\" \
         xmlns:infod=\"{INFOD}\" xmlns:xsi=\"{XSI}\"><s:Header>{own}{headers}</s:Header><s:Body>{body}</s:Body></s:Envelope>"
    );
    match version {
        SoapVersion::V11 => Content::new("text/xml; charset=utf-8", text),
        SoapVersion::V12 => Content::new(format!("application/soap+xml; charset=utf-8; action=\"{action}\""), text),
    }
}

/// The `SOAPAction` header that a request in SOAP 1.1 needs. SOAP 1.2 has the action in its Content-Type.
pub fn action_header(version: SoapVersion, action: &str) -> Option<(String, String)> {
    (version == SoapVersion::V11).then(|| ("soapaction".to_owned(), format!("\"{action}\"")))
}

/// Writes the header blocks that address an envelope to an endpoint: `wsa:To`, `wsa:MessageID` and the reference
/// parameters.
pub fn addressing_headers(to: &EndpointReference, message_id: &str) -> String {
    let parameters = to.parameters.iter().map(|parameter| {
        let names = markup::attribute_names(parameter);
        if names.iter().any(|name| name.ends_with(":IsReferenceParameter") || name == "xmlns:wsa-ref") {
            return parameter.clone();
        }
        markup::with_attributes(parameter, &format!(" xmlns:wsa-ref=\"{WSA}\" wsa-ref:IsReferenceParameter=\"true\""))
    });
    text_element("wsa:To", &to.address) + &text_element("wsa:MessageID", message_id) + &parameters.collect::<String>()
}

/// Checks reference parameters, which are copied into the headers that the gateway sends. Each must be one element and
/// nothing else, and none may pass for a header of the gateway's own.
pub fn check_parameters(parameters: &[String]) -> Result<()> {
    if parameters.iter().map(String::len).sum::<usize>() > MAX_PARAMETER_BYTES {
        return Err(Error::invalid(format!("reference parameters may have {MAX_PARAMETER_BYTES} bytes in all")));
    }
    parameters.iter().try_for_each(|text| {
        xml::checked(text, 32)?;
        let document = xml::parse(text)?;
        let root = document.root_element();
        let namespace = root.tag_name().namespace().unwrap_or_default();
        if root.range() != (0..text.len()) || ["", WSA, SOAP_11, SOAP_12].contains(&namespace) {
            return Err(Error::invalid(
                "a reference parameter is one element, in a namespace that is neither SOAP's nor WS-Addressing's",
            ));
        }
        Ok(())
    })
}

/// Writes the element `name` as an endpoint reference that has only an address.
pub fn reference(name: &str, address: &str) -> String {
    element(name, &text_element("wsa:Address", address))
}

/// Writes the element `name` as an endpoint reference with its reference parameters.
pub fn whole_reference(name: &str, to: &EndpointReference) -> String {
    let parameters = (!to.parameters.is_empty()).then(|| element("wsa:ReferenceParameters", &to.parameters.concat()));
    element(name, &(text_element("wsa:Address", &to.address) + &parameters.unwrap_or_default()))
}

/// The URL at which an entry takes SOAP requests.
pub fn address_of(public_url: &str, kind: Kind, id: &Id) -> String {
    format!("{public_url}/soap{}/{id}", kind.path().trim_start_matches("/v1"))
}

/// Writes a union of topics in the simplest dialect that can express it, with its prefixes declared. It keeps the
/// publisher's `spelling` where that can be.
pub fn topic_element(name: &str, union: &[TopicPath], spelling: Option<&TopicSpelling>) -> String {
    let dialect = match union {
        [only] if only.is_concrete() && only.steps.len() == 1 => "Simple",
        [only] if only.is_concrete() => "Concrete",
        _ => "Full",
    };
    // A spelling may have come from a peer. Nor may it take over the prefix of the element that holds it.
    let is_declarable = |(prefix, uri): (&String, &String)| {
        (prefix.is_empty() || markup::encode_name(prefix) == *prefix)
            && !prefix.starts_with("xml")
            && !name.starts_with(&format!("{prefix}:"))
            && format!("{{{uri}}}a").parse::<Topic>().is_ok_and(|_| !uri.is_empty())
    };
    let TopicSpelling { text, namespaces } = spelling
        .filter(|spelling| spelling.namespaces.iter().all(is_declarable))
        .cloned()
        .unwrap_or_else(|| with_numbered_prefixes(union));
    let declared =
        namespaces.iter().map(|(prefix, uri)| attribute(format!("xmlns:{prefix}").trim_end_matches(':'), uri));
    let attributes = attribute("Dialect", &format!("{TOPIC_DIALECT}{dialect}")) + &declared.collect::<String>();
    element_with(name, &attributes, &markup::escaped(&text))
}

fn with_numbered_prefixes(union: &[TopicPath]) -> TopicSpelling {
    let mut namespaces = indexmap::IndexSet::new();
    let mut prefix = |namespace: &str| match namespace {
        "" => String::new(),
        _ => format!("t{}:", namespaces.insert_full(namespace.to_owned()).0),
    };
    let text =
        union.iter().map(|path| path.format_with(&mut prefix, markup::encode_name)).collect::<Vec<_>>().join("|");
    let numbered = namespaces.into_iter().enumerate().map(|(index, uri)| (format!("t{index}"), uri));
    TopicSpelling { text, namespaces: numbered.collect() }
}

/// Whether a receiver's answer is a fault that blames the message, so that sending it again cannot help. A fault about
/// credentials does not.
pub fn blames_the_message(answer: &[u8]) -> bool {
    let text = String::from_utf8_lossy(answer);
    let Ok(text) = xml::checked(text.trim_start_matches(['\u{feff}', ' ', '\r', '\n']), 32) else { return false };
    let Ok(document) = xml::parse_without_doctype(&text) else { return false };
    let fault =
        document.descendants().find(|it| it.has_tag_name((SOAP_11, "Fault")) || it.has_tag_name((SOAP_12, "Fault")));
    let parts = fault.into_iter().flat_map(|fault| fault.descendants());
    let codes = parts.filter(|it| ["faultcode", "Value"].contains(&it.tag_name().name())).filter_map(|it| it.text());
    let codes: Vec<_> = codes.flat_map(|code| code.trim().rsplit(':').take(1).flat_map(|it| it.split('.'))).collect();
    matches!(codes.first(), Some(&("Client" | "Sender"))) && !codes.iter().any(|code| code.contains("Auth"))
}

/// Writes an element that holds a query, and declares the query's prefixes on it. The element's own prefix is `_q`,
/// because the query may have bound any of the usual ones.
pub fn query_element<'a>(
    (namespace, name): (&str, &str),
    dialect: &str,
    text: &str,
    prefixes: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> String {
    let declared = prefixes
        .into_iter()
        .filter(|(prefix, _)| *prefix != "_q")
        .map(|(prefix, uri)| attribute(&format!("xmlns:{prefix}"), uri));
    let attributes = attribute("xmlns:_q", namespace) + &attribute("Dialect", dialect) + &declared.collect::<String>();
    element_with(&format!("_q:{name}"), &attributes, &markup::escaped(text))
}
