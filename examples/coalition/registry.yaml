kind: knowledge
id: terms
spec:
  document: !file terms.ttl
---
kind: data-source
id: reports
---
kind: consumer
id: norway
---
kind: subscription
id: norway
spec:
  consumers: [norway]
---
kind: consumer
id: press
---
kind: subscription
id: press
spec:
  consumers: [press]
---
kind: principal
id: sweden
spec:
  clearance: RESTRICTED
  affiliations: [SWE]
---
kind: consumer
id: sweden
spec:
  owner: sweden
---
kind: subscription
id: sweden
spec:
  owner: sweden
  consumers: [sweden]
