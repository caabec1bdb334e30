kind: data-source
id: met
spec:
  input: {url: "https://met.example/alerts.atom", every: PT1M}
  records: entry.content.alert
  key: [sender, identifier]
  replaces: references
  derive:
    time: sent
    area: info.area.polygon, info.area.circle
    lifetime: info.expires
    priority: CASE WHEN info.severity IN ('Severe', 'Extreme') THEN 8 END
---
kind: data-source
id: roads
spec:
  input: {url: "https://roads.example/alerts.edxl", every: PT5M}
  records: contentObject.xmlContent.embeddedXMLContent.alert
  key: [sender, identifier]
  replaces: references
  derive:
    time: sent
    area: info.area.polygon, info.area.circle
---
kind: consumer
id: oslo
---
kind: consumer
id: oslo-norsk
---
kind: consumer
id: bergen
---
kind: subscription
id: oslo
spec:
  consumers: [oslo]
  area: 59.91,10.75
  filter: info.severity IN ('Severe', 'Extreme')
  select: [msgType, info.event]
---
kind: subscription
id: oslo-norsk
spec:
  consumers: [oslo-norsk]
  area: 59.91,10.75
  filter: info.language = 'no'
  select: [msgType, info.event]
---
kind: subscription
id: bergen
spec:
  consumers: [bergen]
  area: 60.39,5.32
  select: [msgType, info.event]
