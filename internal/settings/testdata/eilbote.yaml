url: redis://redis:6379
namespace: shop
lease: 20s
replicas: 1
max_body_bytes: 1MiB
drain: 1m30s
admin_address: ":9090"

brokers:
  archive:
    url: redis://archive:6379
    replicas: 2

destinations:
  NewOrders:
    name: Aufträge
    kind: topic
    broker: archive
    partitions: 4
    max_messages: 100000
    max_bytes: 10MB
    when_full: remove-oldest
    dead_queue: none
    keep_dropped: true
    subscriptions:
      audit:
      express:
        selector: express = TRUE

listeners:
  CreateBill:
    destination: queue:Orders
    subscription: bills
    mode: exclusive
    selector: region = 'EU'
    concurrency: 8
    global_concurrency: 20
    timeout: 5s
    rate:
      limit: 200
      per: 1m
    batch:
      size: 50
      wait: 250ms
    redelivery:
      max_attempts: unlimited
      delay: 2s
      max_delay: 1h
    transaction: not-supported
