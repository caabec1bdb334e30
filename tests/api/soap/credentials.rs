use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;

use crate::harness::*;

const CREATE: &str = "<n:CreatePullPoint/>";
const PASSWORD: &str = "a-password-with: <spaces> ø";

fn basic(gateway: &Gateway, name: &str, password: &str) -> Client {
    gateway
        .anonymous()
        .with_header("Authorization", &format!("Basic {}", STANDARD.encode(format!("{name}:{password}"))))
}

fn security(content: &str) -> String {
    format!("<Security xmlns='{WSSE}' s:mustUnderstand='1'>{content}</Security>")
}

fn as_text(password: &str) -> String {
    security(&format!(
        "<UsernameToken><Username>camera</Username><Password><![CDATA[{password}]]></Password></UsernameToken>"
    ))
}

fn as_digest(password: &str, nonce: &str, created: Timestamp) -> String {
    let digest = password_digest(nonce.as_bytes(), &created.to_string(), password);
    security(&format!(
        "<UsernameToken><Username>camera</Username><Password Type='urn:profile#PasswordDigest'>{digest}</Password>\
         <Nonce>{}</Nonce><Created>{created}</Created></UsernameToken>",
        STANDARD.encode(nonce)
    ))
}

#[test]
fn a_token_or_a_password_is_taken_in_each_of_its_places_and_nothing_else_is() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let nobody = gateway.anonymous();
    let token = gateway.user("user").token.unwrap();
    admin.put("/v1/admin/principals/camera/password", json!({"password": PASSWORD})).is(201);
    for secret in [PASSWORD, &token] {
        basic(&gateway, "camera", secret).soap(CREATE).is(200);
        nobody.soap_with("/soap", &as_text(secret), CREATE).is(200);
    }
    assert_eq!(each(&admin.get("/v1/consumers").items(), "owner"), ["camera", "camera", "user", "user"]);

    let challenge = nobody.soap(CREATE);
    challenge.faults(401, "FailedAuthentication", "no credentials");
    assert!(challenge.header("www-authenticate").starts_with("Basic"));
    for (name, password) in [("camera", "wrong"), ("camera", ""), ("other", PASSWORD)] {
        basic(&gateway, name, password).soap(CREATE).faults(401, "FailedAuthentication", "wrong");
    }
    gateway.bearing(json!({"sub": "x"}), "another-key-0123456789abcdef-012345").soap(CREATE).faults(401, "Fault", "");
    basic(&gateway, "camera", PASSWORD).get("/v1/whoami").refused(401, "Bearer");
    let user = gateway.user("user");
    user.soap_with("/soap", &security("<Signature xmlns='urn:dsig'/>"), CREATE).faults(500, "Client", "not supported");
    let expired = security("<Timestamp><Expires>2001-01-01T00:00:00Z</Expires></Timestamp>");
    user.soap_with("/soap", &expired, CREATE).faults(401, "Fault", "expired");

    admin.put("/v1/admin/principals/camera", json!({"suspended": true})).ok();
    basic(&gateway, "camera", PASSWORD).notify("", &wind(1)).faults(500, "Client", "suspended");
    admin.delete("/v1/admin/principals/camera/password").is(204);
    basic(&gateway, "camera", PASSWORD).soap(CREATE).faults(401, "Fault", "wrong");
    let audit = admin.get("/v1/admin/audit").text;
    assert!(
        audit.contains("POST /soap")
            && audit.contains("camera/password")
            && !(audit + &gateway.log()).contains("a-password")
    );
}

#[test]
fn a_digest_is_good_once_on_any_gateway_and_only_while_it_is_fresh() {
    let gateway = Gateway::start();
    let twin = gateway.twin();
    let made = gateway.admin().put("/v1/admin/principals/camera/password", json!({})).is(201);
    let password = made["password"].as_str().unwrap();
    let now = Timestamp::now();
    let call = |gateway: &Gateway, header: String| gateway.anonymous().soap_with("/soap", &header, CREATE);
    call(&gateway, as_digest("wrong", "1", now)).faults(401, "Fault", "wrong");
    call(&gateway, as_digest(password, "1", now)).is(200);
    call(&twin, as_digest(password, "1", now)).faults(401, "Fault", "has been used");
    call(&twin, as_digest(password, "2", now)).is(200);
    call(&twin, as_digest(password, "3", now - std::time::Duration::from_secs(600))).faults(401, "Fault", "5 minutes");
}

#[test]
fn an_administrator_gains_nothing_by_setting_a_password() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let high = gateway.cleared("high", "SECRET");
    let point = high.pull_point("");
    gateway.officer().put("/v1/admin/principals/high", json!({"clearance": "SECRET"})).ok();
    admin.put("/v1/admin/principals/high/password", json!({"password": "short"})).refused(422, "16");
    high.put("/v1/admin/principals/high/password", json!({})).refused(403, "admin");
    admin.put("/v1/admin/principals/high/password", json!({"password": PASSWORD})).is(201);

    let borrowed = basic(&gateway, "high", PASSWORD);
    let own_point = borrowed.pull_point("");
    high.soap_with("/soap", &stanag("SECRET"), &format!("<n:Notify>{}</n:Notify>", message("", &wind(2)))).is(202);
    borrowed.notify("", &wind(1)).is(202);
    borrowed.soap_to(&point, "<n:GetMessages/>").faults(500, "Client", "written with a token");
    assert_eq!(borrowed.taken(&own_point, "Speed"), ["1"]);
    assert_eq!(high.taken(&point, "Speed"), ["2", "1"]);
}
