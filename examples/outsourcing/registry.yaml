kind: consumer
id: buoy-notices
---
kind: data-source
id: waves
spec:
  notify: buoy-notices
---
kind: consumer
id: boat
spec:
  direct: true
---
kind: consumer
id: ferry
---
kind: subscription
id: boat
spec:
  consumers: [boat]
  filter: metres > 2
---
kind: subscription
id: ferry
spec:
  consumers: [ferry]
  filter: metres > 5
