use super::*;

/// Enough triples that a small patch is kept beside the text.
fn fleet() -> String {
    (0..40).map(|number| format!(":truck{number} :in :battalion . ")).collect()
}

#[test]
fn a_patch_is_in_force_at_every_gateway_and_after_a_crash() {
    let mut gateway = Gateway::start();
    let twin = gateway.twin();
    let (user, admin) = (scene(&gateway), gateway.admin());
    user.watch("c", IN_BRIGADE);
    admin.know("units", &fleet()).ok();
    for round in 0..3 {
        let update =
            format!("DELETE DATA {{ :truck{round} :in :battalion }} ; INSERT DATA {{ :van{round} :in :battalion }}");
        assert_eq!(admin.patch("units", &update).is(200)["triples"], 40);
        let [_, van] =
            ["truck", "van"].map(|kind| twin.user("user").state("s", &format!(":{kind}{round} :reports 1 .")));
        assert_eq!(user.event_ids("c"), [van]);
    }
    gateway.crash_and_restart();
    let admin = gateway.admin();
    assert!(admin.holds(":van2 :in :brigade . :truck3 :in :brigade") && !admin.holds(":truck2 :in ?any"));

    // What is read back can be written again, and then replaces the patches.
    let read = admin.get("/v1/admin/knowledge/units");
    let conditional = admin.with_header("if-match", read.header("etag"));
    assert_eq!(
        conditional
            .send("PUT", "/v1/admin/knowledge/units", read.header("content-type"), read.text.replace("van2", "bus"))
            .is(200)["triples"],
        40
    );
    conditional.patch("units", "INSERT DATA { :a :b :c }").refused(412, "If-Match");
    gateway.crash_and_restart();
    assert!(gateway.admin().holds(":bus :in :brigade") && !gateway.admin().holds(":van2 :in ?any"));
}

#[test]
fn where_reads_only_what_the_document_states() {
    let gateway = Gateway::start();
    let (_, admin) = (scene(&gateway), gateway.admin());
    admin.know("units", ":a :in :battalion ; :crew [ :size 3 ] . :b :in :battalion .").ok();
    admin.patch("units", "INSERT { ?u a :Wrong } WHERE { ?u :in :brigade }").ok();
    admin.patch("units", "DELETE { ?u :in :battalion . ?crew :size ?n } INSERT { ?u :in :depot . ?crew :size 4 } WHERE { ?u :crew ?crew . ?crew :size ?n }").ok();
    assert!(admin.holds(":a :in :depot ; :crew [ :size 4 ] . :b :in :brigade"));
    assert!(!admin.holds("{ ?u a :Wrong } UNION { :a :in :brigade } UNION { ?crew :size 3 }"));
}

#[test]
fn a_patch_that_is_refused_changes_nothing() {
    let gateway = Gateway::start();
    let (user, admin) = (scene(&gateway), gateway.admin());
    admin.know("marks", ":Informant <urn:infod:classification> 'SECRET' . :Courier rdfs:subClassOf :Informant .").ok();
    admin.know("rule", "CONSTRUCT { ?x a :Unit } WHERE { ?x :in ?y }").ok();
    for (id, rest, status, words) in [
        ("terms", "INSERT DATA { :x :in }", 400, "a triple needs"),
        ("terms", "INSERT DTA { :x :in :y }", 400, "did you mean DATA"),
        (
            "terms",
            "INSERT { :x :name ?n } WHERE { BIND(STRDT('x', <http://www.w3.org/1999/02/22-rdf-syntax-ns#langString>) AS ?n) }",
            422,
            "not valid RDF",
        ),
        ("terms", "LOAD <urn:x>", 422, "INSERT"),
        ("terms", "INSERT DATA { GRAPH :g { :x :in :y } }", 422, "graph"),
        ("terms", "INSERT DATA { :x a :Courier }", 422, "is labelled"),
        ("marks", "DELETE DATA { :Courier rdfs:subClassOf :Informant }", 403, "lower"),
        ("rule", "", 409, "PUT it whole"),
        ("none", "", 404, "none"),
    ] {
        admin.patch(id, &format!("INSERT DATA {{ :new :in :brigade }} ; {rest}")).refused(status, words);
    }
    assert_eq!(admin.patch("terms?classification=SECRET", "INSERT DATA { :new :in :brigade }").status / 100, 4);
    user.patch("terms", "INSERT DATA { :new :in :brigade }").refused(403, "admin");
    let form = "application/x-www-form-urlencoded";
    admin.send("PATCH", "/v1/admin/knowledge/terms", form, "update=INSERT+DATA+{}").ok();
    admin.send("PATCH", "/v1/admin/knowledge/terms", form, "INSERT DATA {}").refused(422, "sparql-update");
    admin.send("PATCH", "/v1/admin/knowledge/terms", TURTLE, "<a> <b> <c> .").refused(415, "sparql-update");
    assert!(!admin.holds(":new ?p ?o"));
}
