kind: knowledge
id: roads
spec:
  document: !file roads.ttl
---
kind: composition
id: congestion
spec:
  window: PT10M
  construct: !file congestion.rq
---
kind: consumer
id: traffic
---
kind: subscription
id: warnings
spec:
  consumers: [traffic]
  sparql: |
    PREFIX : <http://example.org/>
    SELECT ?at ?convoy { [] a :CongestionWarning ; :at ?at ; :involves ?convoy } ORDER BY ?convoy
---
kind: consumer
id: analyst
---
kind: composition
id: too-fast
spec:
  window: PT1H
  construct: !file too-fast.rq
---
kind: subscription
id: speeds
spec:
  consumers: [analyst]
  sparql: |
    PREFIX : <http://example.org/>
    SELECT * { [] a :ImpossibleSpeed ; :involves ?convoy ; :kmPerHour ?kmPerHour }
---
kind: subscription
id: contradictions
spec:
  consumers: [analyst]
  sparql: SELECT ?axiom { [] a <urn:infod:Inconsistency> ; <urn:infod:axiom> ?axiom }
---
kind: data-source
id: road
