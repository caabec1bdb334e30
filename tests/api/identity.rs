use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::routing::get;
use axum::{Json, Router};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rsa::pkcs1::EncodeRsaPrivateKey;
use tempfile::NamedTempFile;

use crate::harness::*;

struct Key {
    id: &'static str,
    algorithm: Algorithm,
    private: EncodingKey,
    public: Value,
}

impl Key {
    fn generate(id: &'static str, algorithm: Algorithm) -> Self {
        let pair = |kind| rcgen::KeyPair::generate_for(kind).unwrap();
        let private = match algorithm {
            Algorithm::RS256 => {
                let key = rsa::PrivateKey::new(&mut getrandom::rand_core::UnwrapErr(getrandom::SysRng), 2048).unwrap();
                EncodingKey::from_rsa_der(key.to_pkcs1_der().unwrap().as_bytes())
            }
            Algorithm::ES256 => EncodingKey::from_ec_der(&pair(&rcgen::PKCS_ECDSA_P256_SHA256).serialize_der()),
            Algorithm::EdDSA => {
                let pair = pair(&rcgen::PKCS_ED25519);
                let x =
                    base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, pair.public_key_raw());
                let public = json!({"kid": id, "kty": "OKP", "crv": "Ed25519", "x": x});
                return Self { id, algorithm, private: EncodingKey::from_ed_der(&pair.serialize_der()), public };
            }
            _ => EncodingKey::from_secret(SECRET.repeat(2).as_bytes()).unwrap(),
        };
        let mut public = json!(Jwk::from_encoding_key(&private, algorithm).unwrap());
        public["kid"] = id.into();
        Self { id, algorithm, private, public }
    }
}

/// An identity provider on loopback.
struct Provider {
    url: String,
    keys: Arc<Mutex<Value>>,
    fetches: Arc<AtomicUsize>,
    hangs: Arc<AtomicBool>,
    server: tokio::task::JoinHandle<std::io::Result<()>>,
}

impl Provider {
    fn start(keys: &[&Key]) -> Self {
        let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/realms/a", listener.local_addr().unwrap());
        let set = Arc::new(Mutex::new(Value::Null));
        let fetches = Arc::new(AtomicUsize::new(0));
        let discovery = json!({"issuer": url, "jwks_uri": format!("{url}/certs")});
        let served = set.clone();
        let counted = fetches.clone();
        let hangs = Arc::new(AtomicBool::new(false));
        let is_hanging = hangs.clone();
        let certs = async move || {
            counted.fetch_add(1, Ordering::SeqCst);
            if is_hanging.load(Ordering::SeqCst) {
                std::future::pending::<()>().await;
            }
            Json(served.lock().unwrap().clone())
        };
        let routes = Router::new()
            .route("/realms/a/.well-known/openid-configuration", get(async move || Json(discovery)))
            .route("/realms/a/certs", get(certs));
        let provider = Self {
            url,
            keys: set,
            fetches,
            hangs,
            server: runtime().spawn(axum::serve(listener, routes).into_future()),
        };
        provider.publish(keys);
        provider
    }

    fn publish(&self, keys: &[&Key]) {
        *self.keys.lock().unwrap() = json!({"keys": keys.iter().map(|key| &key.public).collect::<Vec<_>>()});
    }

    fn settings(&self, name: &str, more: &str) -> String {
        format!("[[issuer]]\nname = '{name}'\nurl = '{}'\naudience = 'gateway'\n{more}\n", self.url)
    }

    fn user(&self, gateway: &Gateway, key: &Key, claims: Value) -> Client {
        self.bearing(gateway, key, "JWT", claims)
    }

