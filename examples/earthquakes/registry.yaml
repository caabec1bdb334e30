kind: data-source
id: quakes
spec:
  input: {url: "https://quakes.example/all_hour.geojson", every: PT1M}
  key: id
  derive:
    # A revision may move `time` back, and the record would then count as older.
    time: epoch(updated / 1000)
    area: geometry
---
kind: consumer
id: strong
---
kind: consumer
id: alaska
---
kind: subscription
id: strong
spec:
  consumers: [strong]
  filter: mag >= 4.5
  select: [mag, place]
---
kind: subscription
id: alaska
spec:
  consumers: [alaska]
  area: {bbox: [172, 50, -130, 72]}
  select: [mag, place]
