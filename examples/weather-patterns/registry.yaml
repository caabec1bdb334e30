kind: vocabulary
id: reading
spec:
  schema: !file reading.json
---
kind: data-source
id: masts
spec:
  vocabulary: reading
  derive: {time: At}
---
kind: consumer
id: gritters
---
kind: consumer
id: repairs
---
kind: subscription
id: fall
spec:
  consumers: [gritters]
  vocabulary: reading
  within: PT30M
  pattern: !file fall.sql
---
kind: subscription
id: rise
spec:
  consumers: [gritters]
  vocabulary: reading
  within: PT3H
  pattern: !file rise.sql
---
kind: subscription
id: silence
spec:
  consumers: [repairs]
  vocabulary: reading
  within: PT10M
  pattern: !file silence.sql
---
kind: consumer
id: archive
---
kind: subscription
id: frost
spec:
  consumers: [archive]
  vocabulary: reading
  filter: Temp < 0
  since: "2020-03-01T00:00:00Z"
