kind: vocabulary
id: image
spec:
  schema:
    type: object
    properties:
      frame: {type: string}
      pixels: {type: integer}
      sector: {type: string}
---
kind: consumer
id: tasking
---
kind: data-source
id: camera
spec:
  vocabulary: image
  offer: pixels BETWEEN 256 AND 1024 AND sector IN ('north', 'east')
  notify: tasking
---
kind: consumer
id: rescue
spec:
  direct: true
---
kind: subscription
id: ford
spec:
  consumers: [rescue]
  vocabulary: image
  filter: pixels >= 512 AND sector IN ('east', 'south') AND accuracy() >= 0.8
  max_age: PT1M
  qos: {frames_a_second: 2, compression: none}
---
kind: consumer
id: mapping
---
kind: subscription
id: survey
spec:
  consumers: [mapping]
  vocabulary: image
  filter: pixels >= 2048
