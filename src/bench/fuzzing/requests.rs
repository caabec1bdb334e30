//! Requests to a whole gateway, for what the doors read: entries, parameters, SOAP and peers' parcels.

use std::io;
use std::sync::{Mutex, Once};
use std::time::Duration;

use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::head_and_rest;
use crate::cli::client::{ALL_ROLES, ApiRequest, Client};
use crate::cli::demo::DemoGateway;
use crate::cli::new_runtime;
use crate::model::{Claims, Content, Error, Result};

/// So many requests go to one gateway, before what they have made slows it down.
const REQUESTS_EACH: usize = 200;
/// A pull or a stream may wait for much longer.
const TIMEOUT: Duration = Duration::from_millis(500);
const NAMESPACES: &str = "xmlns:s='http://www.w3.org/2003/05/soap-envelope' xmlns:n='http://docs.oasis-open.org/wsn/b-2' \
    xmlns:b='http://docs.oasis-open.org/wsn/br-2' xmlns:a='http://www.w3.org/2005/08/addressing' \
    xmlns:i='urn:infod:registry:1' xmlns:t='urn:t'";
const ENTRIES: [(&str, &str); 9] = [
    (
        "admin/vocabularies/v",
        r#"{"schema": {"properties": {"a": {"type": "number"}, "id": {}, "t": {}, "at": {}}}, "terms": {"a": {"low": [0, 0, 1, 5]}}}"#,
    ),
    ("admin/vocabularies/party", r#"{"kind": "property", "schema": {"properties": {"n": {"type": "integer"}}}}"#),
    ("admin/peers/far", r#"{"clearance": "SECRET"}"#),
    ("publishers/p", "{}"),
    ("data-sources/s", r#"{"publisher": "p"}"#),
    ("data-sources/k", r#"{"vocabulary": "v", "key": "id", "offer": "a < 9", "derive": {"time": "t", "area": "at"}}"#),
    ("consumers/c", r#"{"location": "POINT(10 60)"}"#),
    ("subscriptions/all", r#"{"consumers": ["c"]}"#),
    ("subscriptions/u", r#"{"consumers": ["c"], "filter": "a > 1"}"#),
];

/// A gateway with a few entries, and a caller who has every role there. It ends with this value.
pub(super) struct Subject {
    caller: Client,
    runtime: Runtime,
    _folder: TempDir,
}

impl Subject {
    pub(super) fn start() -> Result<Self> {
        let runtime = new_runtime()?;
        let folder = TempDir::new().map_err(Error::internal)?;
        let (site, gateway) = runtime.block_on(DemoGateway::open(&"here".parse()?, None, folder.path()))?;
        runtime.spawn(gateway.serve(std::future::pending()));
        let roles = ALL_ROLES.iter().chain(&["announcer", "peer"]).map(|role| (*role).to_owned()).collect();
        let claims = Claims { roles, clearance: Some("SECRET".into()), ..Claims::default() };
        let caller = site.client(&"far".parse()?, claims)?;
        for (path, entry) in ENTRIES {
            runtime.block_on(
                caller.send(&ApiRequest::put(format!("/v1/{path}"), Content::new("application/json", entry))),
            )?;
        }
        Ok(Self { caller, runtime, _folder: folder })
    }

    /// `head` is a method, a path and a media type. With `soap` for that, `body` is what an envelope holds.
    pub(super) fn send(&self, head: &str, body: &[u8], timeout: Duration) -> Result<()> {
        let mut words = head.splitn(3, ' ');
        let method = words.next().unwrap_or_default().parse().map_err(Error::invalid)?;
        let path = format!("/{}", words.next().unwrap_or_default());
        let content = match words.next().unwrap_or("application/json") {
            "soap" => Content::new(
                "application/soap+xml",
                [format!("<s:Envelope {NAMESPACES}>").as_bytes(), body, b"</s:Envelope>"].concat(),
            ),
            media_type => Content::new(media_type, body.to_vec()),
        };
        let call = ApiRequest::new(method, path).body(content);
        let answer = self.runtime.block_on(async { tokio::time::timeout(timeout, self.caller.send(&call)).await });
        answer.map_err(Error::invalid)?.map(drop)
    }
}

/// Reads the gateway's log. A status would not do: SOAP has 500 for some callers' faults, and chores answer to no one.
struct Alarm;

impl io::Write for Alarm {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        assert!(!["a request failed", "a chore failed", "are held up"].iter().any(|it| text.contains(it)), "{text}");
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An input may name any address, and the gateway would post to it.
fn has_no_network() -> bool {
    let interfaces = std::fs::read_to_string("/proc/net/route");
    interfaces.is_ok_and(|routes| routes.lines().count() <= 1)
        && std::fs::read_to_string("/proc/net/ipv6_route")
            .unwrap_or_default()
            .lines()
            .all(|route| route.ends_with(" lo"))
}

/// # Panics
///
/// Also unless the process has a network of its own, with no way out.
pub fn fuzz_request(input: &[u8]) {
    static PREPARED: Once = Once::new();
    static SUBJECT: Mutex<(Option<Subject>, usize)> = Mutex::new((None, 0));
    PREPARED.call_once(|| {
        assert!(has_no_network(), "start it with .ci/fuzz/run, which keeps it off the network");
        tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(|| Alarm).init();
    });
    let (subject, count) = &mut *SUBJECT.lock().expect("a panic ends the fuzzer");
    subject.take_if(|_| *count % REQUESTS_EACH == 0);
    *count += 1;
    let (head, body) = head_and_rest(input);
    let _ = subject.get_or_insert_with(|| Subject::start().expect("the entries are valid")).send(&head, body, TIMEOUT);
}
