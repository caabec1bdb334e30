kind: data-source
id: tracks
spec:
  key: unit
  label: {classification: SECRET}
---
kind: data-source
id: coarse
spec:
  key: callsign
  release:
    of: tracks
    select: [callsign, "round(lat, 1) AS lat", "round(lon, 1) AS lon"]
---
kind: data-source
id: reports
---
kind: consumer
id: staff
---
kind: subscription
id: staff
spec:
  consumers: [staff]
  sources: [tracks, reports]
---
kind: consumer
id: relief
---
kind: subscription
id: relief
spec:
  consumers: [relief]
  sources: [coarse, reports]
