use super::{Client, Reply};

pub const SOAP_11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
pub const SOAP_12: &str = "http://www.w3.org/2003/05/soap-envelope";
pub const DIALECT: &str = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/";
pub const WSSE: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";

/// With the prefixes `s`, `n`, `b`, `a`, `i`, `t` and `w`.
pub fn envelope(version: &str, header: &str, body: &str) -> String {
    format!(
        "<s:Envelope xmlns:s='{version}' xmlns:n='http://docs.oasis-open.org/wsn/b-2' xmlns:b='http://docs.oasis-open.org/wsn/br-2' \
         xmlns:a='http://www.w3.org/2005/08/addressing' xmlns:i='urn:infod:registry:1' xmlns:t='urn:t' xmlns:w='urn:w'>\
         <s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"
    )
}

pub fn reference(name: &str, address: &str) -> String {
    format!("<{name}><a:Address>{address}</a:Address></{name}>")
}

/// `topic` may be empty.
pub fn message(topic: &str, payload: &str) -> String {
    let topic = if topic.is_empty() {
        String::new()
    } else {
        format!("<n:Topic Dialect='{DIALECT}Concrete'>{topic}</n:Topic>")
    };
    format!("<n:NotificationMessage>{topic}<n:Message>{payload}</n:Message></n:NotificationMessage>")
}

pub fn wind(speed: u32) -> String {
    format!("<w:Wind><w:Speed>{speed}</w:Speed></w:Wind>")
}

pub fn stanag(classification: &str) -> String {
    format!(
        "<originatorConfidentialityLabel xmlns='urn:nato:stanag:4774:confidentialitymetadatalabel:1:0'><ConfidentialityInformation>\
         <PolicyIdentifier>infod</PolicyIdentifier><Classification>{classification}</Classification>\
         </ConfidentialityInformation></originatorConfidentialityLabel>"
    )
}

/// The text of each element that has the local name.
#[track_caller]
pub fn texts(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap_or_else(|error| panic!("{error} in {xml}"));
    let named = document.descendants().filter(|node| node.tag_name().name() == name);
    named.map(|node| node.descendants().filter(|it| it.is_text()).filter_map(|it| it.text()).collect()).collect()
}

impl Reply {
    /// Of a success.
    #[track_caller]
    pub fn texts(&self, name: &str) -> Vec<String> {
        self.is(200);
        texts(&self.text, name)
    }

    /// The first.
    #[track_caller]
    pub fn address(&self) -> String {
        self.texts("Address").remove(0)
    }

    /// Asserts a fault with the element or the code, whose reason has the words.
    #[track_caller]
    pub fn faults(&self, status: u16, name: &str, words: &str) {
        let codes = [texts(&self.text, "faultcode"), texts(&self.text, "Value")].concat();
        let is_named = !texts(&self.text, name).is_empty() || codes.iter().any(|code| code.ends_with(name));
        let reason = [texts(&self.text, "faultstring"), texts(&self.text, "Reason")].concat().concat();
        assert_eq!(self.headers.get_all("content-type").iter().count(), 1);
        assert!(self.status == status && is_named && reason.contains(words), "{}: {}", self.status, self.text);
    }
}

impl Client {
    /// `to` is a path, or an address on any gateway.
    pub fn soap_with(&self, to: &str, header: &str, body: &str) -> Reply {
        self.send("POST", &to[to.find("/soap").unwrap()..], "text/xml", envelope(SOAP_11, header, body))
    }

    pub fn soap_to(&self, to: &str, body: &str) -> Reply {
        self.soap_with(to, "", body)
    }

    pub fn soap(&self, body: &str) -> Reply {
        self.soap_to("/soap", body)
    }

    pub fn notify(&self, topic: &str, payload: &str) -> Reply {
        self.soap(&format!("<n:Notify>{}</n:Notify>", message(topic, payload)))
    }

    /// `rest` follows the filter.
    pub fn soap_subscribe(&self, consumer: &str, filters: &str, rest: &str) -> Reply {
        let consumer = reference("n:ConsumerReference", consumer);
        self.soap(&format!("<n:Subscribe>{consumer}<n:Filter>{filters}</n:Filter>{rest}</n:Subscribe>"))
    }

    /// A new pull point, with a subscription.
    #[track_caller]
    pub fn pull_point(&self, filters: &str) -> String {
        let point = self.soap("<n:CreatePullPoint/>").address();
        self.soap_subscribe(&point, filters, "").is(200);
        point
    }

    /// Empties a pull point, and gives the text of each element of a name.
    #[track_caller]
    pub fn taken(&self, point: &str, name: &str) -> Vec<String> {
        self.soap_to(point, "<n:GetMessages/>").texts(name)
    }
}

pub fn password_digest(nonce: &[u8], created: &str, password: &str) -> String {
    use sha1::Digest;
    let digest = sha1::Sha1::digest([nonce, created.as_bytes(), password.as_bytes()].concat());
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, digest)
}
