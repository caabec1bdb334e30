kind: knowledge
id: words
spec:
  document: |
    @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
    <http://example.org/Speed> skos:prefLabel "speed" ; skos:altLabel "velocity" .
---
kind: vocabulary
id: vehicle
spec:
  kind: property
  schema: {type: object, properties: {Tonnes: {type: number}}}
---
kind: vocabulary
id: SPEED
spec:
  schema: {type: object, properties: {TRAFFIC_FLOW: {type: number}, LOCATION: {type: string}, TIMESTAMP: {type: string}}}
---
kind: vocabulary
id: VELOCITY
spec:
  schema: {type: object, properties: {FLOW: {type: number}, ROADLINK_ID: {type: string}, TIME: {type: string}}}
---
kind: data-source
id: brakes
spec:
  derive: {area: at}
---
kind: data-source
id: warnings
---
kind: consumer
id: car
spec:
  location: {lat: 41.9, lon: -87.65}
  properties: {vehicle: {Tonnes: 1.4}}
---
kind: consumer
id: lorry
spec:
  location: {lat: 41.99, lon: -87.66}
  properties: {vehicle: {Tonnes: 32}}
---
kind: consumer
id: control-room
---
kind: subscription
id: ahead
spec:
  consumers: [car]
  sources: [brakes]
  constraint: distance_mi(at, consumer.location) < 1
  max_age: PT30S
---
kind: subscription
id: north-side
spec:
  consumers: [control-room]
  sources: [brakes]
  area: {bbox: [-87.75, 41.95, -87.6, 42.05]}