    fn bearing(&self, gateway: &Gateway, key: &Key, typ: &str, claims: Value) -> Client {
        let mut all = json!({"iss": self.url, "aud": ["account", "gateway"], "sub": "alice", "exp": 4_000_000_000_u64});
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        let header = Header { kid: Some(key.id.to_owned()), typ: Some(typ.to_owned()), ..Header::new(key.algorithm) };
        Client::new(&gateway.url, Some(jsonwebtoken::encode(&header, &all, &key.private).unwrap()))
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn settings_file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn trusting(settings: &str) -> Gateway {
    Gateway::with(&["--issuers", settings_file(settings).path().to_str().unwrap()])
}

#[test]
fn tokens_in_three_algorithms_are_accepted_and_no_others() {
    let keys = [("r", Algorithm::RS256), ("e", Algorithm::ES256), ("d", Algorithm::EdDSA), ("h", Algorithm::HS256)];
    let [rsa, ec, ed, symmetric] = keys.map(|(id, algorithm)| Key::generate(id, algorithm));
    let mut encrypting = Key::generate("x", Algorithm::ES256);
    encrypting.public["use"] = "enc".into();
    let provider = Provider::start(&[&rsa, &ec, &ed, &symmetric, &encrypting]);
    let gateway = trusting(&provider.settings("nor", ""));
    for key in [&rsa, &ec, &ed] {
        assert_eq!(provider.user(&gateway, key, json!({})).get("/v1/whoami").ok()["sub"], "nor:alice");
    }
    assert_eq!(provider.fetches.load(Ordering::SeqCst), 1);
    for (key, claims, words) in [
        (&symmetric, json!({}), "fit no key"),
        (&encrypting, json!({}), "fit no key"),
        (&Key::generate("e", Algorithm::ES256), json!({}), "not signed with its issuer's key"),
        (&ec, json!({"aud": "account"}), "`gateway` as its `aud`"),
        (&ec, json!({"exp": 1}), "expired"),
        (&ec, json!({"sub": null}), "`sub`"),
        (&ec, json!({"iss": "infod", "aud": "infod"}), "algorithm"),
    ] {
        provider.user(&gateway, key, claims).get("/v1/whoami").refused(401, words);
    }
}

#[test]
fn only_plain_access_tokens_are_accepted_and_a_refusal_says_what_the_token_is() {
    let key = Key::generate("k", Algorithm::ES256);
    let provider = Provider::start(&[&key]);
    let gateway = trusting(&provider.settings("idp", ""));
    let whoami = |typ, claims| provider.bearing(&gateway, &key, typ, claims).get("/v1/whoami");
    for (typ, claims) in [
        ("at+jwt", json!({"client_id": "app", "nonce": "n"})),
        ("JWT", json!({"typ": "Bearer", "azp": "app", "nonce": "n", "sid": "s", "auth_time": 1, "acr": "1"})),
        ("JWT", json!({"ver": "2.0", "tid": "t", "azp": "app", "scp": "Events.Read", "name": "Alice"})),
        ("JWT", json!({"ver": "1.0", "tid": "t", "appid": "app", "idtyp": "app", "roles": ["Events.Read"]})),
        ("application/okta-internal-at+jwt", json!({"ver": 1, "jti": "AT.x", "cid": "app", "scp": ["openid"]})),
        ("JWT", json!({"token_use": "access", "events": ["a claim of the organisation's own"]})),
    ] {
        whoami(typ, claims).ok();
    }
    let logout = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    for (typ, claims, words) in [
        ("JWT", json!({"typ": "ID"}), "an ID token, as its `typ` shows"),
        ("JWT", json!({"token_use": "id"}), "an ID token"),
        ("JWT", json!({"at_hash": "h"}), "an ID token, as its `at_hash` shows"),
        ("JWT", json!({"nonce": "n", "azp": "app"}), "an ID token"),
        ("JWT", json!({"ver": 1, "jti": "ID.x"}), "an ID token"),
        ("JWT", json!({"ver": "2.0", "tid": "t", "name": "Alice", "roles": ["Events.Read"]}), "an ID token"),
        ("id_token+jwt", json!({}), "an ID token"),
        ("application/Logout+JWT", json!({}), "a logout token"),
        ("JWT", json!({"events": logout}), "a logout token"),
        ("secevent+jwt", json!({}), "a security event token"),
        ("JWT", json!({"events": {"urn:example:account-disabled": {}}}), "a security event token"),
        ("JWT", json!({"typ": "Offline", "scope": "offline_access"}), "a refresh token"),
        ("at+jwt", json!({"cnf": {"jkt": "t"}}), "bound to a DPoP key"),
        ("JWT", json!({"typ": "DPoP"}), "bound to a DPoP key"),
        ("dpop+jwt", json!({}), "a DPoP proof"),
        ("JWT", json!({"typ": "Bearer", "cnf": {"x5t#S256": "t"}}), "bound to a client certificate"),
        ("token-introspection+jwt", json!({}), "another purpose"),
    ] {
        whoami(typ, claims).refused(401, words);
    }
    gateway.bearing(json!({"sub": "a", "cnf": {"jkt": "t"}}), SECRET).get("/v1/whoami").refused(401, "DPoP");
    gateway.bearing(json!({"sub": "a", "nonce": "n"}), SECRET).get("/v1/whoami").ok();
}

#[test]
fn a_new_key_is_fetched_when_it_is_first_seen_and_a_withdrawn_one_stops_working() {
    let [old, new] = ["old", "new"].map(|id| Key::generate(id, Algorithm::ES256));
    let provider = Provider::start(&[&old]);
    let gateway = trusting(&provider.settings("nor", "refresh = 'PT2S'"));
    let [with_old, with_new] = [&old, &new].map(|key| provider.user(&gateway, key, json!({})));
    with_old.get("/v1/whoami").ok();
    provider.publish(&[&old, &new]);
    with_new.get("/v1/whoami").ok();
    provider.publish(&[&new]);
    eventually("the old key's end", || Some(()).filter(|()| with_old.get("/v1/whoami").status == 401));

    // While the provider is out of order, known keys serve, and an unknown one is worth another try.
    *provider.keys.lock().unwrap() = json!("out of order");
    with_old.get("/v1/whoami").refused(503, "cannot be fetched");
    with_new.get("/v1/whoami").ok();
}

#[test]
fn a_partners_provider_stays_under_its_ceiling_and_inside_its_own_names() {
    let [ours, theirs] = ["k", "k"].map(|id| Key::generate(id, Algorithm::EdDSA));
    let own = Provider::start(&[&ours]);
    let partner = Provider::start(&[&theirs]);
    let ceiling = "ceiling = { roles = ['*'], clearance = 'restricted', affiliations = ['SWE'] }";
    let gateway =
        trusting(&(own.settings("hq", "ceiling.roles = ['admin', 'consumer']") + &partner.settings("swe", ceiling)));
    let greedy = json!({"roles": ["admin", "peer", "consumer"], "clearance": "TOP SECRET", "affiliations": ["NOR", "SWE"], "compartments": ["A"]});
    let alice = own.user(&gateway, &ours, greedy.clone());
    let other = partner.user(&gateway, &theirs, greedy);
    let me = other.get("/v1/whoami").ok();
    let claims = ["sub", "roles", "clearance", "affiliations", "compartments"].map(|claim| &me[claim]);
    assert_eq!(json!(claims), json!(["swe:alice", ["consumer"], "RESTRICTED", ["SWE"], []]));

    alice.get("/v1/admin/audit").ok();
    other.get("/v1/admin/audit").refused(403, "`admin`");
    alice.enter("consumers/c", json!({}));
    let pretender = partner.user(&gateway, &theirs, json!({"sub": "hq:alice", "roles": ["consumer"]}));
    [other, pretender]
        .iter()
        .for_each(|caller| caller.post("/v1/consumers/c/pull", json!({})).refused(403, "someone else"));
    own.user(&gateway, &theirs, json!({})).get("/v1/whoami").refused(401, "not signed");
}

#[test]
fn claims_are_found_where_keycloak_and_entra_put_them() {
    let key = Key::generate("k", Algorithm::ES256);
    let provider = Provider::start(&[&key]);
    let settings = r#"
        ceiling = { roles = ["*"], clearance = "SECRET", affiliations = ["*"], compartments = ["A"] }
        rename = { "6f1d" = "SECRET", "Events.Read" = "subscriber" }
        [issuer.claims]
        sub = "oid"
        roles = ["realm_access.roles", "resource_access.infod.example.org.roles", "roles"]
        clearance = "groups"
        affiliations = "https://example.org/claims.nation"
    "#;
    let gateway = trusting(&provider.settings("idp", settings));
    let claims = json!({
        "oid": "42", "realm_access": {"roles": ["medic", "releaser", "auditor"]}, "resource_access": {"infod.example.org": {"roles": ["consumer"]}, "other": {"roles": ["publisher"]}},
        "roles": ["Events.Read"], "groups": ["0000", "RESTRICTED", "6f1d"], "https://example.org/claims": {"nation": "NOR"},
    });
    let me = provider.user(&gateway, &key, claims).get("/v1/whoami").ok();
    let claims = ["sub", "roles", "clearance", "affiliations"].map(|claim| &me[claim]);
    assert_eq!(json!(claims), json!(["idp:42", ["medic", "consumer", "subscriber"], "SECRET", ["NOR"]]));
}

#[test]
fn scopes_are_lists_an_expiry_may_be_fractional_and_a_refusal_names_its_cause() {
    let key = Key::generate("k", Algorithm::ES256);
    let provider = Provider::start(&[&key]);
    let settings = "ceiling.roles = ['*']\nclaims = { roles = ['scp', 'scope', 'roles'], clearance = 'groups' }";
    let gateway = trusting(&provider.settings("idp", settings));
    let whoami = |claims| provider.user(&gateway, &key, claims).get("/v1/whoami");
    let claims = json!({"scp": "publisher  consumer", "scope": ["subscriber"], "roles": "night shift", "exp": 4_000_000_000.25, "nbf": 1.5});
    assert_eq!(whoami(claims).ok()["roles"], json!(["publisher", "consumer", "subscriber", "night shift"]));
    whoami(json!({"exp": 1.5})).refused(401, "expired");
    whoami(json!({"_claim_names": {"groups": "src1"}})).refused(401, "`groups`, which overflowed");
    whoami(json!({"hasgroups": true})).refused(401, "`groups`, which overflowed");
    whoami(json!({"_claim_names": {"address": "src1"}})).ok();
    whoami(json!({"iss": "https://sts.example/tenant/"})).refused(401, "`https://sts.example/tenant/`");
}

#[test]
fn tokens_whose_keys_are_known_are_answered_while_the_provider_hangs() {
    let key = Key::generate("k", Algorithm::ES256);
    let provider = Provider::start(&[&key]);
    let gateway = trusting(&provider.settings("idp", "refresh = 'PT1S'"));
    let alice = provider.user(&gateway, &key, json!({}));
    alice.get("/v1/whoami").ok();
    provider.hangs.store(true, Ordering::SeqCst);
    eventually("a refresh", || {
        alice.get("/v1/whoami").ok();
        (provider.fetches.load(Ordering::SeqCst) > 1).then_some(())
    });
    alice.get("/v1/whoami").ok();
    assert!(!gateway.log().contains("timed out"), "a token waited for the fetch to fail");
}

#[test]
fn a_provider_is_reached_through_the_proxy_only_over_https() {
    let key = Key::generate("k", Algorithm::ES256);
    let (provider, proxy) = (Provider::start(&[&key]), Mock::start(|_| axum::http::StatusCode::FORBIDDEN));
    let secure = provider.url.replace("http", "https");
    let settings = settings_file(&(provider.settings("a", "") + &provider.settings("b", "").replace("http", "https")));
    let gateway = Gateway::with(&["--issuers", settings.path().to_str().unwrap(), "--outgoing-proxy", &proxy.url]);
    provider.user(&gateway, &key, json!({})).get("/v1/whoami").ok();
    assert!(proxy.calls(0).is_empty());
    provider.user(&gateway, &key, json!({"iss": secure})).get("/v1/whoami").refused(503, "cannot be fetched");
    assert_eq!(proxy.calls(1)[0].head.method, "CONNECT");
}

/// Makes every call on record, and every warning, older by rewriting the year.
fn let_years_pass(gateway: &mut Gateway) {
    gateway.kill();
    let body = match Database::server() {
        Some(_) => r#"convert_to(replace(convert_from(body, 'UTF8'), '":"20', '":"19'), 'UTF8')"#,
        None => r#"CAST(replace(CAST(body AS TEXT), '":"20', '":"19') AS BLOB)"#,
    };
    Database::run(&gateway.database_url(), &format!("UPDATE entries SET body = {body} WHERE kind = 'calls'")).unwrap();
    gateway.crash_and_restart();
}

#[test]
fn a_providers_claims_lapse_by_default_after_a_notice_and_what_they_missed_comes_with_the_next_call() {
    let key = Key::generate("k", Algorithm::ES256);
    let provider = Provider::start(&[&key]);
    let hook = Receiver::answering(Some(200));
    let other = Receiver::answering(Some(200));
    let settings = settings_file(&provider.settings("idp", ""));
    let mut gateway =
        Gateway::with(&["--issuers", settings.path().to_str().unwrap(), "--allow-private", "127.0.0.0/8"]);
    let alice = |gateway: &Gateway, roles: &[&str]| provider.user(gateway, &key, json!({"roles": roles}));
    for (user, id, url) in
        [(alice(&gateway, &["subscriber", "consumer"]), "a", &hook.url), (gateway.user("own"), "b", &other.url)]
    {
        user.enter(&format!("consumers/{id}"), json!({"endpoint": {"url": url}}));
        user.subscribe(id, json!({})).ok();
    }
    gateway.user("own").source("s");
    let warnings = |gateway: &Gateway| gateway.admin().get("/v1/subscriptions/a").ok()["warnings"].to_string();

    // Entries with no call on record, as an earlier version left them, start their lifetime when a gateway does.
    gateway.kill();
    Database::run(&gateway.database_url(), "DELETE FROM entries WHERE kind = 'calls'").unwrap();
    gateway.crash_and_restart();
    assert_eq!(warnings(&gateway), "[]");

    // However long ago the last call was, the warning comes first.
    let_years_pass(&mut gateway);
    let notice = hook.answered(200, 1).remove(0).json();
    assert_eq!([&notice["type"], &notice["data"]["owner"]], ["infod.claims.lapsing", "idp:alice"]);
    let left = notice["data"]["lapses"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .duration_since(jiff::Timestamp::now());
    assert!((47..=48).contains(&left.as_hours()) && warnings(&gateway).contains("lapse at"));
    let id = gateway.user("own").report("s", json!({"n": 1}))["ids"][0].clone();
    let explained = gateway.admin().get(&format!("/v1/subscriptions/a/explain?event={}", id.as_str().unwrap())).ok();
    assert!(explained["warnings"].to_string().contains("lapse at"), "{explained}");
    hook.answered(200, 2);
    eventually("its settlement", || {
        (gateway.admin().get("/v1/subscriptions/a").ok()["activity"]["queued"] == 0).then_some(())
    });

    let_years_pass(&mut gateway);
    eventually("the lapse", || warnings(&gateway).contains("have lapsed").then_some(()));
    let id = gateway.user("own").report("s", json!({"n": 2}))["ids"][0].clone();
    eventually("the other's", || other.requests().into_iter().find(|request| request.json()["eventid"] == id));
    let explained = gateway.admin().get(&format!("/v1/subscriptions/a/explain?event={}", id.as_str().unwrap())).ok();
    assert!(explained["warnings"].to_string().contains("held back"), "{explained}");
    // A token that has lost the subscription's role does not bring it back.
    assert_eq!(alice(&gateway, &["consumer"]).get("/v1/consumers/a/queue").ok()["backlog"], 0);
    assert_eq!(hook.requests().len(), 2);

    alice(&gateway, &["subscriber", "consumer"]).get("/v1/whoami").ok();
    assert_eq!(hook.answered(200, 3)[2].json()["data"]["n"], 2);
    assert_eq!(warnings(&gateway), "[]");
}

#[test]
fn settings_that_are_unsafe_or_misspelt_keep_the_gateway_from_starting() {
    let issuer = "[[issuer]]\nname = 'a'\naudience = 'x'\n";
    for (settings, words) in [
        (format!("{issuer}url = 'http://idp.example'"), "https://"),
        (format!("{issuer}url = 'https://idp.example'\ncieling = {{}}"), "cieling"),
        (format!("{issuer}url = 'https://idp.example'\nceiling.clearance = 'SECRT'"), "SECRT"),
        (format!("{issuer}url = 'https://a.example'\n{issuer}url = 'https://b.example'"), "same `name`"),
    ] {
        let file = settings_file(&settings);
        let folder = tempfile::tempdir().unwrap();
        let mut serve = command();
        let output = serve
            .current_dir(&folder)
            .args(["serve", "--listen", "127.0.0.1:0", "--issuers"])
            .arg(file.path())
            .output()
            .unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}
