name: retail                  # the keyspace, and the prefix of rowknit's own topics
timezone: UTC                 # for times without an offset
storage: ./data               # checkpoints and Delta tables: a folder or any Hadoop URI
kafka:
  bootstrap_servers: 127.0.0.1:${KAFKA_PORT:-9092}
cassandra:
  hosts: [127.0.0.1]
  port: ${CASSANDRA_PORT:-9042}
lanes:
  daily: {day_tables: true}   # also keep each of the last seven days' loads

entities:
  customer:                   # the root: the entity without `customer:`
    key: [customer_id]
    fields: {customer_id: string, name: string, city: string, tier: string, updated_at: timestamp}
    daily: {topic: customer, timestamp: updated_at}
    realtime:                 # live changes come in another shape, so steps map them
      topic: customer_rt
      fields: {custId: string, name: string, city: string, tier: string, ts: bigint, op: string}
      steps:
        - set: {customer_id: custId, updated_at: timestamp_millis(ts)}
      timestamp: updated_at   # the event time: the latest change wins, whenever it arrives
      delete_when: op = 'D'
      patch_when: op = 'P'    # a patch sets only the fields that it names

  purchases:
    customer: customer_id     # the field that names the owner
    key: [customer_id, purchase_id]
    keep: {last: 100, by: bought_at}
    fields:
      customer_id: string
      purchase_id: string
      amount: decimal(12,2)
      bought_at: timestamp
      updated_at: timestamp
    daily: {topic: purchase, timestamp: updated_at}
    realtime: {topic: purchase_rt, timestamp: updated_at}

  devices:
    customer: customer_id
    key: [device_id]          # the owner is not in the key, so a device can move between customers
    fields: {customer_id: string, device_id: string, os: string, updated_at: timestamp}
    daily: {topic: device, timestamp: updated_at}
    realtime: {topic: device_rt, timestamp: updated_at}

odm:
  precalculations:            # in written order; each sees the customer's fields and the earlier ones
    total_spend: {of: purchases, value: "coalesce(sum(amount), 0)"}
    spend_90d: {of: purchases, value: "coalesce(sum(amount), 0)", within: 90d, by: bought_at}
    has_ios: {of: devices, value: "coalesce(bool_or(os = 'ios'), false)"}
    segment: case when total_spend > 500 then 'high' else 'low' end
    upgrade:                  # true or false, and upgrade_failed lists the conditions that failed
      eligible: {big_spender: total_spend > 500, not_platinum: tier != 'platinum'}

flows:
  calls:                      # a batch job: `rowknit flow calls`
    from: odm                 # or CSV, Parquet or Delta, as in {csv: "hdfs:///crm/2024-06-30"}
    steps:
      - merge: {csv: survey.csv, fields: {account: string, rating: int}, key: {customer_id: account}, how: inner}
      - filter: segment = 'high' and rating >= 7
      - convert:
          fields: {customer_id: string, name: string, spend: "decimal(12,2)", rating: int}
          map: {spend: total_spend}
    to: {csv: data/calls}

events:
  web.events:                 # a topic, or a pattern; with nothing under it, it is still landed, and can be queried
    tables:
      fct_web_events:         # a row for each variation and instance of an experiment
        fields:
          user_id: string
          event_timestamp: timestamp
          event_type: string
          user: struct<platform:string>
          experiment: map<string,array<int>>
        steps:
          - explode: {exp: experiment, var: exp.value}
          - convert:
              fields: {user_id: string, event_timestamp: timestamp, event_type: string, platform: string,
                       variation: string, experiment_instance_id: int}
              map: {platform: user.platform, variation: exp.key, experiment_instance_id: var.value}

extracts:
  history:                    # warehouse tables: `rowknit extract history`
    entity: customer
    children: [purchases]
    table: periodic           # a version for each run that finds a change; or transaction, or accumulating
    to: {delta: data/warehouse}   # or jdbc, parquet or csv
