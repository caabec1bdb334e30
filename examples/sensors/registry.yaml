kind: vocabulary
id: observation
spec:
  kind: data
  schema: !file observation.json
---
kind: vocabulary
id: hub
spec:
  kind: property
  schema: !file hub.json
---
kind: vocabulary
id: responder
spec:
  kind: property
  attested: true
  schema: !file responder.json
---
kind: knowledge
id: chemicals
spec:
  document: !file chemicals.ttl
---
kind: consumer
id: plant
---
kind: registry-query
id: thermometers
spec:
  consumer: plant
  sparql: !file thermometers.rq
---
kind: publisher
id: hub-1
spec:
  properties: {hub: {Senses: [temperature, spill], Confidence: 0.9}}
---
kind: data-source
id: hub-1
spec:
  publisher: hub-1
  vocabulary: observation
  constraint: Kind <> 'spill' OR consumer.Function = 'first responder'
  derive: {time: Seen, area: At, priority: Hazard}
---
kind: subscription
id: plant
spec:
  consumers: [plant]
  vocabulary: observation
  filter: Celsius > 40 OR Kind = 'spill'
  select: [Kind, Celsius]
  constraint: publisher.Confidence >= 0.8
---
kind: consumer
id: day-shift
spec:
  location: POINT(-84.31 35.93)
  constraint: distance_km(At, consumer.location) < 2 AND EXTRACT(HOUR FROM Seen) BETWEEN 8 AND 16
  properties: {responder: {Function: first responder}}
---
kind: subscription
id: spills
spec:
  consumers: [day-shift]
  vocabulary: observation
  filter: is_a(Chemical, 'corrosive') AND Hazard > 3
  select: [Chemical, Seen, "round(distance_km(At, consumer.location), 1) AS km"]
