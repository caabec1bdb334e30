"""The gateway's verdict on a CAP alert is libxml2's: on the public ones in SUITES_DIR, and on each with a fault."""

import copy
import os
import random
import tempfile
import unittest
from pathlib import Path

from lxml import etree

from rig import Gateway

CAP = Path(os.environ["SUITES_DIR"]) / "cap"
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
}
CHANGES_EACH = 40


def alerts():
    for file in sorted(CAP.glob("*/*")):
        if file.suffix in (".cap", ".xml", ".atom"):
            for number, alert in enumerate(etree.parse(file).iter(*VERSIONS)):
                bare = alert.getparent() is None
                yield f"{file.name} {number}", file.read_bytes() if bare else etree.tostring(alert, with_tail=False)


def changed(name, text):
    dice = random.Random(name)
    for _ in range(CHANGES_EACH):
        alert, change = etree.fromstring(text), dice.choice(list(CHANGES))
        element = dice.choice(alert.xpath(".//*[namespace-uri() = namespace-uri(/*)]"))
        # libxml2 has XSD 1.0. In 1.1, which is the gateway's, any text is an anyURI.
        if change == "rewritten" and etree.QName(element).localname in ("web", "uri"):
            continue
        what = f"{name}: {etree.QName(element).localname} {change}"
        CHANGES[change](element, dice)
        yield f"{what} {element.text!r:.40}", etree.tostring(alert)


class Verdicts(unittest.TestCase):
    def test_each_alert_gets_the_verdict_of_libxml2(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        gateway, schemas = Gateway(f"{folder}/data", f"{folder}/log"), {}
        self.addCleanup(gateway.kill)
        gateway.start()
        for root, version in VERSIONS.items():
            file = CAP / f"xsd/CAP-v{version}.xsd"
            schemas[root] = etree.XMLSchema(etree.parse(file))
            gateway.ok("PUT", f"/v1/admin/vocabularies/{version}", {"language": "xsd", "schema": file.read_text()})
            gateway.ok("PUT", f"/v1/data-sources/{version}", {"vocabulary": version})

        verdicts, wrong = [], []
        for original in alerts():
            for name, text in [original, *changed(*original)]:
                alert = etree.fromstring(text)
                verdicts.append(schemas[alert.tag].validate(alert))
                path = f"/v1/data-sources/{VERSIONS[alert.tag]}/events"
                status, answer = gateway.call("POST", path, text, content_type="application/cap+xml")
                if status != (202 if verdicts[-1] else 422):
                    wrong.append(f"{name}: {status} {answer[:300]} {schemas[alert.tag].error_log.last_error}")
        print(f"{verdicts.count(True)} valid alerts and {verdicts.count(False)} invalid ones")
        self.assertGreater(min(verdicts.count(True), verdicts.count(False)), 100)
        assert not wrong, "\n".join(wrong)


if __name__ == "__main__":
    unittest.main()
