kind: knowledge
id: events
spec:
  document: !file ../../ontologies/events.ttl
---
kind: knowledge
id: units
spec:
  document: !file knowledge/units.ttl
---
kind: knowledge
id: area
spec:
  document: !file knowledge/area.ttl
---
kind: knowledge
id: heading
spec:
  document: !file knowledge/heading.rq
---
kind: knowledge
id: next-door
spec:
  document: !file knowledge/next-door.ttl
---
kind: consumer
id: logistics
---
kind: subscription
id: our-supplies
spec:
  consumers: [logistics]
  sparql: !file subscriptions/logistics.rq
---
kind: consumer
id: outpost
---
kind: subscription
id: approaching
spec:
  consumers: [outpost]
  sparql: !file subscriptions/outpost.rq
---
kind: consumer
id: headquarters
---
kind: subscription
id: norwegians
spec:
  consumers: [headquarters]
  sparql: !file subscriptions/headquarters.rq
---
kind: data-source
id: road
spec:
  name: Road patrol
