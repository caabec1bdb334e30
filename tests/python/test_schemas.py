"""The gateway's verdict on a document is libxml2's: on each as it is, and with seeded faults.

The documents are the CAP alerts and the DATEX II message in SUITES_DIR, and those of a made-up standard of 101 files.
"""

import copy
import os
import random
import tempfile
import unittest
from pathlib import Path

from lxml import etree

from rig import Gateway

CAP, DATEX = (Path(os.environ["SUITES_DIR"]) / name for name in ("cap", "datex2"))
XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
VERSIONS = {f"{{urn:oasis:names:tc:emergency:cap:{version}}}alert": version for version in ("1.1", "1.2")}
TEXTS = ["", " ", "x", "1.5", "-7", " Actual ", "2024-02-30T10:00:00+01:00", "2024-03-05T10:00:00Z", "en_US"]
CHANGES = {
    "dropped": lambda element, _: element.getparent().remove(element),
    "doubled": lambda element, _: element.addnext(copy.deepcopy(element)),
    "moved": lambda element, _: element.getparent().insert(0, element),
    "renamed": lambda element, _: setattr(element, "tag", element.tag + "s"),
    "unqualified": lambda element, _: setattr(element, "tag", "{urn:other}" + etree.QName(element).localname),
    "attributed": lambda element, _: element.set("extra", "1"),
    "nested": lambda element, _: element.append(etree.Element(element.tag)),
    "rewritten": lambda element, dice: setattr(element, "text", dice.choice(TEXTS)),
    "untyped": lambda element, _: element.attrib.pop(XSI_TYPE, None),
    "retyped": lambda element, dice: element.set(XSI_TYPE, dice.choice(types_in(element) or ["none"])),
}


def types_in(element):
    return [other.get(XSI_TYPE) for other in element.getroottree().iter("{*}*") if other.get(XSI_TYPE)]


def alerts():
    for file in sorted(CAP.glob("*/*")):
        if file.suffix in (".cap", ".xml", ".atom"):
            for number, alert in enumerate(etree.parse(file).iter(*VERSIONS)):
                bare = alert.getparent() is None
                yield f"{file.name} {number}", file.read_bytes() if bare else etree.tostring(alert, with_tail=False)


def changed(name, text, count):
    dice = random.Random(name)
    for _ in range(count):
        root, change = etree.fromstring(text), dice.choice(list(CHANGES))
        element = dice.choice(root.xpath(".//*[namespace-uri() != 'http://www.w3.org/2000/09/xmldsig#']"))
        # libxml2 has XSD 1.0. In 1.1, which is the gateway's, any text is an anyURI.
        if change == "rewritten" and etree.QName(element).localname in ("web", "uri"):
            continue
        what = f"{name}: {etree.QName(element).localname} {change}"
        CHANGES[change](element, dice)
        yield f"{what} {element.text!r:.40}", etree.tostring(root)


def made_up_standard():
    """Twenty namespaces in a ring, each in five files. A `Stop` of one extends that of the first, and stands for it."""
    declared = " ".join(f"xmlns:n{n}='urn:n{n}'" for n in range(20))

    def schema(n, content):
        own = "" if n is None else f"targetNamespace='urn:n{n}' xmlns='urn:n{n}'"
        start = (
            f"<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema' {declared} {own} elementFormDefault='qualified'>"
        )
        return f"{start}{content}</xs:schema>"

    def includes(path):
        return f"<xs:include schemaLocation='{path}'/>"

    def simple_type(name, base, facet=""):
        return f"<xs:simpleType name='{name}'><xs:restriction base='{base}'>{facet}</xs:restriction></xs:simpleType>"

    def imports(up, numbers):
        return "".join(f"<xs:import namespace='urn:n{n}' schemaLocation='{up}part{n}/all.xsd'/>" for n in numbers)

    route = (
        "<xs:element name='Route'><xs:complexType><xs:sequence><xs:element name='origin' type='n0:Stop'/>"
        "<xs:element ref='n0:stop0' maxOccurs='unbounded'/></xs:sequence></xs:complexType></xs:element>"
    )
    files = {"route.xsd": schema("top", imports("", [0]) + route)}
    for n in range(20):
        others = sorted({0, (n + 1) % 20} - {n})
        field = f"<xs:sequence><xs:element name='level{n}' type='Level'/></xs:sequence>"
        extension = f"<xs:complexContent><xs:extension base='n0:Stop'>{field}</xs:extension></xs:complexContent>"
        group = "substitutionGroup='n0:stop0'" if n else "abstract='true'"
        element = f"<xs:element name='stop{n}' type='Stop' {group}/>"
        stop_type = f"<xs:complexType name='Stop'>{extension if n else field}</xs:complexType>"
        limit = f"<xs:maxInclusive value='{n + 5}'/>"
        parts = {
            "types/plain/count.xsd": schema(None, simple_type("Count", "xs:int")),
            "types/level.xsd": schema(n, includes("plain/count.xsd") + simple_type("Level", "Count", limit)),
            "types/stop.xsd": schema(n, includes("level.xsd") + imports("../../", others) + stop_type),
            "elements.xsd": schema(n, includes("types/stop.xsd") + imports("../", others) + element),
            "all.xsd": schema(n, includes("./elements.xsd")),
        }
        files |= {f"part{n}/{path}": text for path, text in parts.items()}

    def stop(name, n, attributes=""):
        return f"<{name} {attributes}><n0:level0>1</n0:level0><n{n}:level{n}>{n}</n{n}:level{n}></{name}>"

    stops = (
        stop("origin", 7, "xsi:type='n7:Stop'") + stop("n3:stop3", 3) + stop("n19:stop19", 19, "xsi:type='n19:Stop'")
    )
    xsi = "xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance'"
    return files, f"<Route xmlns='urn:ntop' {declared} {xsi}>{stops}</Route>".encode()


