kind: vocabulary
id: orders
spec:
  files:
    event.json: !file schemas/event.json
    placed.json: !file schemas/placed.json
    common/money.json: !file schemas/common/money.json
---
kind: data-source
id: shop
spec:
  vocabulary: orders
---
kind: consumer
id: credit
---
kind: subscription
id: large-orders
spec:
  consumers: [credit]
  vocabulary: orders
  filter: attribute('type') = 'order.placed' AND attribute('market') = 'north' AND total.amount > 1000
