kind: data-source
id: sensors
spec:
  derive: {time: at}
---
kind: data-source
id: inspections
spec:
  key: item
---
kind: consumer
id: chat
---
kind: subscription
id: too-warm
spec:
  consumers: [chat]
  sources: [sensors]
  filter: temp > 25
  by: [room]
  for: PT5M
  clear: temp < 23
  body:
    text: "room || CASE change() WHEN 'added' THEN ' is too warm: ' || temp ELSE ' has cooled down' END"
---
kind: consumer
id: guard
---
kind: subscription
id: door
spec:
  consumers: [guard]
  sources: [sensors]
  filter: door = 'open'
  by: [room]
  throttle: PT10M
---
kind: consumer
id: charts
---
kind: subscription
id: hourly
spec:
  consumers: [charts]
  sources: [sensors]
  filter: temp IS NOT NULL
  by: [room]
  window: PT1H
  select: [room, "round(AVG(temp), 1) AS mean", "MAX(temp) AS peak", "COUNT(*) AS readings"]
---
kind: consumer
id: caretaker
---
kind: subscription
id: overdue
spec:
  consumers: [caretaker]
  sources: [inspections]
  filter: due < now()
  changes: [added]