class Verdicts(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.gateway, self.schemas = Gateway(self.folder / "data", self.folder / "log"), {}
        self.addCleanup(self.gateway.kill)
        self.gateway.start()

    def upload(self, name, main, **vocabulary):
        self.schemas[name] = etree.XMLSchema(etree.parse(main))
        self.gateway.ok("PUT", f"/v1/admin/vocabularies/{name}", vocabulary)
        self.gateway.ok("PUT", f"/v1/data-sources/{name}", {"vocabulary": name})

    def assert_verdicts(self, documents, count, vocabulary_of, at_least):
        verdicts, wrong = [], []
        for original in documents:
            for name, text in [original, *changed(*original, count)]:
                root = etree.fromstring(text)
                schema, path = self.schemas[vocabulary_of(root)], f"/v1/data-sources/{vocabulary_of(root)}/events"
                verdicts.append(schema.validate(root))
                status, answer = self.gateway.call("POST", path, text, content_type="application/xml")
                if status != (202 if verdicts[-1] else 422):
                    wrong.append(f"{name}: {status} {answer[:300]} {schema.error_log.last_error}")
        print(f"{verdicts.count(True)} valid documents and {verdicts.count(False)} invalid ones")
        assert not wrong, "\n".join(wrong)
        self.assertGreater(min(verdicts.count(True), verdicts.count(False)), at_least)

    def test_cap(self):
        for version in VERSIONS.values():
            file = CAP / f"xsd/CAP-v{version}.xsd"
            self.upload(version, file, schema=file.read_text())
        self.assert_verdicts(alerts(), 40, lambda root: VERSIONS[root.tag], 100)

    def test_datex_ii(self):
        files = {file.name: file.read_text() for file in DATEX.glob("*.xsd")}
        self.upload("datex", DATEX / "DATEXII_3_D2Payload.xsd", files=files)
        self.assert_verdicts([("example", (DATEX / "example.xml").read_bytes())], 300, lambda _: "datex", 30)

    def test_a_hundred_files_in_nested_folders(self):
        files, route = made_up_standard()
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
        self.upload("route", self.folder / "route.xsd", files=files)
        self.gateway.ok("PUT", "/v1/consumers/c", {})
        subscription = {"consumers": ["c"], "vocabulary": "route", "filter": "origin.level7 = 7 AND stop19.level19 > 9"}
        self.gateway.ok("PUT", "/v1/subscriptions/c", subscription)
        self.gateway.ok("POST", "/v1/data-sources/route/events", route, content_type="application/xml")
        self.assertEqual(len(self.gateway.ok("POST", "/v1/consumers/c/pull", {})["items"]), 1)
        status, answer = self.gateway.call("PUT", "/v1/subscriptions/c", {**subscription, "filter": "stop3.levl3 = 1"})
        self.assertEqual((status, b"did you mean `level3`" in answer), (422, True), answer)
        self.assert_verdicts([("route", route)], 300, lambda _: "route", 30)


if __name__ == "__main__":
    unittest.main()
