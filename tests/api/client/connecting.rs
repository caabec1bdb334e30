use std::net::TcpListener;

use super::*;

#[test]
fn beside_a_running_gateway_it_needs_no_set_up() {
    let shell = Shell::bare();
    shell.run("get consumers").fails(6, "start `infod serve`");
    let mut gateway = shell.start("serve --listen 127.0.0.1:0 --log-level off");
    gateway.prints("listening");
    assert_eq!(shell.run("get whoami --json").json(0)["sub"], "admin");
    assert_eq!(shell.run("get whoami --json --as patrol").json(0)["sub"], "patrol");
}

#[test]
fn a_token_that_it_signs_goes_only_to_the_gateway_that_runs_on_the_folder() {
    let shell = Shell::bare();
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut gateway = shell.start("serve --listen 127.0.0.1:0 --log-level off");
    let url = gateway.prints("listening").rsplit(' ').next().unwrap().to_owned();
    shell.run(&format!("get consumers --url {url}")).ok();
    shell.run(&format!("get consumers --url http://{}", stranger.local_addr().unwrap())).fails(5, "needs --token");
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());

    drop(gateway);
    shell.run("get consumers").fails(6, "no gateway runs");
    shell.run(&format!("get consumers --url {url}")).fails(5, "needs --token");
}

#[test]
fn a_gateway_with_a_private_certificate_is_reached_by_naming_it() {
    let files = Shell::bare();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    files.write("cert", made.cert.pem());
    files.write("key", made.signing_key.serialize_pem());
    let [cert, key] = ["cert", "key"].map(|name| files.folder.path().join(name).display().to_string());
    let gateway = Gateway::with(&["--tls-cert", &cert, "--tls-key", &key]);
    let shell = Shell::of(&gateway, &gateway.admin());
    assert_ne!(shell.run("get whoami").code, 0);
    assert!(shell.run(&format!("get whoami --ca '{cert}'")).ok().contains("sub: admin"));
}

#[test]
fn the_exit_code_says_what_went_wrong() {
    let mut gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.user("ann"));
    shell.run("get subscriptons").fails(2, "did you mean `subscriptions`");
    shell.run("delete sub").fails(2, "give the id");
    shell.pipe("", "publish nowhere -t ndjson").fails(4, "there is no data source `nowhere`");
    shell.run("get").fails(2, "<KIND>");
    shell.run("get consumer nobody").fails(4, "there is no consumer `nobody`");
    shell.run("get audit").fails(5, "admin");
    shell.run("get consumers --token forged").fails(5, "the token");
    gateway.kill();
    shell.run("get consumers").fails(6, "no answer from");
}

#[test]
fn completions_are_written_for_each_shell() {
    for name in ["bash", "zsh", "fish", "powershell"] {
        assert!(Shell::bare().run(&format!("completions {name}")).ok().contains("dry-run"), "{name}");
    }
}

#[cfg(unix)]
#[test]
fn a_demo_that_is_kept_gives_a_link_and_serves_until_it_is_interrupted() {
    let shell = Shell::bare();
    let mut demo = shell.start("demo coalition --keep");
    let link = demo.prints("/console#token=");
    let (url, token) = link.trim().split_once("/console#token=").unwrap();
    let visitor = Client::new(url, Some(token.to_owned()));
    assert_eq!(visitor.get("/v1/whoami").ok()["affiliations"], json!(["NOR", "SWE"]));
    assert!(shell.run(&format!("get subs --url {url} --token {token}")).ok().contains("sweden"));
    demo.interrupt().ok();
    assert!(visitor.try_send("GET", "/healthz", "", "").is_none());
}
