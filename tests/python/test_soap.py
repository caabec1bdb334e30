"""zeep, with a client built from the WSDL. All that the gateway sends is validated against the official schemas.

SUITES_DIR names a folder whose wsn/ holds those, each under its host and path.
"""

import os
import tempfile
import unittest
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
import zeep
from lxml import etree
from zeep.wsse.username import UsernameToken

from rig import Endpoint, Gateway, wait_for

SCHEMAS = Path(os.environ.get("SUITES_DIR", "../shared/suites")).resolve() / "wsn"
ROOT = Path(__file__).parents[2]
INFOD, WSNT = "urn:infod:registry:1", "http://docs.oasis-open.org/wsn/b-2"
BROKERED = "http://docs.oasis-open.org/wsn/br-2"
TOPICS = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/"
XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116"


def local_copy(url):
    path = SCHEMAS / url.removeprefix("http://").replace("2006/03", "2005/08")
    return path if path.is_file() else None


class Copies(etree.Resolver):
    def resolve(self, url, public_id, context):
        return (path := local_copy(url)) and self.resolve_filename(str(path), context)


def all_schemas(envelope):
    parser = etree.XMLParser(no_network=True)
    parser.resolvers.add(Copies())
    schema = etree.parse(SCHEMAS / "all.xsd", parser)
    for namespace, location in [(INFOD, (ROOT / "xsd/infod.xsd").as_uri()), (envelope, envelope.rstrip("/") + ".xsd")]:
        attributes = {"namespace": namespace, "schemaLocation": location}
        etree.SubElement(schema.getroot(), "{http://www.w3.org/2001/XMLSchema}import", attributes)
    return etree.XMLSchema(schema)


class Transport(zeep.Transport):
    """It keeps every answer, and fetches only from the gateway."""

    def __init__(self, url, answers, token=None):
        session = requests.Session()
        session.trust_env = False
        session.headers.update({"authorization": f"Bearer {token}"} if token else {})
        super().__init__(session=session)
        self.url, self.answers = url, answers

    def load(self, url):
        assert url.startswith(self.url), f"{url} is not on the gateway"
        return super().load(url)

    def post(self, address, message, headers):
        answer = super().post(address, message, headers)
        self.answers.append((etree.fromstring(message).find("{*}Body")[0], answer.content))
        return answer


def at(address):
    return {"Address": address}


def address(reference):
    return reference.Address._value_1


def text(value):
    return {"_value_1": value}


def mixed(value):
    """How zeep puts text where elements may stand too."""
    return zeep.xsd.AnyObject(zeep.xsd.String(), value)


def topic(value, dialect):
    return {"_value_1": mixed(value), "Dialect": TOPICS + dialect}


def xml(source):
    return etree.fromstring(source)


def wind(speed):
    payload = xml(f"<Wind xmlns='urn:w'><Speed>{speed}</Speed></Wind>")
    return {"Topic": topic("weather/wind", "Concrete"), "Message": {"_value_1": payload}}


