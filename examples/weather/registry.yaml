kind: consumer
id: harbour
---
kind: consumer
id: ferry
---
kind: subscription
id: ferry
spec:
  consumers: [ferry]
  topic: "{urn:example:weather}coast/*"
---
kind: data-source
id: buoy
