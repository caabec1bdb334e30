kind: knowledge
id: terms
spec:
  document: !file terms.ttl
---
kind: knowledge
id: rows
spec:
  document: !file rows.rq
---
kind: data-source
id: units
spec:
  key: unit
  knowledge: true
---
kind: data-source
id: special-units
spec:
  key: unit
  knowledge: true
  label: {classification: SECRET}
---
kind: data-source
id: positions
---
kind: consumer
id: norway
---
kind: subscription
id: norway
spec:
  consumers: [norway]
  sources: [positions]
  sparql: !file brigade3.rq
---
kind: consumer
id: sweden
---
kind: subscription
id: sweden
spec:
  consumers: [sweden]
  sources: [positions]
  sparql: !file brigade3.rq