class Soap11(unittest.TestCase):
    binding, envelope = "Soap11", "http://schemas.xmlsoap.org/soap/envelope/"

    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.gateway = Gateway(folder, f"{folder}/log")
        self.addCleanup(self.gateway.kill)
        self.gateway.start()
        self.answers, self.posted = [], []
        self.admin = self.client(token=self.gateway.token)

    def client(self, token=None, wsse=None):
        transport = Transport(self.gateway.url, self.answers, token)
        return zeep.Client(f"{self.gateway.url}/soap?wsdl", transport=transport, wsse=wsse)

    def with_password(self, name, **options):
        password = self.gateway.ok("PUT", f"/v1/admin/principals/{name}/password", {})["password"]
        return self.client(wsse=UsernameToken(name, password, **options))

    def service(self, client, to=None):
        return client.create_service(f"{{{INFOD}}}{self.binding}", to) if to else client.bind("Infod", self.binding)

    def endpoint(self, respond=lambda request: 200):
        """Its address, and what it has been sent."""
        received = []

        def answer(headers, body):
            self.posted.append(body)
            received.append(xml(body))
            return respond(received[-1])

        endpoint = Endpoint(answer)
        self.addCleanup(endpoint.stop)
        return endpoint.url, received

    def fault(self, name, operation, *arguments, **named):
        with self.assertRaises(zeep.exceptions.Fault) as raised:
            operation(*arguments, **named)
        self.assertEqual(etree.QName(raised.exception.detail[0]).localname, name)

    def test_every_operation(self):
        self.notification()
        self.brokering()
        self.car_dealer()
        declared = set(dir(self.service(self.admin))) - set(dir(zeep.proxy.ServiceProxy))
        called = {etree.QName(request).localname for request, _ in self.answers}
        self.assertEqual({name for name in declared if name[0].isupper()}, called)

        schema = all_schemas(self.envelope)
        for message in [answer for _, answer in self.answers if answer] + self.posted:
            envelope = xml(message)
            self.assertEqual(envelope.tag, f"{{{self.envelope}}}Envelope")
            self.assertTrue(schema.validate(envelope), f"{schema.error_log}\n{message}")
            if envelope.find("{*}Header/{*}Delivery") is not None:
                continue  # Its body is a raw payload.
            # The envelope's schema lets an element pass that no other declares.
            for part in [*envelope.iterfind("{*}Body/*"), *envelope.iterfind(".//{*}Fault/*/*[{*}Timestamp]")]:
                self.assertTrue(schema.validate(part), f"{schema.error_log}\n{message}")

    def notification(self):
        user = self.with_password("station", use_digest=True)
        broker = self.service(user)
        (url, received), (raw_url, raw) = self.endpoint(), self.endpoint()
        point = address(broker.CreatePullPoint().PullPoint)
        topics = xml(f"<TopicExpression xmlns='{WSNT}' Dialect='{TOPICS}Full'>weather/*</TopicExpression>")
        content = xml(
            f"<MessageContent xmlns='{WSNT}' xmlns:w='urn:w' Dialect='{XPATH}'>//w:Speed > 20</MessageContent>"
        )
        filtered = broker.Subscribe(at(url), {"_value_1": [topics, content]}, "PT1H")
        everything = broker.Subscribe(at(point))
        broker.Subscribe(at(raw_url), SubscriptionPolicy={"_value_1": [xml(f"<UseRaw xmlns='{WSNT}'/>")]})
        self.assertAlmostEqual(
            filtered.TerminationTime - filtered.CurrentTime, timedelta(hours=1), delta=timedelta(minutes=1)
        )

        manager, queue = self.service(user, address(everything.SubscriptionReference)), self.service(user, point)
        broker.Notify([wind(10), wind(30)])
        manager.PauseSubscription()
        broker.Notify([wind(15)])
        manager.ResumeSubscription()
        taken = queue.GetMessages(MaximumNumber=10).NotificationMessage
        self.assertEqual([message.Message._value_1.findtext("{*}Speed") for message in taken], ["10", "30"])
        wait_for("deliveries", lambda: received and len(raw) == 3)
        self.assertEqual([sent.findtext(".//{*}Speed") for sent in received + raw], ["30", "10", "30", "15"])
        current = broker.GetCurrentMessage(topic("weather/wind", "Concrete"))
        self.assertEqual(current[0].findtext("{*}Speed"), "15")
        end = datetime(2099, 1, 1, tzinfo=UTC)
        self.assertEqual(manager.Renew(end.isoformat()).TerminationTime, end)

        self.fault("UnacceptableTerminationTimeFault", manager.Renew, "2001-01-01T00:00:00Z")
        self.fault("UnacceptableInitialTerminationTimeFault", broker.Subscribe, at(url), None, "-PT1M")
        self.fault("InvalidFilterFault", broker.Subscribe, at(url), {"_value_1": [xml("<Near xmlns='urn:w'/>")]})
        self.fault(
            "UnrecognizedPolicyRequestFault",
            broker.Subscribe,
            at(url),
            SubscriptionPolicy={"_value_1": [xml("<Fast/>")]},
        )
        self.fault("NoCurrentMessageOnTopicFault", broker.GetCurrentMessage, topic("none", "Simple"))
        self.fault("BaseFault", self.service(self.client()).CreatePullPoint)

        self.gateway.ok("PUT", "/v1/data-sources/rest", {})
        self.service(user, address(filtered.SubscriptionReference)).PauseSubscription()
        for query, media_type, body in [
            ("topic=json", "application/json", b'{"a b": [1, null], "c": "<&>"}'),
            ("topic=turtle", "text/turtle", b"<urn:x:a> <urn:x:b> 1 ."),
            ("topic=opaque", "image/png", b"\0\1"),
            ("topic=plain&roles=subscriber", "application/xml", b"<plain/>"),
        ]:
            self.gateway.ok("POST", f"/v1/data-sources/rest/events?{query}", body, content_type=media_type)
            broker.GetCurrentMessage(topic(query.split("&")[0].removeprefix("topic="), "Simple"))
        self.assertEqual(len(queue.GetMessages().NotificationMessage), 4)

        for name in ["TopicExpression", "FixedTopicSet", "TopicExpressionDialect"]:
            self.assertTrue(broker.GetResourceProperty(etree.QName(WSNT, name)))
        for name in ["ConsumerReference", "Filter", "CreationTime"]:
            resource = self.service(user, address(filtered.SubscriptionReference))
            self.assertTrue(resource.GetResourceProperty(etree.QName(WSNT, name)))
        manager.Unsubscribe()
        queue.DestroyPullPoint()
        self.fault("ResourceUnknownFault", manager.Unsubscribe)

    def brokering(self):
        def respond(request):
            reference = f"<SubscriptionReference><Address xmlns='http://www.w3.org/2005/08/addressing'>{url}</Address></SubscriptionReference>"
            body = f"<SubscribeResponse xmlns='{WSNT}'>{reference}</SubscribeResponse>"
            return 200, f"<Envelope xmlns='{self.envelope}'><Body>{body}</Body></Envelope>".encode()

        url, received = self.endpoint(respond)
        user = self.with_password("mast")
        registered = self.service(user).RegisterPublisher(at(url), [topic("weather", "Simple")], True)
        registration = self.service(user, address(registered.PublisherRegistrationReference))
        self.service(user, address(registered.ConsumerReference)).Notify([wind(1)])
        for name in ["PublisherReference", "Topic", "Demand"]:
            self.assertTrue(registration.GetResourceProperty(etree.QName(BROKERED, name)))
        wait_for("a subscription", lambda: received)
        registration.DestroyRegistration()
        wait_for("its end", lambda: received[-1].find(".//{*}Unsubscribe") is not None)

    def car_dealer(self):
        example = ROOT / "examples/car-dealer"
        seller = self.with_password("dealer")
        admin, dealer, buyer = map(self.service, [self.admin, seller, self.with_password("buyer")])
        self.gateway.ok(
            "PUT", "/v1/admin/knowledge/makes", (example / "makes.ttl").read_bytes(), content_type="text/turtle"
        )

        def vocabulary(create, name, body, **more):
            return at(address(create(VocabularyName=name, VocabularyBody={"_value_1": [body]}, **more)))

        cars = vocabulary(admin.CreateDataVocabulary, "cars", etree.parse(example / "cars.xsd").getroot())
        dealers = vocabulary(admin.CreatePropertyVocabulary, "dealer", mixed((example / "dealer.json").read_text()))
        buyers = vocabulary(
            admin.CreatePropertyVocabulary, "buyer", mixed((example / "buyer.json").read_text()), Attested=True
        )

        (office_url, office), (inbox_url, inbox) = self.endpoint(), self.endpoint()
        publisher = at(address(dealer.CreatePublisherEntry(PublisherName="Dealer")))
        near = "distance_mi(publisher.location, consumer.location) < 30"
        dealer.ReplacePublisherEntry(
            publisher,
            at(office_url),
            Location="POINT(-122.22 37.49)",
            PropertyConstraint=[text(near), text("consumer.CreditRating > 700")],
            Notification=True,
        )
        facts = [xml("<Opened>1953</Opened>"), xml("<ServiceRating>11</ServiceRating>")]
        dealer.CreatePropertyVocabularyInstance(publisher, dealers, {"_value_1": facts})
        lot = dealer.CreateDataSourceEntry(PublisherEntryReference=publisher, VocabularyReference=cars, Key="Number")

        subscriber = at(address(buyer.CreateSubscriberEntry()))
        buyer.ReplaceSubscriberEntry(subscriber, SubscriberName="Buyer")
        consumer = at(address(buyer.CreateConsumerEntry().ConsumerEntryReference))
        established = text("publisher.Opened < 1996 AND publisher.ServiceRating > 10")
        buyer.ReplaceConsumerEntry(
            consumer, at(inbox_url), Location="POINT(-122.23 37.38)", PropertyConstraint=[established]
        )
        subscription = at(address(buyer.CreateSubscription(VocabularyReference=cars).SubscriptionReference))
        italian = text("is_a(Make, 'Italian') AND Price < 250000")
        buyer.ReplaceSubscription(
            subscription, SubscriberEntryReference=subscriber, VocabularyReference=cars, DataConstraint=[italian]
        )

        stock = [(1, "Ferrari", 150000), (2, "Volvo", 30000), (3, "Ferrari", 900000), (4, "Alfa", 40000)]
        stock = [xml("<Car><Number>{}</Number><Make>{}</Make><Price>{}</Price></Car>".format(*car)) for car in stock]
        self.service(seller, address(lot.ServiceReference)).Notify([{"Message": {"_value_1": car}} for car in stock])
        rating = {"_value_1": [xml("<CreditRating>705</CreditRating>")]}
        self.fault("BaseFault", buyer.CreatePropertyVocabularyInstance, consumer, buyers, rating)
        instance = at(address(admin.CreatePropertyVocabularyInstance(consumer, buyers, rating)))
        wait_for("the cars that match", lambda: len(inbox) == 2 and office)
        self.assertEqual([sent.findtext(".//{*}Number") for sent in inbox], ["1", "4"])
        self.assertEqual(office[0].findtext(".//{*}PublisherNotification/{*}DataConstraint"), italian["_value_1"])
        found = buyer.GetMetadata(text("SELECT ?p { ?p a <urn:infod:Publisher> }"))
        self.assertEqual(found[0].findtext(".//{*}uri"), publisher["Address"])

        admin.DropPropertyVocabularyInstance(instance)
        wait_for(
            "the route's end", lambda: office[-1].find(".//{*}PublisherNotification[@change='removed']") is not None
        )
        buyer.DropSubscription(subscription)
        buyer.DropConsumerEntry(consumer)
        buyer.DropSubscriberEntry(subscriber)
        self.fault("BaseFault", dealer.DropPublisherEntry, publisher)
        dealer.DropDataSourceEntry(at(address(lot.DataSourceEntryReference)))
        dealer.DropPublisherEntry(publisher)
        admin.DropDataVocabulary(cars)
        admin.DropPropertyVocabulary(dealers)


class Soap12(Soap11):
    binding, envelope = "Soap12", "http://www.w3.org/2003/05/soap-envelope"


if __name__ == "__main__":
    unittest.main()
