kind: knowledge
id: vehicles
spec:
  document: !file vehicles.ttl
---
kind: data-source
id: sightings
---
kind: consumer
id: watch
---
kind: subscription
id: vehicles
spec:
  consumers: [watch]
  sparql: SELECT ?seen { ?seen a <http://example.org/network#Vehicle> }
---
kind: consumer
id: fuel
---
kind: subscription
id: tankers
spec:
  consumers: [fuel]
  sparql: SELECT ?seen { ?seen a <http://example.org/network#Tanker> }
