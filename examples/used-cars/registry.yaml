kind: vocabulary
id: advert
spec:
  schema:
    type: object
    properties:
      Model: {type: string}
      Price: {type: number}
      Age: {type: number}
  terms:
    Price:
      cheap: [0, 0, 8000, 12000]
      fair: [8000, 12000, 16000, 20000]
      dear: [16000, 20000, null, null]
---
kind: data-source
id: adverts
spec:
  vocabulary: advert
---
kind: consumer
id: hopeful
---
kind: subscription
id: maybe-cheap
spec:
  consumers: [hopeful]
  vocabulary: advert
  filter: least(possibly(Price, 'cheap'), possibly(Age, trapezoid(0, 0, 5, 9))) >= 0.5
  select: [Model, "possibly(Price, 'cheap') AS cheap", "possibly(Age, trapezoid(0, 0, 5, 9)) AS young"]
---
kind: consumer
id: careful
---
kind: subscription
id: surely-cheap
spec:
  consumers: [careful]
  vocabulary: advert
  filter: necessarily(Price, 'cheap') >= 0.7
  select: [Model, "necessarily(Price, 'cheap') AS cheap", "round(probability(Price, 0, 9000), 2) AS below_9000"]
